"""Tell which samples show the same view, and whether the camera keeps moving."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from fishtrack.kernels.records import Image
from fishtrack_backends.background.camera import Camera, is_widespread
from fishtrack_backends.background.ranks import median_of

_THUMBNAIL = 200  # pixels on the long side, at most
_FURTHEST = 6  # pixels of a thumbnail, by which it is shifted
_STILL = 0.004  # of the long side: a smaller step between two samples is a tremor


def steady(frames: Sequence[Image]) -> list[Image] | None:
    """The frames that show the usual view, in line with each other, or None if the camera keeps moving.

    They must be in one light, and in the order in which they were filmed.
    """
    views = [thumbnail(frame) for frame in frames]
    # One knock cannot be in every third of the recording.
    thirds = np.array_split(np.arange(len(frames)), 3 if len(frames) >= 12 else 1)
    calmest = min(thirds, key=lambda third: _unsteadiness([views[index] for index in third]))
    calm = [frames[index] for index in calmest]
    reference = median_of(calm)
    # Edges that come and go may be the very ones that a moving camera shifts, so `camera` keeps them.
    camera = Camera(reference)
    lasting = camera.relying_on(calm)
    usual, overall, kept, moves = thumbnail(reference), median_of(views), [], 0
    for index, frame in enumerate(frames):
        before, view, last_view = camera.warp, views[index], views[max(index - 1, 0)]
        aligned = camera.aligned(frame)
        aligned = camera.aligned(frame) if camera.follow(aligned) else aligned
        if lasting.recognises(aligned) and not is_unlike(
            view if aligned is frame else thumbnail(aligned), usual
        ):
            kept.append(aligned)
            has_moved = camera.distance(camera.warp, before) > _STILL * max(frame.shape)
        else:
            has_moved = is_unlike(view, last_view)
        moves += has_moved or (_is_shifted(view, overall) and _is_shifted(view, last_view))
    return kept if moves <= len(frames) / 4 < len(kept) else None


def _unsteadiness(views: Sequence[Image]) -> float:
    usual = median_of(views)
    return sum(cv2.norm(view, usual, cv2.NORM_L1) for view in views) / len(views)


def thumbnail(frame: Image) -> Image:
    """A small copy with little noise."""
    step = -(-max(frame.shape) // _THUMBNAIL)
    return np.asarray(cv2.blur(np.ascontiguousarray(frame[::step, ::step]), (3, 3)), np.uint8)


def is_unlike(view: Image, usual: Image) -> bool:
    """Whether more of a thumbnail has changed than fish and plants can account for."""
    return bool((cv2.absdiff(view, usual) > 15).mean() > 0.35)


def _is_shifted(view: Image, usual: Image) -> bool:
    """Whether the view is clearly more like the usual one when shifted.

    This finds movement in a bare tank, where few pixels change and the median of a few views has no edges.
    """
    before = _misfits(view, usual)
    if not is_widespread(np.flatnonzero(before > 1)):
        return False
    around = np.pad(usual, _FURTHEST, mode="edge")
    misfits = cv2.matchTemplate(around, view, cv2.TM_SQDIFF) / view.size + 1  # 1 for noise
    least, _, (left, top), _ = cv2.minMaxLoc(misfits)
    if least > 0.8 * misfits[_FURTHEST, _FURTHEST]:
        return False
    shifted = around[top:, left:][: view.shape[0], : view.shape[1]]
    return is_widespread(np.flatnonzero(before - _misfits(view, shifted) > 1))


def _misfits(view: Image, other: Image) -> NDArray[np.float32]:
    """The mean squared difference in each of 4 x 4 regions."""
    squares = np.square(cv2.absdiff(view, other), dtype=np.float32)
    return np.asarray(cv2.resize(squares, (4, 4), interpolation=cv2.INTER_AREA), np.float32)
