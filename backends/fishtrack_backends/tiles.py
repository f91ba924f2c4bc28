"""Find small fish in a large frame by looking at it in overlapping squares."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fishtrack.common.inputs import as_image, as_rows
from fishtrack.detectors import Detector, Frame, Rows, detect_each

OVERLAP = 0.2  # of a tile's side, at least: a fish shorter than this is whole in some tile
_EDGE = 0.01  # of a tile's side: a box that ends this near a seam is taken to be cut by it
_SAME_FISH = 0.5


class Tiled:
    """Runs a detector on each tile, and on the whole frame for the fish that are too long for the overlap."""

    def __init__(self, detector: Detector, side: int) -> None:
        self.detector = detector
        self.side = side
        self.classes = getattr(detector, "classes", ())
        self.description = f"{getattr(detector, 'description', 'a detector')}, in tiles of {side} px"

    def __call__(self, frame: Frame, /) -> Rows:
        (rows,) = self.stream([frame])
        return rows

    def stream(self, frames: Iterable[Frame]) -> Iterator[Rows]:
        layouts: deque[NDArray[np.int64]] = deque()

        def crops() -> Iterator[Frame]:
            for frame in map(as_image, frames):
                layouts.append(views := views_of(frame.shape[1], frame.shape[0], self.side))
                yield from (frame[y1:y2, x1:x2] for x1, y1, x2, y2 in views)

        results = map(as_rows, detect_each(self.detector, crops()))
        for whole in results:
            views = layouts.popleft()
            yield whole if len(views) == 1 else self._merge([whole, *islice(results, len(views) - 1)], views)

    def _merge(self, results: list[Rows], views: NDArray[np.int64]) -> Rows:
        # The tiles saw the short fish better.
        whole = results[0]
        results[0] = whole[(whole[:, 2:4] - whole[:, :2]).max(axis=1) > OVERLAP * self.side]
        source = np.repeat(np.arange(len(views)), [len(rows) for rows in results])
        rows, seen = np.concatenate(results), views[source]
        rows[:, :4] += seen[:, [0, 1, 0, 1]]
        at_seam = (np.abs(rows[:, :4] - seen) <= _EDGE * self.side) & (seen != views[0])
        return _one_box_a_fish(rows, seen, _rivals(rows[:, :4], source, views), at_seam.any(axis=1))


def views_of(width: int, height: int, side: int) -> NDArray[np.int64]:
    """x1, y1, x2, y2 of the whole frame, then of each tile if it needs more than one."""

    def spans(length: int) -> list[tuple[int, int]]:
        count = 1 + max(math.ceil((length - side) / (side * (1 - OVERLAP))), 0)
        starts = np.linspace(0, max(length - side, 0), count).round().astype(int)
        return [(start, min(start + side, length)) for start in starts]

    tiles = [(x1, y1, x2, y2) for y1, y2 in spans(height) for x1, x2 in spans(width)]
    return np.array([(0, 0, width, height), *(tiles if len(tiles) > 1 else [])])


def _rivals(boxes: Rows, source: NDArray[Any], views: NDArray[np.int64]) -> list[NDArray[np.intp]]:
    """For each box, those of other views that it overlaps. The model's NMS has judged those of its own."""
    rivals = []
    for index, view in enumerate(views):
        others = np.flatnonzero((source != index) & (_area(_common(boxes, view)) > 0))
        overlapping = _area(_common(boxes[source == index, None], boxes[others])) > 0
        rivals += [others[row] for row in overlapping]
    return rivals


def _one_box_a_fish(
    rows: Rows, seen: NDArray[Any], rivals: list[NDArray[np.intp]], cut: NDArray[Any]
) -> Rows:
    """Keep the best whole box of each fish. A fish that no view saw whole is joined from its pieces."""
    boxes, areas = rows[:, :4], _area(rows[:, :4])
    free = np.ones(len(rows), bool)
    kept = []
    for best in np.lexsort((-rows[:, 4], cut)):
        if not free[best]:
            continue
        free[best] = False
        fish = [best]
        for piece in fish:  # grows, as a long fish runs through tile after tile
            near = rivals[piece]
            near = near[free[near] & (rows[near, 5] == rows[best, 5])]
            if not len(near):
                continue
            shared = _area(_common(boxes[near], boxes[piece]))
            if cut[best]:  # two pieces can agree only where both views looked
                both = _common(seen[near], seen[piece])
                extent = np.maximum(_area(_common(boxes[near], both)), _area(_common(both, boxes[piece])))
            else:
                extent = np.where(cut[near], areas[near], areas[near] + areas[best] - shared)
            same = near[shared > _SAME_FISH * extent]
            free[same] = False
            if cut[best]:
                fish.extend(same)
        kept.append([*boxes[fish, :2].min(axis=0), *boxes[fish, 2:].max(axis=0), *rows[best, 4:]])
    merged = np.array(kept).reshape(-1, 6)
    return merged[np.argsort(-merged[:, 4], kind="stable")]


def _common(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:])], axis=-1)


def _area(boxes: NDArray[Any]) -> NDArray[Any]:
    return np.maximum(boxes[..., 2] - boxes[..., 0], 0) * np.maximum(boxes[..., 3] - boxes[..., 1], 0)
