"""The background detector as the teacher for lab footage, where OWL-ViT sees nothing."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from fishtrack.detectors import Rows
from fishtrack_backends.background import BackgroundDetector, UnfitFootageError
from fishtrack_backends.background.scene import MOST_SAMPLES, Scene
from fishtrack_backends.background.scoring import SURE
from fishtrack_exporters.datasets.records import read_image
from fishtrack_exporters.labelling.cleaning import Thresholds

BACKGROUND_THRESHOLDS = Thresholds(still=SURE, moving=SURE, unsure=0.2)
_STILL_FISH_SCORE = 0.3  # too low for a label, and enough not to be taught as background
_MOST_TEXTURE = 0.1  # of a plain tank's picture
_EDGE = 24  # grey levels within 3 pixels of a picture that is 256 wide
_FAINTEST = 0.4  # of a moving fish's contrast, for a still one
_LEAST_FILLED = 0.7  # of its ellipse; the rim of a well fills less


class Subtracted(NamedTuple):
    """x1, y1, x2, y2, score for each frame, and whether the tank is as bare as a lab's."""

    frames: list[Rows]
    is_plain: bool

    @property
    def fish_a_frame(self) -> float:
        return float(np.mean([(rows[:, 4] >= SURE).sum() for rows in self.frames]))


def subtract(files: Sequence[Path], insist: bool) -> Subtracted | None:
    """None if these frames are not of one view in which subtraction finds fish."""
    spread = np.unique(np.linspace(0, len(files) - 1, MOST_SAMPLES).round().astype(int))
    samples = [read_image(files[index]) for index in spread]
    if len({sample.shape for sample in samples}) > 1 or min(samples[0].shape[:2]) < 16:
        return None
    detector = BackgroundDetector(insist=insist)
    try:
        detector.calibrate(samples)
        if (scene := detector.scene) is None or not (scene.is_fit or insist):
            return None
        still, frames = _still_fish(scene), []
        for image in map(read_image, files):
            if image.shape != samples[0].shape:
                return None
            frames.append(np.concatenate([detector(image)[:, :5], still]))
    except UnfitFootageError:
        return None
    return Subtracted(frames, _is_plain(scene))


def _is_plain(scene: Scene) -> bool:
    small = cv2.resize(scene.light, (256, 256), interpolation=cv2.INTER_AREA)
    return bool(np.mean(cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3))) > _EDGE) < _MOST_TEXTURE)


def _still_fish(scene: Scene) -> Rows:
    """Marks in the background with the size, shape and contrast of a fish.

    The detector finds a still fish that closely matches the others. A dead one on its side may not.
    """
    background, fish = scene.background, scene.species
    wide = np.ones((2 * round(4 * fish.minor) + 3,) * 2, np.uint8)
    rows = []
    for operation in [cv2.MORPH_BLACKHAT] * background.darker + [cv2.MORPH_TOPHAT] * background.lighter:
        marks = cv2.morphologyEx(scene.light, operation, wide) > _FAINTEST * fish.contrast
        _, numbers, spots, _ = cv2.connectedComponentsWithStats(marks.view(np.uint8))
        for number in 1 + np.flatnonzero(spots[1:, cv2.CC_STAT_AREA] > max(fish.area / 2, 3)):
            x, y, width, height, area = spots[number]
            pixels = np.nonzero(numbers[y : y + height, x : x + width] == number)
            minor, major = np.sqrt(np.linalg.eigvalsh(np.cov(pixels)).clip(min=0))
            is_alike = 0.7 < major / fish.major < 1.4 and 0.7 < minor / fish.minor < 2.5  # deeper on its side
            if is_alike and area > _LEAST_FILLED * 4 * np.pi * major * minor:
                rows.append((x, y, x + width, y + height, _STILL_FISH_SCORE))
    return np.array(rows, float).reshape(-1, 5)
