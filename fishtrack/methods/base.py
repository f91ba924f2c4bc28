"""What the tracking methods have in common: their storage, and how a kernel refuses a frame."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fishtrack.appearance.histogram_check import HistogramRules
from fishtrack.common.inputs import MAX_DETECTIONS
from fishtrack.common.options import Options, option
from fishtrack.errors import InputError
from fishtrack.kernels.jit import kernel
from fishtrack.kernels.neighbours import MAX_PAIRS
from fishtrack.kernels.records import Floats, Image, Record, Records
from fishtrack.kernels.rows import COLUMNS, MAX_VALUE, usable_detections

# Every method's scene record starts with these. Its tracks are tracks[:live].
SCENE_FIELDS = {"live": int, "last_id": int, "skipped": int, "refusal": int}

# A kernel that cannot take a frame changes nothing but `scene.refusal`, and returns REFUSED, or None
# if it makes its own array of rows.
REFUSED = -1
ACCEPTED, NO_ROOM, TOO_LARGE, TOO_CROWDED = range(4)
_SPARE_ROWS = 4096  # at most, on a page. It is freed only with the last of its frames
_MESSAGES = {
    TOO_LARGE: f"dets holds a coordinate or score beyond the limit of ±{MAX_VALUE:g}",
    TOO_CROWDED: f"Boxes are piled up: over {MAX_PAIRS:,} pairs could match. Does the detector apply NMS?",
}


@kernel
def admit(rows: Floats, room: int, scene: Record) -> Records:
    """Return the usable detections, and set `scene.refusal`. There is `room` for so many tracks.

    There is none for rows of another shape, so that the caller checks them before it tries again.
    """
    is_checked = 4 <= rows.shape[1] <= 6 and len(rows) <= MAX_DETECTIONS
    detections, within_limits = usable_detections(rows[: len(rows) * is_checked])
    scene.refusal = ACCEPTED
    if scene.live + len(detections) > room or not is_checked:
        scene.refusal = NO_ROOM
    if not within_limits:
        scene.refusal = TOO_LARGE
    return detections


class Limits(NamedTuple):
    """What a method's options rule out, which refinement must obey too."""

    memory: float = 8.0  # seconds for which a lost fish can get its id back by position
    per_class: bool = False
    least_score: float = -math.inf  # boxes that score no more are ignored


@dataclass(frozen=True)
class MethodOptions(Options):
    appearance: bool = True
    """Use the frames, when there are any, to tell fish apart and to correct their ids."""
    window: int | None = option(None)
    """[f_t] Report the gravest state of this frame and so many before it. None weighs the evidence."""

    def limits(self) -> Limits:
        return Limits()

    def histogram_rules(self) -> HistogramRules | None:
        """The guppy paper's rules, if its histograms, and not the bodies, are to correct the ids."""
        return None

    def priority_rule(self) -> Callable[[str], float] | None:
        """The least score of a box in each health state, if the gravest such box is to stand for its fish."""
        return None


@dataclass(frozen=True)
class Setting:
    """What the caller has said about the scene."""

    fps: float
    count: int | None
    has_states: bool
    still_classes: int  # a bit for each class of fish that is expected to lie still


class Method:
    """Owns the arrays that a method's kernel works on.

    A quick kernel writes each frame's rows on a `page`, after the `written` ones, and returns their end.
    An array of its own would take a sixth of a small frame's time to reach Python.
    """

    OPTIONS: ClassVar[type[MethodOptions]]
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    NEEDS_FRAMES: ClassVar[bool] = False
    COLUMNS: ClassVar[int] = COLUMNS
    TRACK: ClassVar[np.dtype[Any]]
    SCENE: ClassVar[np.dtype[Any]]

    thumbnails: Records | None = None  # of the detections in the last frame that was given, if it takes any

    def __init__(self, options: Any, setting: Setting) -> None:
        self.options = options
        self.tracks = np.zeros(64, self.TRACK)
        self.scenes = np.zeros(1, self.SCENE)  # an array of one, so that kernels can write to it
        self.page, self.written = np.empty((0, self.COLUMNS)), 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"page": np.empty((0, self.COLUMNS)), "written": 0}

    @property
    def scene(self) -> Record:
        return self.scenes[0]

    @property
    def camera(self) -> tuple[float, float]:
        """How far the picture has shifted since the first frame, for a method that compensates for that."""
        return 0.0, 0.0

    def step(self, dets: Floats, elapsed: float, frame: Image | None) -> Floats | None:
        """Advance by `elapsed` seconds, and return the frame's (M, 8) rows, or None if it is refused."""
        raise NotImplementedError

    def retry(self, dets: Floats, elapsed: float, frame: Image | None) -> Floats:
        """After a refused step, make room for it, or say why it cannot be done."""
        rows = None
        if self.scene.refusal == NO_ROOM:
            live, old = self.scene.live, self.tracks
            if (needed := live + len(dets)) > len(old):
                self.tracks = np.zeros(2 * needed, self.TRACK)
                self.tracks[:live] = old[:live]
            self.page, self.written = np.empty((needed + min(64 * needed, _SPARE_ROWS), self.COLUMNS)), 0
            rows = self.step(dets, elapsed, frame)
        if rows is None:
            raise InputError(_MESSAGES[self.scene.refusal])
        return rows

    def exchange_ids(self, moves: Mapping[int, int]) -> None:
        ids = self.tracks["id"][: self.scene.live]
        ids[:] = [moves.get(old, old) for old in ids.tolist()]
