"""Run the gallery over a refined recording, and date each correction back to when the mix-up happened."""

from typing import NamedTuple

import numpy as np

from fishtrack.identity.chains import Footage
from fishtrack.identity.gallery import Gallery
from fishtrack.kernels.looks import LENGTH, LOOK
from fishtrack.kernels.records import Floats, Integers, Records

_FRAMES_AT_ONCE = 1000


class SavedLooks(NamedTuple):
    """The clean looks of a recording, in bytes, and the detection that each is of."""

    detections: Integers
    roots: Records

    @staticmethod
    def pack(looks: Records) -> bytes:
        return np.rint(255 * looks["roots"]).astype(np.uint8).tobytes()

    def unpack(self, start: int, stop: int) -> Records:
        """Looks for the detections from `start` to `stop`."""
        saved = slice(*np.searchsorted(self.detections, [start, stop]))
        roots = self.roots.reshape(-1, LENGTH)[saved].astype(np.float32)
        looks, places = np.zeros(stop - start, LOOK), self.detections[saved] - start
        looks["roots"][places] = roots / np.linalg.norm(roots, axis=1, keepdims=True)
        looks["clean"][places] = looks["visible"][places] = True
        return looks


def correct_ids(footage: Footage, ids: Integers, saved: SavedLooks, gallery: Gallery) -> None:
    """Change each detection's id, in place, where its look shows that it is another fish."""
    _, starts, times, _ = footage
    current = np.arange(ids.max(initial=0) + 1)  # what each of the given ids has become by now
    for frame, time in enumerate(times.tolist()):
        start, stop = starts[frame], starts[frame + 1]
        if frame % _FRAMES_AT_ONCE == 0:
            offset, looks = start, saved.unpack(start, starts[min(frame + _FRAMES_AT_ONCE, len(times))])
        ids[start:stop] = current[ids[start:stop]]
        tracked = ids[start:stop].nonzero()[0]
        moves = gallery.review(ids[start:stop][tracked], tracked + (start - offset), looks, time)
        for cycle in _cycles(moves):
            change = np.arange(len(current))
            change[cycle] = [moves[old] for old in cycle]
            since = slice(starts[_frame_of_mix_up(footage, ids, gallery, cycle)], stop)
            ids[since], current = change[ids[since]], change[current]
        if moves:
            gallery.settle(moves)


def _cycles(permutation: dict[int, int]) -> list[list[int]]:
    cycles, left = [], dict(permutation)
    while left:
        cycle = [next(iter(left))]
        while (following := left.pop(cycle[-1])) != cycle[0]:
            cycle.append(following)
        cycles.append(cycle)
    return cycles


def _frame_of_mix_up(footage: Footage, ids: Integers, gallery: Gallery, cycle: list[int]) -> int:
    """After all were last known to be right, before one looked wrong, and where two came closest."""
    # The gallery counts frames from 1, so its number for a frame is the index of the next.
    portraits = gallery.portraits[np.isin(gallery.portraits["id"], cycle)]
    is_wrong, is_absent = portraits["misses"] > 0, portraits["last_frame"] < gallery.frame
    trusted = np.where(is_wrong, portraits["verified"], portraits["born"] - 1)
    first = int(np.where(is_absent, portraits["last_frame"], trusted).max())
    if len(cycle) != 2 or not is_wrong.all() or is_absent.any():
        return first
    last = max(int(portraits["doubted"].min()), first + 1)
    gaps = np.linalg.norm(np.subtract(*(_path(footage, ids, fish, first, last) for fish in cycle)), axis=1)
    return first if np.isnan(gaps).all() else first + int(np.nanargmin(gaps))


def _path(footage: Footage, ids: Integers, fish: int, first: int, last: int) -> Floats:
    """A fish's centre in each frame from `first` up to `last`, or NaN."""
    start = footage.starts[first]
    found = start + np.flatnonzero(ids[start : footage.starts[last]] == fish)
    boxes, path = footage.boxes[found], np.full((last - first, 2), np.nan)
    frames = np.searchsorted(footage.starts, found, side="right") - 1
    path[frames - first] = np.column_stack([boxes["x1"] + boxes["x2"], boxes["y1"] + boxes["y2"]]) / 2
    return path
