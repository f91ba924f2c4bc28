"""Renders a tank: a sandy bed, shaded fish, floating leaves, uneven light and sensor noise."""

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from fishtrack.simulate import bodies
from fishtrack.simulate.skins import SKIN_SIZE, Image, mottle, skin

Frame = NDArray[np.uint8]

_EVENING = np.diag([0.5, 0.62, 0.75])  # what the change of light does to blue, green and red
_GRAIN_SHIFTS = 64


class Painter:
    """Paints any frame of one tank, in any order."""

    def __init__(
        self, size: tuple[int, int], length: float, leaves: NDArray[np.float64], alike: bool, seed: int
    ) -> None:
        rng = np.random.default_rng([seed, 3])
        width, height = size
        self._length, self._alike, self._seed = length, alike, seed
        self._skin = lru_cache(maxsize=4096)(skin)
        across, down = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
        self._light = 1 - 0.1 * (across**2 + down**2)
        self._bed = _to_bytes(_bed((height, width), rng) * self._light[..., None])
        self._plants, self._under_plants = _plants(leaves, (height, width), rng)
        self._grain = rng.integers(0, 6, (height + _GRAIN_SHIFTS, width + _GRAIN_SHIFTS, 3), np.uint8)

    def paint(
        self,
        index: int,
        poses: NDArray[np.void],
        boxes: NDArray[np.float64],
        states: NDArray[np.int64],
        relit: bool,
    ) -> Frame:
        """The BGR frame, with later fish over earlier ones."""
        frame = self._bed.copy()
        for fish, (pose, box, state) in enumerate(zip(poses, boxes, states.tolist(), strict=True)):
            look = self._skin(0 if self._alike else fish, state, self._length, self._seed)
            self._paint_fish(frame, look, pose, box)
        cv2.copyTo(self._plants, self._under_plants, frame)
        if relit:
            cv2.transform(frame, _EVENING, frame)
        top, left = np.random.default_rng([self._seed, 4, index]).integers(_GRAIN_SHIFTS, size=2)
        cv2.add(frame, self._grain[top : top + frame.shape[0], left : left + frame.shape[1]], frame)
        return frame

    def _paint_fish(self, frame: Frame, look: Image, pose: np.void, box: NDArray[np.float64]) -> None:
        x, y, heading, length, bend, flank = pose.item()
        left, top = max(0, int(box[0]) - 1), max(0, int(box[1]) - 1)
        patch = frame[top : int(box[3]) + 2, left : int(box[2]) + 2]
        dx = (np.arange(patch.shape[1], dtype=np.float32) + (left + 0.5 - x)) / length
        dy = (np.arange(patch.shape[0], dtype=np.float32)[:, None] + (top + 0.5 - y)) / length
        along = dx * math.cos(heading) + dy * math.sin(heading)
        across = dy * math.cos(heading) - dx * math.sin(heading) - bend * (along - bodies.PIVOT) ** 2
        across /= bodies.NARROWEST + (1 - bodies.NARROWEST) * flank
        columns = (along / SKIN_SIZE[0] + 0.5) * look.shape[1] - 0.5
        rows = (across / SKIN_SIZE[1] + 0.5) * look.shape[0] - 0.5
        body = cv2.remap(look, columns, rows, cv2.INTER_LINEAR)
        # The flank that faces the lamp is brighter, so a fish's colours change as it turns and rolls.
        shade = float(self._light[int(y), int(x)]) * (0.85 + 0.2 * flank + 0.08 * math.sin(heading))
        patch[:] = _to_bytes(patch * (1 - body[..., 3:]) + shade * body[..., :3])


def _bed(shape: tuple[int, int], rng: np.random.Generator) -> NDArray[np.floating]:
    """Pale sand under green-blue water, with ripples of light and a dark rim."""
    scale = min(shape) / 720
    sand = 1 + 0.02 * mottle(shape, 2, rng) + 0.015 * mottle(shape, 9 * scale + 1, rng)
    ripples = 0.05 * np.exp(-8 * mottle(shape, 70 * scale + 1, rng) ** 2)
    depth = 0.5 + 0.2 * mottle(shape, 350 * scale + 1, rng)[..., None]
    bed = (depth * (212, 208, 172) + (1 - depth) * (192, 214, 212)) * (sand + ripples)[..., None]
    cv2.rectangle(bed, (0, 0), (shape[1] - 1, shape[0] - 1), (90, 84, 66), max(1, round(8 * scale)))
    return bed


def _plants(
    leaves: NDArray[np.float64], shape: tuple[int, int], rng: np.random.Generator
) -> tuple[Frame, Frame]:
    """A picture of the leaves, and a mask of what they cover."""
    picture, mask = np.zeros((*shape, 3), np.uint8), np.zeros(shape, np.uint8)
    for x, y, radius in leaves.round().astype(int).tolist():
        green = np.array([58, 132, 66]) * rng.uniform(0.75, 1.2)
        cv2.circle(mask, (x, y), radius, 255, cv2.FILLED)
        cv2.circle(picture, (x, y), radius + 1, green.tolist(), cv2.FILLED)
        for angle in rng.uniform(0, 1) + np.linspace(0, 2 * math.pi, 11, endpoint=False):
            tip = (round(x + 0.85 * radius * math.cos(angle)), round(y + 0.85 * radius * math.sin(angle)))
            cv2.line(picture, (x, y), tip, (1.2 * green).tolist(), 1, cv2.LINE_AA)
        cv2.circle(picture, (x, y), radius, (0.65 * green).tolist(), 2, cv2.LINE_AA)
    return picture, mask


def _to_bytes(image: NDArray[np.floating]) -> Frame:
    return np.clip(image + 0.5, 0, 255).astype(np.uint8)
