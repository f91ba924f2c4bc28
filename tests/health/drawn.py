"""Drawn fish with a back, a belly and a tail that beats, and their exact tracks."""

from typing import NamedTuple

import cv2
import numpy as np

from fishtrack.tracks import Tracks

LENGTH = 44  # pixels
_ALONG = np.linspace(-0.5, 0.5, 15)  # from the tail to the head
_PROFILE = np.sqrt(1 - 3.9 * _ALONG**2) * (0.75 + 0.6 * _ALONG)
_WATER = cv2.GaussianBlur(np.random.default_rng(0).normal(200, 8, (240, 400)), (0, 0), 2)


class Fish(NamedTuple):
    """`way` is a unit vector to the head. From the side, `back` is 1 if that is up, -1 if down; else 0."""

    place: complex
    way: complex
    bend: float = 0.0
    back: int = 0
    width: float = 0.1
    shade: int = 60


def draw(shoal):
    image, rows = _WATER.astype(np.uint8), []
    for number, fish in enumerate(shoal, 1):
        up = -1j * (fish.back or 1) * (1 if fish.way.real >= 0 else -1) * fish.way
        spine = fish.place + LENGTH * (_ALONG * fish.way + fish.bend * (_ALONG - 0.5) ** 2 * up)
        upper, lower = (spine + side * LENGTH * fish.width * _PROFILE * up for side in (1, -1))
        parts = [([*upper, *lower[::-1]], fish.shade)]
        if fish.back:
            parts += [
                ([*spine, *lower[::-1]], fish.shade + 70),
                ([upper[6], upper[10], upper[6] + 5 * up], 50),
            ]
        for corners, shade in parts:
            points = np.round(16 * np.array(corners)).view(float).reshape(-1, 2).astype(np.int32)
            cv2.fillPoly(image, [points], shade, cv2.LINE_AA, 4)
        corners = np.concatenate([corners for corners, _ in parts]).view(float).reshape(-1, 2)
        rows.append([*corners.min(axis=0), *corners.max(axis=0) + 1, number, 0.9, 0, number - 1])
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), Tracks(np.array(rows))


def from_side(time, count=5):
    """Each swims to and fro in a lane of its own."""
    phases = [(0.3 + 0.03 * lane) * time + 2 * lane for lane in range(count)]
    return [
        Fish(
            200 + 150 * np.sin(phase) + (30 + 44 * lane) * 1j,
            np.sign(np.cos(phase)) + 0j,
            0.1 * np.sin(7 * time + lane),
            1,
            0.15,
        )
        for lane, phase in enumerate(phases)
    ]


def from_above(time, count=3):
    """Each swims in a circle of its own."""
    turns = [np.exp(1j * ((0.9 + 0.1 * fish) * time + fish)) for fish in range(count)]
    return [
        Fish(70 + 130 * fish + 70j + 36 * turn, 1j * turn, 0.25 * np.sin(7 * time + fish))
        for fish, turn in enumerate(turns)
    ]


def with_first(shoal, since, **changes):
    """The same shoal, but that its first fish is changed from that second on."""

    def changed(time):
        first, *others = shoal(time)
        return [first._replace(**changes) if time >= since else first, *others]

    return changed
