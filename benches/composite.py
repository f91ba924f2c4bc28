"""Scenes with known paths and real pixels: fish cut from the lab clips, and laid along simulated paths.

    for frame, truth in Composite(fish=100, seconds=20, seed=1):
        ...  # a grey frame, and rows of x1, y1, x2, y2, id

The three labelled lab clips have 30 individuals. Each simulated fish replays the crops of one of them, to and
fro, so views repeat, and with more than 30 fish some are exact look-alikes. The crops are never stored.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from benches.data import DATA
from fishtrack.simulate import Tank
from fishtrack.video import open_source

CLIPS = {"zebrafish-8.avi": 8, "zebrafish-14.mp4": 14, "guppies-8.mp4": 8}
LENGTH = 70  # pixels, as in the first clip

_BODY = 0.88  # a body lets through less than this share of the light
_REACH = 56  # pixels from a crop's centre to its edge
_NOISE = 1.2  # grey levels


class Crop(NamedTuple):
    """One view of a fish, with its centroid in the middle."""

    transmission: np.ndarray  # the share of the background's light that each pixel lets through
    outline: np.ndarray  # points round the body, from the centroid
    heading: float


@dataclass(frozen=True)
class Composite:
    """Iterates over (frame, truth). At second `light_change` the light dims, most at the left.

    With `drift` it does so little by little, over the whole scene.
    """

    fish: int = 8
    seconds: float = 20
    seed: int = 0
    light_change: float | None = None
    fps: float = 30
    drift: bool = False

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
            crops = individuals[fish % len(individuals)]
            turn = (moment.index + 17 * (fish // len(individuals))) % (2 * len(crops))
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
        if self.drift:
            frame *= 1 - np.linspace(0.5, 0.25, width, dtype=np.float32) * np.float32(
                moment.time / self.seconds
            )
        shift = np.random.default_rng([self.seed, moment.index]).integers(len(_grain()) - frame.size)
        frame += _grain()[shift : shift + frame.size].reshape(frame.shape)
        return cv2.convertScaleAbs(frame), truth


@cache
def _grain():
    return _NOISE * np.random.default_rng(0).standard_normal(2 * _cut_out()[0].size, np.float32)


def read_labels(clip):
    """Rows of frame, id, x, y, heading, for the fish that touch no other."""
    return np.loadtxt(DATA / "identities" / f"{clip.split('.')[0]}.csv", delimiter=",", skiprows=1)


@cache
def _cut_out():
    """The first clip's empty tank, and the crops of each individual of every clip."""
    backgrounds, individuals = [], []
    for clip in CLIPS:
        source, labels, crops = open_source(DATA / "video" / clip), read_labels(clip), defaultdict(list)
        backgrounds.append(np.quantile(source.sample(15, grey=True), 0.7, axis=0, method="lower"))
        for frame in source.frames(grey=True):
            for _, fish, x, y, heading in labels[labels[:, 0] == frame.index]:
                seen, empty = (
                    cv2.getRectSubPix(image, (2 * _REACH + 1,) * 2, (x, y), patchType=cv2.CV_32F)
                    for image in (frame.image, backgrounds[-1])
                )
                if crop := _crop(seen / empty.clip(1), np.radians(heading)):
                    crops[fish].append(crop)
        individuals += map(_plain, crops.values())
    return backgrounds[0].astype(np.float32), individuals


def _plain(crops):
    """Without those that are too large: they hold a mirror image, or the smeared edge of the frame."""
    areas = [cv2.contourArea(np.float32(crop.outline)) for crop in crops]
    most = 1.3 * np.quantile(areas, 0.25)
    return [crop for crop, area in zip(crops, areas, strict=True) if area < most]


def _crop(transmission, heading):
    contours, _ = cv2.findContours(
        (transmission < _BODY).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    for contour in contours:
        if cv2.pointPolygonTest(contour, (_REACH, _REACH), False) > 0:
            mask = cv2.fillPoly(np.zeros_like(transmission), [contour], 1)
            with_fins = cv2.blur(cv2.dilate(mask, np.ones((9, 9))), (3, 3))
            return Crop(1 + (transmission - 1) * with_fins, contour[:, 0] - float(_REACH), heading)
    return None
