"""How boxes move from one frame to the next, by optical flow. It owes nothing to the teacher's jitter."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fishtrack.detectors import Rows
from fishtrack_exporters.datasets.records import Image

Floats = NDArray[np.float64]

_LONGEST_SIDE = 960  # pixels, at which the flow is measured
_MIDDLE = np.stack(np.meshgrid(*[[0.35, 0.5, 0.65]] * 2), axis=-1).reshape(-1, 2)  # shares of a box
_ALL_OVER = np.stack(np.meshgrid(*[np.linspace(0.04, 0.96, 16)] * 2), axis=-1).reshape(-1, 2)
_FEWEST_POINTS = 30  # that must agree on the camera's motion; in bare water they do not, and none is assumed
_NOISE = 0.5  # pixels


class Motion(NamedTuple):
    """For each box: its shift in x and y, and how far it went through the scene, in its own lengths."""

    shifts: Floats
    lengths: Floats


def measure_motion(first: Image, second: Image, boxes: Rows) -> Motion:
    if not len(boxes):
        return Motion(np.empty((0, 2)), np.empty(0))
    scale = min(1.0, _LONGEST_SIDE / max(first.shape))
    before, after = (
        cv2.resize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), None, None, scale, scale, cv2.INTER_AREA)
        for image in (first, second)
    )
    corners, sides = scale * boxes[:, :2], scale * (boxes[:, 2:4] - boxes[:, :2])
    inside = (corners[:, None] + sides[:, None] * _MIDDLE).reshape(-1, 2)
    points = np.concatenate([_ALL_OVER * before.shape[::-1], inside]).astype(np.float32)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, points, points.copy(), winSize=(15, 15))
    moved = np.where(found, moved, points)
    grid = len(_ALL_OVER)
    camera, agreeing = cv2.estimateAffine2D(points[:grid], moved[:grid], ransacReprojThreshold=1.0)
    by_camera = inside @ camera[:, :2].T + camera[:, 2] if agreeing.sum() >= _FEWEST_POINTS else inside
    shifts, own = (
        np.median((moved[grid:] - start).reshape(len(boxes), -1, 2), axis=1) for start in (inside, by_camera)
    )
    return Motion(shifts / scale, (np.hypot(*own.T) - _NOISE).clip(min=0) / sides.max(axis=1))
