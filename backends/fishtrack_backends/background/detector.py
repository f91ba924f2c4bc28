"""The detector itself: it learns the scene, then subtracts it from each frame."""

import logging
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fishtrack.common.inputs import as_image
from fishtrack.common.options import check_number
from fishtrack.errors import InputError
from fishtrack.kernels.records import Floats, Image
from fishtrack_backends.background.colour import BRIGHTNESS, best_channel
from fishtrack_backends.background.fitness import ADVICE, CLUTTERED, MovingCameraError, UnfitFootageError
from fishtrack_backends.background.online_calibration import OnlineCalibration
from fishtrack_backends.background.options import BackgroundOptions
from fishtrack_backends.background.scene import MOST_SAMPLES, Scene, learn
from fishtrack_backends.background.subtraction import Subtractor

_BRIEF = 16  # frames; a view that is lost for no longer was only blocked, or flashed at
_ENOUGH_SAMPLES = 12  # fewer give only a first guess
_LEAST_SIDE = 16  # pixels
_MOST_HELD = (256, 2**28)  # frames and bytes that may wait for their scene to be learnt

_log = logging.getLogger(__name__)


class BackgroundDetector:
    """Finds the fish in the frames of one fixed camera, which must come in order.

    Without `calibrate` it learns as it goes, and finds nothing until the fish have moved.

    Args:
        count: The number of fish in a closed tank, if known. It helps to part fish that touch.
        insist: Go on with footage that would be refused.
        **options: See `BackgroundOptions`.
    """

    classes = ("fish",)
    description = "background subtraction, on the CPU"
    accepts_grey = True

    def __init__(self, count: int | None = None, *, insist: bool = False, **options: Any) -> None:
        if count is not None:
            check_number("count", count, 1, math.inf, whole=True)
        self._count, self._insist = int(count or 0), insist
        self._options = BackgroundOptions.from_keywords("background detector", options)
        self._start(is_recording=False)

    def _start(self, *, is_recording: bool) -> None:
        self._is_recording = is_recording
        self._known: Scene | None = None
        self._calibration: OnlineCalibration | None = OnlineCalibration(self._options, self._insist)
        self._shape: tuple[int, ...] | None = None
        self._subtractor = Subtractor((0, 0), self._count)
        self._lost_for = 0  # frames since the known view was seen

    @property
    def scene(self) -> Scene | None:
        """What the detector goes by at present: the background, and the size and contrast of the fish."""
        return self._known if self._calibration is None else self._calibration.scene

    def needs_colour(self, frames: Sequence[Image]) -> bool:
        """Whether the fish in these BGR samples would be hard to see in grey."""
        return best_channel([as_image(frame) for frame in frames]) != BRIGHTNESS

    def calibrate(self, frames: Sequence[Image]) -> None:
        """Start afresh, and learn the scene from frames that are spread over a recording, in order.

        Raises UnfitFootageError where subtraction cannot work, unless the detector insists.
        """
        self._start(is_recording=True)
        chosen = np.linspace(0, len(frames) - 1, min(len(frames), MOST_SAMPLES)).round().astype(int)
        samples = _without_repeats([self._checked(frames[index]) for index in chosen])
        scene = learn(samples, self._options, self._insist)
        if scene is not None and len(samples) >= _ENOUGH_SAMPLES:
            if not (scene.is_fit or self._insist):
                raise UnfitFootageError(CLUTTERED)
            self._adopt(scene)
        else:
            self._calibration = OnlineCalibration(self._options, self._insist, scene)

    def __call__(self, frame: Image, /) -> Floats:
        """Rows of x1, y1, x2, y2, score, class for the next frame, which is BGR or grey."""
        image = self._checked(frame)
        dets = self._detect_or_learn(image)
        return self._detect_while_learning(image) if dets is None else dets

    def stream(self, frames: Iterable[Image]) -> Iterator[Floats]:
        """The rows for each frame. In a recording, frames wait until their scene has been learnt."""
        held: deque[Image] = deque()
        for image in map(self._checked, frames):
            if held and self._known is not None and self._subtractor.subtract(image, self._known) is not None:
                while held:  # the known view is back
                    yield self._detect_while_learning(held.popleft())
            if (dets := self._detect_or_learn(image)) is not None:
                yield dets
                continue
            held.append(image.copy())
            room = min(_MOST_HELD[0], _MOST_HELD[1] // image.nbytes) * self._is_recording
            while len(held) > (0 if self._calibration is None else room):
                yield self._detect_while_learning(held.popleft())
        yield from map(self._detect_while_learning, held)

    def _detect_or_learn(self, image: Image) -> Floats | None:
        """The fish, if the frame shows the known view. Any other is learnt, while the known one is kept."""
        if self._known is not None and (dets := self._subtractor.detect(image, self._known)) is not None:
            self._calibration, self._lost_for = None, 0
            return dets
        self._lost_for += 1
        if self._known is not None and self._lost_for == _BRIEF:
            _log.warning(
                "The view has changed, so the background is being learnt again. "
                "If the camera moves, give a fish detector with --model."
            )
        calibration = self._calibration = self._calibration or OnlineCalibration(self._options, self._insist)
        try:
            calibration.add(image)
        except MovingCameraError:
            self._calibration = OnlineCalibration(self._options, self._insist)
            if self._known is None:  # a camera that was once steady may be steady again
                raise
        if calibration.is_over and calibration.scene is not None:
            self._adopt(calibration.scene)
        return None

    def _adopt(self, scene: Scene) -> None:
        if not scene.is_fit and (self._known is None or self._known.is_fit):
            _log.warning("%s Many fish will be missed, and many boxes false. %s", CLUTTERED, ADVICE)
        self._known, self._calibration, self._lost_for = scene, None, 0

    def _detect_while_learning(self, image: Image) -> Floats:
        dets = None if self.scene is None else self._subtractor.detect(image, self.scene)
        return np.empty((0, 6)) if dets is None else dets

    def _checked(self, frame: Image) -> Image:
        """The frame as (H, W) or (H, W, 3)."""
        image = as_image(frame)
        shape = image.shape[:2]
        if min(shape) < _LEAST_SIDE:
            raise InputError(
                f"A frame must be at least {_LEAST_SIDE} pixels each way, not {np.shape(frame)}."
            )
        if self._shape is None:
            self._shape, self._subtractor = shape, Subtractor(shape, self._count)
        if shape != self._shape:
            raise InputError(
                f"The frames change size, from {self._shape[1]}x{self._shape[0]} to {shape[1]}x{shape[0]}. "
                "Each camera or recording needs a background detector of its own."
            )
        return image[..., 0] if image.shape[2] == 1 else image


def _without_repeats(images: Sequence[Image]) -> list[Image]:
    """A picture that repeats, as when the camera froze, would put its fish into the background."""
    kept: list[tuple[bytes, Image]] = []
    for image in images:
        rows = image[::16].tobytes()  # which tell nearly all apart
        if not any(rows == others and np.array_equal(image, other) for others, other in kept):
            kept.append((rows, image))
    return [image for _, image in kept]
