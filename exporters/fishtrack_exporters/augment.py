"""Makes varied training pictures from labelled images."""

import math
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from fishtrack_exporters.datasets.records import Boxes, Dataset, Image, class_counts, read_image
from fishtrack_exporters.recipes import COARSEST_STRIDE, Recipe

PADDING = 114
# Seen from the side, a fish that is belly up or hangs head down is unwell, so only a slight tilt is safe.
LARGEST_TILT = math.radians(10)
_LARGEST_ZOOM = 1.5
_SMALLEST_SHARE_SEEN = 0.3
_AIMED_CROPS = 0.6  # the share that are sure to show a fish: most of a large tank is empty
_CACHE_BYTES = 2**31
_DYE_HUES = {"red": 0, "green": 60, "blue": 115, "purple": 140, "black": None}  # OpenCV's, from 0 to 180


class Pictures:
    """An endless supply of training pictures. Each depends on the seed and its number alone.

    Attributes:
        shape: Height and width of every picture: the smallest that holds each image, scaled to `size`,
            or else the recipe's `crop`.
    """

    def __init__(self, dataset: Dataset, recipe: Recipe) -> None:
        self._samples, self._recipe = dataset.train, recipe
        width, height = np.max([np.divide(s.size, max(s.size)) for s in self._samples], axis=0) * recipe.size
        whole = [math.ceil(side / COARSEST_STRIDE) * COARSEST_STRIDE for side in (height, width)]
        self.shape = tuple(min(side, recipe.crop or side) for side in whole)
        self._repeats = repeats(class_counts(self._samples, len(dataset.classes)))
        self._chances = self._repeats / self._repeats.sum()
        self._scaled = lru_cache(_CACHE_BYTES // (3 * math.prod(whole)))(self._read_scaled)

    def make(self, number: int, gentle: bool = False) -> tuple[Image, Boxes]:
        """A picture and its boxes. A gentle one is like what the detector will meet: no mosaic or tilt."""
        rng = np.random.default_rng([self._recipe.seed, number])
        height, width = self.shape
        tiles = [(0, 0, width, height)]
        if not gentle and rng.random() < self._recipe.mosaic:
            x, y = (rng.uniform(0.3, 0.7, 2) * (width, height)).astype(int).tolist()
            tiles = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
        picture, found = np.empty((height, width, 3), np.uint8), []
        for left, top, right, bottom in tiles:
            image, boxes = self._draw(rng)
            size = (right - left, bottom - top)
            matrix = _placement(image.shape[1::-1], size, self._recipe.from_above, gentle, rng)
            if self._recipe.crop and len(boxes) and rng.random() < _AIMED_CROPS:
                _bring_into_view(matrix, boxes[rng.integers(len(boxes))], size, rng)
            shown = cv2.warpAffine(image, matrix, size, borderValue=(PADDING,) * 3)
            picture[top:bottom, left:right] = recolour(shown, rng)
            found.append(_move_boxes(boxes, matrix, size) + np.array([left, top, left, top, 0]))
        return picture, np.concatenate(found)

    def _draw(self, rng: np.random.Generator) -> tuple[Image, Boxes]:
        index = rng.choice(len(self._samples), p=self._chances)
        sample = self._samples[index]
        image = self._scaled(sample.image)
        boxes = np.concatenate([sample.boxes, sample.unsure]) * [
            *np.tile(np.divide(image.shape[1::-1], sample.size), 2),
            1,
        ]
        if self._recipe.dye and rng.random() > 1 / self._repeats[index]:
            image = dye(image, boxes, rng)
        return image, boxes

    def _read_scaled(self, path: Path) -> Image:
        image = read_image(path)
        scale = self._recipe.size / max(image.shape[:2])
        return cv2.resize(image, [max(1, round(side * scale)) for side in image.shape[1::-1]])


def repeats(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """How often to show each image, from 1 up: more often the rarer its rarest class is."""
    images = (counts > 0).sum(axis=0)
    return np.where(counts > 0, np.sqrt(images.max() / images.clip(min=1)), 1).max(axis=1)


def recolour(image: Image, rng: np.random.Generator) -> Image:
    """Another light. The change is mild, as pallor is a sign of illness."""
    if rng.random() < 0.25:
        return image
    levels = np.arange(256)
    hue = (levels + rng.integers(-4, 5)) % 180
    saturation, value = (np.clip(levels * gain, 0, 255) for gain in rng.uniform(0.7, 1.3, 2))
    table = np.dstack([hue, saturation, value]).astype(np.uint8)
    return cv2.cvtColor(cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2HSV), table), cv2.COLOR_HSV2BGR)


def dye(image: Image, boxes: Boxes, rng: np.random.Generator) -> Image:
    """Give each fish one of the colours of guppies' tails. Its white parts and the water keep theirs.

    Every class in the image is dyed. If only the rare one were, an odd colour would give it away.
    """
    image = image.copy()
    for left, top, right, bottom in boxes[:, :4].round().astype(int):
        patch = image[top:bottom, left:right]
        if not patch.size:
            continue
        water = np.median(np.concatenate([patch[0], patch[-1], patch[:, 0], patch[:, -1]]), axis=0)
        fish = np.clip(np.linalg.norm(patch - water, axis=2, keepdims=True) / 30 - 1, 0, 1)
        hsv = cv2.cvtColor(patch, cv2.COLOR_BGR2HSV)
        if (hue := _DYE_HUES[rng.choice(list(_DYE_HUES))]) is None:
            hsv[..., 2] = hsv[..., 2] * (1 - 0.8 * hsv[..., 1] / 255)
        else:
            hsv[..., 0] = hue
        patch[:] = (fish * cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR) + (1 - fish) * patch).round()
    return image


def _placement(
    image: tuple[int, ...], tile: tuple[int, int], from_above: bool, gentle: bool, rng: np.random.Generator
) -> NDArray[np.float64]:
    """An affine matrix that mirrors, turns and zooms an image, and shows a random part of it in a tile."""
    angle = rng.uniform(-LARGEST_TILT, LARGEST_TILT) if not gentle and rng.random() < 0.5 else 0
    if from_above:  # whole quarter turns, because they keep boxes tight
        angle += rng.integers(4) * math.pi / 2
    zoom = _LARGEST_ZOOM ** (rng.uniform(-1, 1) * (0.3 if gentle else 1))
    cos, sin = math.cos(angle), math.sin(angle)
    linear = zoom * np.array([[cos, -sin], [sin, cos]]) * (rng.choice([-1, 1]), 1)
    slack = np.abs(np.abs(linear) @ image - tile) / 2 + 0.05 * np.array(tile)
    centre = np.array(tile) / 2 + rng.uniform(-slack, slack)
    return np.column_stack([linear, centre - linear @ image / 2])


def _bring_into_view(
    matrix: NDArray[np.float64], box: Boxes, tile: tuple[int, int], rng: np.random.Generator
) -> None:
    """Shift the matrix along each axis on which the box's centre is outside the tile."""
    centre = matrix @ [*(box[:2] + box[2:4]) / 2, 1]
    matrix[:, 2] += np.where((centre < 0) | (centre > tile), rng.uniform(0.1, 0.9, 2) * tile - centre, 0)


def _move_boxes(boxes: Boxes, matrix: NDArray[np.float64], size: tuple[int, int]) -> Boxes:
    """A turned box would grow, so this bounds the ellipse inside it, which is closer to a fish."""
    linear, shift = matrix[:, :2], matrix[:, 2]
    # warpAffine counts from the middle of the first pixel, and boxes from its corner.
    centres = ((boxes[:, :2] + boxes[:, 2:4]) / 2 - 0.5) @ linear.T + shift + 0.5
    radii = np.sqrt(np.square((boxes[:, 2:4] - boxes[:, :2]) / 2) @ np.square(linear).T)
    low, high = (centres - radii).clip(0, size), (centres + radii).clip(0, size)
    seen = (high - low).prod(axis=1) > _SMALLEST_SHARE_SEEN * (2 * radii).prod(axis=1)
    return np.column_stack([low, high, boxes[:, 4]])[seen & ((high - low).min(axis=1) >= 1)]
