"""The detector itself: it learns the scene, then subtracts it from each frame."""

import math
import warnings
from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from fishtrack.errors import InputError
from fishtrack.kernels.records import Floats, Image
from fishtrack.options import check_number
from fishtrack_backends.background.blobs import adapt, find_blobs, run_buffer
from fishtrack_backends.background.bodies import BODY, SMALLEST, follow
from fishtrack_backends.background.light import relit
from fishtrack_backends.background.scene import MovingCameraError, Scene, learn, smoothed

_MOST_SAMPLES = 32
_LEARNING_FRAMES = 256
_LEAST_OUTLINE = 0.4
_MOST_CHANGE = 0.35  # share of the frame; more than this is no shoal
_LOST_AFTER = 15  # frames in a row that the background does not explain


class BackgroundDetector:
    """Finds the fish in the frames of one fixed camera, which must be given in order.

    Args:
        count: The number of fish in a closed tank, if known. It helps to part fish that touch.
    """

    classes = ("fish",)
    description = "background subtraction, on the CPU"
    accepts_grey = True

    def __init__(self, count: int | None = None) -> None:
        if count is not None:
            check_number("count", count, 1, math.inf, whole=True)
        self._count = int(count or 0)
        self._shape: tuple[int, ...] | None = None
        self._forget()

    def calibrate(self, frames: Sequence[Image]) -> None:
        self._shape = None
        self._forget()
        chosen = np.unique(np.linspace(0, len(frames) - 1, min(len(frames), _MOST_SAMPLES)).round().astype(int))
        samples = [self._grey(frames[index]) for index in chosen]
        if len(samples) > 2:
            self._adopt(learn(samples))
        self._is_learning = self.scene is None

    def __call__(self, frame: Image, /) -> Floats:
        grey = self._grey(frame)
        if self._is_learning:
            self._learn_from(grey)
        self._age += 1
        if self.scene is None:
            return np.empty((0, 6))
        background, species, blur = self.scene
        grey = relit(smoothed(grey, blur), background.image)
        blobs, changed = find_blobs(grey, background, SMALLEST * species.area, self._runs)
        if changed > _MOST_CHANGE:
            return np.empty((0, 6))
        blobs = blobs[blobs["outline"] > _LEAST_OUTLINE]
        self._bodies, dets = follow(self._bodies, blobs, self._runs, species, self._count)
        adapt(background.image, grey, self._age, dets)
        return dets

    def _forget(self) -> None:
        self.scene: Scene | None = None
        self._bodies = np.empty(0, BODY)
        self._samples: deque[Image] = deque(maxlen=_MOST_SAMPLES)
        self._age = 0
        self._is_learning = True

    def _adopt(self, scene):
        if scene is not None:
            self.scene, self._runs = scene, run_buffer(scene.background.image)

    def _learn_from(self, grey):
        pass

    def _grey(self, frame):
        return np.ascontiguousarray(frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY))
