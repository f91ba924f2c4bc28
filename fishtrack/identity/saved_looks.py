"""The clean looks of a whole recording, at a byte for each number."""

from typing import NamedTuple

import numpy as np

from fishtrack.kernels.looks import LENGTH, LOOK
from fishtrack.kernels.records import Integers, Records

_TONE_STEPS = 36  # tones lie within ±3.5


class SavedLooks(NamedTuple):
    """`packed` looks, and in rising order the detection that each is of."""

    detections: Integers
    packed: Records

    @staticmethod
    def pack(looks: Records) -> bytes:
        levels = np.hstack([255 * looks["roots"], _TONE_STEPS * looks["tone"] + 128])
        return np.rint(levels).astype(np.uint8).tobytes()

    def unpack(self, start: int, stop: int) -> Records:
        """Looks for the detections from `start` to `stop`."""
        saved = slice(*np.searchsorted(self.detections, [start, stop]))
        looks = np.zeros(stop - start, LOOK)
        looks[self.detections[saved] - start] = self._at(saved)
        return looks

    def places_of(self, detections: Integers) -> Integers:
        """Where the looks are of those of these detections that have one."""
        places = self.detections.searchsorted(detections)
        return places[self.detections.take(places, mode="clip") == detections]

    def mean(self, places: Integers) -> Records:
        looks, mean = self._at(places), np.zeros(1, LOOK)
        mean["roots"], mean["tone"] = np.sqrt(np.mean(looks["roots"] ** 2, 0)), np.mean(looks["tone"], 0)
        return mean

    def _at(self, places: slice | Integers) -> Records:
        roots, tones = np.hsplit(self.packed.reshape(-1, LENGTH + 3)[places].astype(np.float32), [LENGTH])
        looks = np.zeros(len(roots), LOOK)
        looks["roots"] = roots / np.linalg.norm(roots, axis=1, keepdims=True)
        looks["tone"] = (tones - 128) / _TONE_STEPS
        looks["clean"] = looks["visible"] = True
        return looks
