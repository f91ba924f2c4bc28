"""Tell where subtraction cannot work, and say what will."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fishtrack.errors import FishtrackError
from fishtrack.kernels.records import Records
from fishtrack_backends.background.scoring import CLEAR

CLUTTERED = "Without a model, fishtrack cannot tell these fish from plants, ripples or each other."
MOVING = "The camera seems to move, and without a model fishtrack needs a fixed view."
ADVICE = (
    "Give a fish detector with --model. To make one from this footage, with no labels, run "
    "`fishtrack train VIDEO -o fish-model`, then "
    "`fishtrack track VIDEO --model fish-model/model.onnx -o DIR`."
)

_LEAST_CLEAR = 0.75  # of the blobs that may be fish. Lab tanks have over 0.9, planted 0.6 and farm tanks 0.4
_MOST_RESTLESS = (
    0.1  # of the frame; if less keeps changing, the doubtful blobs are few enough to track through
)


class UnfitFootageError(FishtrackError):
    """The fish in this footage cannot be found by subtracting a background. Its argument says why."""

    def __str__(self) -> str:
        return f"{super().__str__()} {ADVICE} To go on regardless, use `--model background`."


class MovingCameraError(UnfitFootageError):
    """The view changes, so there is no background to subtract."""

    def __init__(self, reason: str = MOVING) -> None:
        super().__init__(reason)


def suits_subtraction(samples: Sequence[Records], restless: NDArray[np.bool_]) -> bool:
    """Whether the samples' scored blobs are mostly clear fish, or else little of the frame is `restless`.

    The better samples decide, so that a splash or a net does not condemn a recording.
    """
    clear = [np.mean(blobs["score"] >= CLEAR) for blobs in samples if len(blobs)]
    return bool(np.quantile(clear or 0, 0.8) >= _LEAST_CLEAR or restless.mean() < _MOST_RESTLESS)
