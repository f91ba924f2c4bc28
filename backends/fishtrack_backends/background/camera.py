"""Tell whether the camera has moved."""

import cv2
import numpy as np

from fishtrack.errors import FishtrackError
from fishtrack.kernels.records import Image

_THUMBNAIL = 200  # pixels on the long side, at most
_FURTHEST = 6  # pixels of a thumbnail


class MovingCameraError(FishtrackError):
    """The view changes, so there is no background to subtract."""

    def __init__(self) -> None:
        super().__init__(
            "The camera seems to move, and without a model fishtrack needs a fixed view. "
            "Give a fish detector with --model."
        )


def thumbnail(frame: Image) -> Image:
    """A small copy with little noise, which is what the other functions take."""
    step = -(-max(frame.shape) // _THUMBNAIL)
    return np.asarray(cv2.blur(np.ascontiguousarray(frame[::step, ::step]), (3, 3)), np.uint8)


def is_unlike(view: Image, usual: Image) -> bool:
    """Whether more of the view has changed than fish and plants can account for."""
    return bool((cv2.absdiff(view, usual) > 15).mean() > 0.35)


def is_shifted(view: Image, usual: Image) -> bool:
    """Whether the view is clearly more like the usual one when shifted.

    This finds movement in a bare tank, where few pixels change.
    """
    around = np.pad(usual, _FURTHEST, mode="edge")
    misfits = cv2.matchTemplate(around, view, cv2.TM_SQDIFF) / view.size + 1  # 1 for noise
    least, _, (left, top), _ = cv2.minMaxLoc(misfits)
    if least > 0.8 * misfits[_FURTHEST, _FURTHEST]:
        return False
    shifted = around[top:, left:][: view.shape[0], : view.shape[1]]
    before, after = (np.square(cv2.absdiff(view, other), dtype=np.float32) for other in (usual, shifted))
    regions_improved = (cv2.resize(before - after, (4, 4), interpolation=cv2.INTER_AREA) > 1).sum()
    return bool(regions_improved > 3)  # fewer may be one fish that drifts
