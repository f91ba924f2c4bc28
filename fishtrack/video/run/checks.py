"""What every run checks of itself, whatever its detector. docs/commands.md lists the rules."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from fishtrack.common.columns import TrackTable
from fishtrack.common.display import as_clock, as_span
from fishtrack.kernels.records import Integers
from fishtrack.report.samples import is_untracked
from fishtrack.video.pipeline import Step
from fishtrack.video.run.view_check import ViewCheck

_CLEAREST = 0.95  # the quantile of fish in a frame at which as few as ever are hidden
_HIDDEN_SHARE = 0.05  # of the fish, which even those frames may miss in a crowd
_SURPLUS_EVERY = 5  # frames between two searches for boxes beyond the count
_GOOD_SCORE = 0.8  # of the frame's median score for a tracked box
_IDS_FOR_A_FISH, _LEAST_EXTRA_IDS = 2, 4
_LEAST_ENDINGS = 5  # tracks that must end before it shows whether fish leave the view
_LONG_GAP, _EMPTY_SHARE, _LEAST_EMPTY = 10.0, 0.2, 2.0  # seconds; of the recording; seconds
_ENDED_AFTER = 1.0  # seconds


class Checks:
    """Takes each step of the pipeline and then the final tracks, in memory that grows only with the ids.

    Args:
        count: the number of fish that the user gave.
        frame_time: the usual seconds between two tracked frames.
        region: x1, y1, x2, y2 of what the detector sees. Without it, as far as the boxes reach.
    """

    def __init__(self, count: int | None, frame_time: float, region: Sequence[float] | None) -> None:
        self._count, self._frame_time, self._region = count, frame_time, region
        self._view, self._steps = ViewCheck(), 0
        self._good_boxes: Counter[int] = Counter()  # frames, by their number of good boxes
        self._fish: Counter[int] = Counter()  # frames, by their number of detected fish, from 1 up
        self._reach = np.array([np.inf, np.inf, -np.inf, -np.inf])
        self._last: dict[
            int, list[float]
        ] = {}  # for each id: time, x1, y1, x2, y2, and its last step's length
        self._empty_since, self._longest_gap = 0.0, (0.0, 0.0)

    def see(self, step: Step, is_inside: NDArray[np.bool_] | None = None) -> None:
        """`is_inside` tells the detections in the tank from the others, if it has an outline."""
        if step.image is not None:
            self._view.see(step.image, step.dets, step.time)
        if self._count and self._steps % _SURPLUS_EVERY == 0:
            is_surplus = len(step.dets) > self._count
            self._good_boxes[_count_good_boxes(step, is_inside) if is_surplus else self._count] += 1
        self._steps += 1

    def add(self, tracks: TrackTable) -> None:
        """Take in the next whole frames."""
        rows = np.flatnonzero(~tracks.filled)
        if not len(rows):
            return
        firsts = np.flatnonzero(np.diff(tracks.frame[rows], prepend=-1))
        self._fish.update(np.diff(firsts, append=len(rows)).tolist())
        times = tracks.time[rows[firsts]]
        since = np.append(self._empty_since, times[:-1] + self._frame_time)
        gap = (times - since).argmax()
        self._longest_gap = max(self._longest_gap, (times[gap] - since[gap], since[gap]))
        self._empty_since = times[-1] + self._frame_time
        if not self._count:
            self._note_last_boxes(tracks, rows)

    def warnings(self, ids: int, duration: float, logged: Sequence[str]) -> Iterator[str]:
        """Once the run is over. `logged` is what the detector has warned of already."""
        self._view.finish()
        if (changes := self._view.changes) and not any("view has changed" in text for text in logged):
            when = f"{len(changes):,} times, first " if len(changes) > 1 else ""
            yield (
                f"the view has changed {when}near {as_clock(changes[0])}: the camera moved or was covered, "
                "so ids and distances may be wrong there"
            )
        if not self._fish:
            yield "no fish was tracked"
            return
        if self._count:
            yield from self._against_count(self._count, ids)
        usual, (left, vanished) = _quantile(self._fish, 0.5), self._endings(duration)
        if ids >= max(_IDS_FOR_A_FISH * usual, usual + _LEAST_EXTRA_IDS) and vanished > 2 * left:
            yield (
                f"{ids:,} ids were given, but a typical frame has {usual:,} fish, and most tracks end inside "
                "the picture: fish are being lost, or other things are taken for fish. "
                "For a closed tank, give --count"
            )
        if left < max(vanished, _LEAST_ENDINGS):  # where fish pass by, an empty view is no fault
            yield from self._against_gaps(duration)

    def _against_count(self, count: int, ids: int) -> Iterator[str]:
        most = _quantile(self._fish, _CLEAREST)
        if (good := _quantile(self._good_boxes, 0.5)) > count:
            yield (
                f"--count is {count:,}, but a typical frame has {good:,} good boxes, and those beyond the "
                "count were dropped: raise --count, or if they are not fish, leave them out with --roi"
            )
        elif ids < count or count - most > _HIDDEN_SHARE * count:
            yield (
                f"--count is {count:,}, but only {most:,} fish were seen at once: the others are hidden or "
                "not detected, or the count is too high"
            )

    def _against_gaps(self, duration: float) -> Iterator[str]:
        longest, since = max(self._longest_gap, (duration - self._empty_since, self._empty_since))
        share = 1 - self._fish.total() / self._steps
        if longest >= _LONG_GAP or (share >= _EMPTY_SHARE and share * duration >= _LEAST_EMPTY):
            yield (
                f"no fish was seen in {share:.0%} of the frames, at the longest for {as_span(longest)} from "
                f"{as_clock(since)}: they were out of view, or not detected"
            )

    def _note_last_boxes(self, tracks: TrackTable, rows: Integers) -> None:
        boxes, places = tracks.xyxy, tracks.id[rows] - tracks.id.min()
        if self._region is None:
            for edge, furthest in enumerate((np.min, np.min, np.max, np.max)):
                self._reach[edge] = furthest(boxes[:, edge][rows], initial=self._reach[edge])
        lasts, befores = np.full((2, places.max() + 1), -1)
        np.maximum.at(lasts, places, rows)
        np.maximum.at(befores, places, np.where(rows == lasts[places], -1, rows))
        lasts, befores = lasts[lasts >= 0], np.where(befores < 0, lasts, befores)[lasts >= 0]
        steps = np.abs(boxes[lasts] - boxes[befores]).max(axis=1)
        found = np.column_stack((tracks.time[lasts], boxes[lasts], steps))
        self._last.update(zip(tracks.id[lasts].tolist(), found.tolist(), strict=True))

    def _endings(self, duration: float) -> tuple[int, int]:
        """Of the tracks that end before the recording does, how many at its edge, and how many inside."""
        last = np.reshape([*self._last.values()], (-1, 6))
        last = last[last[:, 0] < duration - max(_ENDED_AFTER, 3 * self._frame_time)]
        boxes, region = last[:, 1:5], np.asarray(self._reach if self._region is None else self._region)
        to_edge = np.minimum(boxes[:, :2] - region[:2], region[2:] - boxes[:, 2:]).min(axis=1)
        # A fish that leaves is last detected within half its length, or two of its steps, of the edge.
        left = int((to_edge <= (boxes[:, 2:] - boxes[:, :2]).max(axis=1) / 2 + 2 * last[:, 5]).sum())
        return left, len(last) - left


def _count_good_boxes(step: Step, is_inside: NDArray[np.bool_] | None) -> int:
    """The tracked boxes, and the others that are as sure and are not a second box on a tracked fish."""
    tracks = step.tracks
    used = tracks.det_index[~tracks.filled]
    if not len(used):
        return 0
    others = np.delete(step.dets, used if is_inside is None else [*used, *np.flatnonzero(~is_inside)], axis=0)
    others = others[others[:, 4] >= _GOOD_SCORE * np.median(step.dets[used, 4])]
    return len(used) + int(is_untracked(others[:, :4], step.dets[used, :4]).sum())


def _quantile(frames: Counter[int], share: float) -> int:
    values = sorted(frames)
    totals = np.cumsum([frames[value] for value in values])
    return values[totals.searchsorted(share * totals[-1])]
