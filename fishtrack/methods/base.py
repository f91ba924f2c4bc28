"""What the tracking methods have in common: their storage, and how a kernel refuses a frame."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from fishtrack.errors import InputError
from fishtrack.kernels.jit import kernel
from fishtrack.kernels.neighbours import MAX_PAIRS
from fishtrack.kernels.records import Floats, Record, Records
from fishtrack.kernels.rows import MAX_VALUE, read_detections
from fishtrack.options import Options

# Every method's scene record starts with these. Its tracks are tracks[:live].
SCENE_FIELDS = {"live": int, "last_id": int, "skipped": int, "refusal": int}

# A kernel that cannot take a frame changes nothing, leaves one of these in `scene.refusal`, and returns None.
ACCEPTED, NO_ROOM, TOO_LARGE, TOO_CROWDED = range(4)
_MESSAGES = {
    TOO_LARGE: f"dets holds a coordinate or score beyond the limit of ±{MAX_VALUE:g}",
    TOO_CROWDED: f"The boxes are piled up: over {MAX_PAIRS:,} pairs could match. Does the detector apply NMS?",
}


@kernel
def admit(rows: Floats, tracks: Records, scene: Record) -> Records:
    """Return the usable detections, and set `scene.refusal`."""
    detections, within_limits = read_detections(rows)
    scene.refusal = ACCEPTED
    if scene.live + len(detections) > len(tracks):
        scene.refusal = NO_ROOM
    if not within_limits:
        scene.refusal = TOO_LARGE
    return detections


class Method:
    """Owns the arrays that a method's kernel works on."""

    OPTIONS: ClassVar[type[Options]]
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    TRACK: ClassVar[np.dtype[Any]]
    SCENE: ClassVar[np.dtype[Any]]

    def __init__(self, options: Any, fps: float, count: int | None) -> None:
        self.options = options
        self.tracks = np.zeros(64, self.TRACK)
        self.scenes = np.zeros(1, self.SCENE)  # an array of one, so that kernels can write to it

    @property
    def scene(self) -> Record:
        return self.scenes[0]

    def step(self, dets: Floats, elapsed: float) -> Floats | None:
        """Advance by `elapsed` seconds, and return the frame's (M, 8) rows."""
        raise NotImplementedError

    def recover(self, dets: Floats) -> None:
        """After a refused step, make room for it or say why it cannot be done."""
        if self.scene.refusal != NO_ROOM:
            raise InputError(_MESSAGES[self.scene.refusal])
        live = self.scene.live
        self.tracks = np.concatenate([self.tracks, np.zeros(live + len(dets), self.TRACK)], dtype=self.TRACK)
