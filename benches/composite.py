"""Scenes with known paths and real pixels: zebrafish cut from a clip, and laid along simulated paths.

    for frame, truth in Composite(fish=100, seconds=20, seed=1):
        ...  # a BGR frame, and rows of x1, y1, x2, y2, id

The clip has 8 individuals. Each simulated fish replays the crops of one of them, so with more than
8 fish some are exact look-alikes. The crops are cut at run time, and never stored.
"""

from dataclasses import dataclass
from functools import cache
from itertools import groupby, islice
from typing import NamedTuple

import av
import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from benches.data import DATA
from fishtrack.simulate import Tank

INDIVIDUALS = 8
LENGTH = 70  # pixels, as in the clip

_BODY = 0.88  # a body lets through less than this share of the light
_BODY_AREAS = (300, 900)  # pixels; anything else is a reflection, or fish that touch
_REACH = 56  # pixels from a crop's centre to its edge
_LEAST_ELONGATION = 3  # a fish that is more curled than this has no clear heading
_NOISE = 1.2  # grey levels


class Crop(NamedTuple):
    """One view of a fish, with its centroid in the middle."""

    transmission: np.ndarray  # the share of the background's light that each pixel lets through
    outline: np.ndarray  # points round the body, from the centroid
    heading: float


@dataclass(frozen=True)
class Composite:
    """Iterates over (frame, truth). At second `light_change` the light dims, most at the left."""

    fish: int = 8
    seconds: float = 20
    seed: int = 0
    light_change: float | None = None
    fps: float = 30

    def __iter__(self):
        return (self._compose(moment) for moment in self._tank())

    def samples(self, count=40):
        """Frames spread over the scene, for a detector's `calibrate`."""
        tank = self._tank()
        return [self._compose(moment)[0] for moment in islice(tank, 0, None, max(1, len(tank) // count))]

    def _tank(self):
        size = _cut_out()[0].shape[::-1]
        return Tank(self.fish, seconds=self.seconds, fps=self.fps, size=size, seed=self.seed, length=LENGTH)

    def _compose(self, moment):
        background, individuals = _cut_out()
        height, width = background.shape
        passed = np.ones((height + 2 * _REACH, width + 2 * _REACH), np.float32)
        truth = np.empty((self.fish, 5))
        for fish, pose in enumerate(moment.truth.pose):
            crops = individuals[fish % INDIVIDUALS]
            turn = (moment.index + 17 * (fish // INDIVIDUALS)) % (2 * len(crops))
            crop = crops[min(turn, 2 * len(crops) - 1 - turn)]  # to and fro, so that the body never jumps
            (left, top), fraction = np.divmod([pose["x"], pose["y"]], 1)
            warp = cv2.getRotationMatrix2D((_REACH, _REACH), np.degrees(crop.heading - pose["heading"]), 1)
            warp[:, 2] += fraction
            patch = passed[int(top) :, int(left) :][: 2 * _REACH, : 2 * _REACH]
            # The darker fish wins where two overlap, so a crossing gives no extra clue.
            np.minimum(patch, cv2.warpAffine(crop.transmission, warp, patch.shape, borderValue=1), out=patch)
            outline = crop.outline @ warp[:, :2].T + (pose["x"], pose["y"])
            truth[fish] = *outline.min(axis=0), *outline.max(axis=0) + 1, fish + 1

        frame = background * passed[_REACH:-_REACH, _REACH:-_REACH]
        if self.light_change is not None and moment.time >= self.light_change:
            frame *= np.linspace(0.5, 0.75, width, dtype=np.float32)
        shift = np.random.default_rng([self.seed, moment.index]).integers(len(_grain()) - frame.size)
        frame += _grain()[shift : shift + frame.size].reshape(frame.shape)
        return cv2.cvtColor(cv2.convertScaleAbs(frame), cv2.COLOR_GRAY2BGR), truth


@cache
def _grain():
    return _NOISE * np.random.default_rng(0).standard_normal(2 * _cut_out()[0].size, np.float32)


@cache
def _cut_out():
    """The empty tank, and each individual's crops from the longest stretch in which no fish touch."""
    with av.open(DATA / "video" / "zebrafish-8.avi") as clip:
        frames = [frame.to_ndarray(format="gray") for frame in clip.decode(video=0)]
    background = np.median(frames[::20], axis=0).astype(np.float32)
    limit = (_BODY * background).astype(np.uint8)
    seen = [(frame, _bodies(cv2.compare(frame, limit, cv2.CMP_LT))) for frame in frames]
    stretches = groupby(seen, key=lambda view: len(view[1]) == INDIVIDUALS)
    longest = max((list(stretch) for all_apart, stretch in stretches if all_apart), key=len)

    individuals, places = [[] for _ in range(INDIVIDUALS)], None
    for frame, contours in longest:
        centres = np.array([_centroid(contour) for contour in contours])
        order = np.arange(INDIVIDUALS) if places is None else linear_sum_assignment(cdist(places, centres))[1]
        places, transmission = centres[order], frame / background
        for crops, index in zip(individuals, order, strict=True):
            if crop := _crop(transmission, contours[index]):
                crops.append(crop)
    return background, individuals


def _bodies(mask):
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return [contour for contour in contours if _BODY_AREAS[0] < cv2.contourArea(contour) < _BODY_AREAS[1]]


def _centroid(contour):
    moments = cv2.moments(contour)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


def _crop(transmission, contour):
    centre = _centroid(contour)
    outline = contour[:, 0] - centre
    variances, directions = np.linalg.eigh(np.cov(outline.T))
    if variances[1] < _LEAST_ELONGATION**2 * variances[0]:
        return None
    axis = directions[:, 1]
    forward = -axis * np.sign((outline @ axis).mean())  # the thin tail pulls the outline from the centroid

    side = 2 * _REACH + 1
    mask = cv2.fillPoly(np.zeros((side, side), np.float32), [np.round(outline + _REACH).astype(np.int32)], 1)
    with_fins = cv2.blur(cv2.dilate(mask, np.ones((9, 9))), (3, 3))
    patch = cv2.getRectSubPix(transmission, (side, side), centre.tolist())
    return Crop(1 + (patch - 1) * with_fins, outline, float(np.arctan2(forward[1], forward[0])))
