"""Look in a learnt background for what may be a fish that was dead before the watch began.

The detector finds such a fish only if it is just like the swimmers, and one on its side is not. A stone of
that size passes too, so this is ground for doubt, and not for an alert.
"""

import math
from typing import Any

import cv2
import numpy as np

from fishtrack.video.frames import Image

_LENGTH = 24  # pixels along a fish, at most, in the picture that is searched
_BED = 1.5  # body lengths over which the median is the bed's level
_LEAST_CONTRAST = 0.35  # of a swimmer's
_LENGTHS, _AREAS = (0.55, 1.7), (0.5, 5.0)  # of a swimmer's
_ELONGATIONS = (1.4, 10.0)
_LEAST_SOLIDITY = 0.7  # of the area of the ellipse with the same moments
_STANDS_OUT = 0.55  # share of its contrast that a body keeps against all but a twentieth of the ring round it


def has_unexplained_body(scene: Any) -> bool:
    """`scene` is the background detector's. Any other detector sees a still fish as it sees the rest."""
    if not hasattr(scene, "background"):
        return False
    species, background = scene.species, scene.background
    scale = min(_LENGTH / species.length, 1.0)
    size = [max(round(side * scale), 1) for side in background.image.shape[::-1]]
    image, margin = (
        np.asarray(cv2.resize(each, size, interpolation=cv2.INTER_AREA), np.uint8)
        for each in (background.image, background.margin)
    )
    length, area = species.length * scale, species.area * scale**2
    bed = np.asarray(cv2.medianBlur(image, 2 * round(_BED * length / 2) + 1), np.uint8)
    # The margin is raised over a clock and over plants.
    least = np.maximum(_LEAST_CONTRAST * species.contrast * background.shade[bed], margin)
    for view, level in ((image, bed), (255 - image, 255 - bed)):
        is_marked = cv2.subtract(level, view) > least
        _, labels, stats, _ = cv2.connectedComponentsWithStats(is_marked.view(np.uint8))
        for label in np.flatnonzero((stats[:, 4] >= _AREAS[0] * area) & (stats[:, 4] <= _AREAS[1] * area)):
            if label and _is_body(view, (labels == label).view(np.uint8), length):
                return True
    return False


def _is_body(view: Image, mask: Image, length: float) -> bool:
    """Whether a dark mark is solid, shaped like a fish, and not a piece of an edge or a line."""
    moments = cv2.moments(mask)
    spread = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    minor, major = np.sqrt(np.linalg.eigvalsh(spread / moments["m00"]) + 1 / 12)
    if (
        not (
            _LENGTHS[0] < 4 * major / length < _LENGTHS[1]
            and _ELONGATIONS[0] < major / minor < _ELONGATIONS[1]
            and moments["m00"] > _LEAST_SOLIDITY * 4 * math.pi * major * minor
        )
        or mask[1:-1, 1:-1].sum() < mask.sum()
    ):
        return False
    ring = view[cv2.dilate(mask, np.ones((7, 7))) > cv2.dilate(mask, np.ones((3, 3)))]
    darker, lighter = np.quantile(ring, [0.05, 0.75]) - view[mask > 0].mean()
    return bool(darker > _STANDS_OUT * lighter)
