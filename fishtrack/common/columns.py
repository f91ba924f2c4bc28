"""The boxes or tracks of a whole recording, as columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fishtrack.errors import InputError
from fishtrack.tracks import Tracks

SQUARE = (1.0, 1.0)  # the stretch of a picture whose stored pixels are square
_FRAMES_AT_ONCE = 4096  # so that a long file is not held twice


@dataclass(frozen=True, eq=False)
class Boxes:
    """Detections, tracks or ground truth: N rows in order of frame.

    Attributes:
        frame: (N,) counted from 0.
        id: (N,) -1 where a box has none.
        xyxy: (N, 4) corners.
        score: (N,) In ground truth, 0 marks a box that is not to be scored.
        class_id: (N,) 0 where none is given.
    """

    frame: NDArray[np.int64]
    id: NDArray[np.int64]
    xyxy: NDArray[np.float64]
    score: NDArray[np.float64]
    class_id: NDArray[np.int64]

    @staticmethod
    def from_frames(frames: Iterable[Any]) -> "Boxes":
        """Gather one item for each frame: anything with `.xyxy` and `.id`, or rows of x1, y1, x2, y2, id."""
        parts = [_corners_and_ids(item) for item in frames]
        rows = np.concatenate([np.empty((0, 5)), *parts])
        frame = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        return Boxes(
            frame, rows[:, 4].astype(np.int64), rows[:, :4], np.ones(len(rows)), np.zeros_like(frame)
        )

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @property
    def length(self) -> int:
        """The number of frames up to the last one with a box."""
        return int(self.frame[-1]) + 1 if len(self) else 0

    @property
    def box_centre(self) -> NDArray[np.float64]:
        """(N, 2)"""
        return (self.xyxy[:, :2] + self.xyxy[:, 2:]) / 2

    def in_order(self) -> Self:
        """Sorted by frame. The rows of one frame keep their order."""
        return self[np.argsort(self.frame, kind="stable")] if (np.diff(self.frame) < 0).any() else self

    def refuse_repeats(self, what: str) -> None:
        """Raise an error if an id is in one frame twice."""
        by_id = np.lexsort((self.id, self.frame))
        for row in by_id[1:][(np.diff(self.frame[by_id]) == 0) & (np.diff(self.id[by_id]) == 0)]:
            raise InputError(
                f"{what}: id {self.id[row]} is in frame {self.frame[row]} (counted from 0) twice"
            )

    def every(self, step: int) -> Self:
        """Keep frames 0, step, 2 x step, ..., and number them 0, 1, 2, ..."""
        kept = self[self.frame % step == 0]
        return replace(kept, frame=kept.frame // step)

    def stretched(self, factors: Sequence[float]) -> Self:
        """With x and y multiplied by these."""
        return replace(self, xyxy=self.xyxy * np.tile(factors, 2))

    def spans(self, frames: NDArray[np.int64]) -> Iterator[slice]:
        """The rows of each of these frames."""
        return map(slice, self.frame.searchsorted(frames), self.frame.searchsorted(frames, "right"))

    def detections(self, length: int = 0) -> Iterator[NDArray[np.float64]]:
        """Rows of x1, y1, x2, y2, score, class for every frame, empty ones too, and for at least `length`."""
        frames = np.arange(max(length, self.length))
        for some in np.split(frames, frames[_FRAMES_AT_ONCE::_FRAMES_AT_ONCE]) if len(frames) else ():
            part = self[slice(*self.frame.searchsorted([some[0], some[-1] + 1]))]
            rows = np.column_stack((part.xyxy, part.score, part.class_id.astype(np.float64)))
            yield from (rows[span] for span in part.spans(some))


@dataclass(frozen=True, eq=False)
class TrackTable(Boxes):
    """Every column of a tracks.csv. The file's `class` is `class_name`.

    Attributes:
        centre: (N, 2) the file's `x` and `y`. If they are not given, the centres of the boxes.
        heading: (N,) degrees clockwise from the right, or NaN.
        arena: (N,) its name, or "" in a run with no setup.
    """

    time: NDArray[np.float64]
    class_name: NDArray[np.object_]
    state: NDArray[np.object_]
    name: NDArray[np.object_]
    filled: NDArray[np.bool_]
    centre: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 2)))
    heading: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    arena: NDArray[np.object_] = field(default_factory=lambda: np.empty(0, object))

    def __post_init__(self) -> None:
        if not len(self.centre):
            object.__setattr__(self, "centre", self.box_centre)
        if not len(self.heading):
            object.__setattr__(self, "heading", np.full(len(self), np.nan))
        if not len(self.arena):
            object.__setattr__(self, "arena", _no_text(len(self)))

    def stretched(self, factors: Sequence[float]) -> Self:
        turned = np.radians(self.heading)
        heading = np.degrees(np.arctan2(factors[1] * np.sin(turned), factors[0] * np.cos(turned))) % 360
        return replace(super().stretched(factors), centre=self.centre * factors, heading=heading)

    @staticmethod
    def gather(frames: Sequence[tuple[int, float, Tracks]]) -> "TrackTable":
        """From one or more items of a frame's number, its time and its tracks. Classes get no names."""
        numbers, times, tracks = zip(*frames, strict=True)
        counts, joined = [len(each) for each in tracks], Tracks(table_of(tracks))
        rows = joined[:]
        labelled = [joined] if all(type(each) is Tracks for each in tracks) else tracks
        return TrackTable(
            frame=np.repeat(numbers, counts),
            id=rows[:, 4].astype(np.int64),
            xyxy=rows[:, :4],
            score=rows[:, 5],
            class_id=rows[:, 6].astype(np.int64),
            time=np.repeat(np.array(times, float), counts),
            class_name=_no_text(len(rows)),
            state=np.concatenate([each.state for each in labelled]),
            name=np.concatenate([each.name for each in labelled]),
            filled=rows[:, 7] < 0,
            centre=joined.centre,
            heading=joined.heading,
        )


def _no_text(rows: int) -> NDArray[np.object_]:
    """`np.full` would make a string for each row."""
    return np.array([""], object).repeat(rows)


def table_of(tracks: Sequence[Tracks]) -> NDArray[np.float64]:
    """A copy of all their rows, as `Tracks` takes them. Asking each for its columns would cost more."""
    tables = [each._table for each in tracks]
    if len({table.shape[1] for table in tables}) > 1:
        tables = [*map(_with_every_column, tracks)]
    return np.concatenate(tables)


def _with_every_column(tracks: Tracks) -> NDArray[np.float64]:
    ahead = np.nan_to_num(np.exp(1j * np.radians(tracks.heading)))
    return np.column_stack((tracks[:], tracks.moved, ahead.real, ahead.imag, tracks.centre))


def _corners_and_ids(item: Any) -> NDArray[np.float64]:
    rows = np.column_stack((item.xyxy, item.id)) if hasattr(item, "id") else np.asarray(item, np.float64)
    if rows.size == 0:
        return np.empty((0, 5))
    if rows.ndim != 2 or rows.shape[1] < 5:
        raise InputError(f"each frame needs rows of x1, y1, x2, y2, id, but one has the shape {rows.shape}")
    return rows[:, :5]
