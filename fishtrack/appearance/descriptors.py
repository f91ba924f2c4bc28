"""Describe a body in a way that its place, its heading, its scale and the light do not change.

A crop is taken along the body's axis, head first, as contrast with the local light. Each slice across the
crop is sorted, so that the descriptor hardly changes as the fish bends. Its colours and its size are added.
"""

import math

import numpy as np

from fishtrack.kernels.jit import loop
from fishtrack.kernels.records import Image, Record, Singles, signed, unsigned

SLICES, ACROSS = 20, 12  # the crop's samples along the body, and across it
_KEPT = 8  # of each slice's samples, those of most contrast. The rest are water
_SPAN, _WIDTH = 5.2, 1.3  # the crop's size, in standard deviations of the body's length
_PARTS = 3  # of the body, each with its own brightness and two colours
LENGTH = SLICES * _KEPT + 3 * _PARTS + 2  # the last two are the logs of the body's length and width

_DARK = 24.0  # grey levels; the least that contrast is divided by, or noise in the dark would dominate
_FLOOR = 4.0  # grey levels that are added before a logarithm, for the same reason
_SIZE_WEIGHT = 3.0  # sizes vary far less than contrasts do, and shrinkage would drown them
_LIGHT_GRID = 12  # samples each way for the frame's colour cast


@loop
def colour_cast(frame: Image) -> tuple[float, float]:
    """The logs of the frame's mean blue and red, over its mean green."""
    height, width, channels = frame.shape
    if channels == 1:
        return 0.0, 0.0
    blue = green = red = _FLOOR * _LIGHT_GRID**2
    for i in range(_LIGHT_GRID):
        for j in range(_LIGHT_GRID):
            y, x = (2 * i + 1) * height // (2 * _LIGHT_GRID), (2 * j + 1) * width // (2 * _LIGHT_GRID)
            blue, green, red = (
                blue + float(frame[y, x, 0]),
                green + float(frame[y, x, 1]),
                red + float(frame[y, x, 2]),
            )
    return math.log(blue / green), math.log(red / green)


@loop
def describe(
    frame: Image, body: Record, cast: tuple[float, float], crop: Singles, descriptor: Singles
) -> None:
    """`crop` is (ACROSS, SLICES) scratch space."""
    _take_crop(frame, body, crop)
    for rank in range(_KEPT):  # a selection sort of all slices at once
        for i in range(rank + 1, ACROSS):
            for j in range(SLICES):
                crop[rank, j], crop[i, j] = max(crop[rank, j], crop[i, j]), min(crop[rank, j], crop[i, j])
        for j in range(SLICES):
            descriptor[rank * SLICES + j] = crop[rank, j]
    for part in range(_PARTS):
        blue, green, red = _colour_of(frame, body, part)
        k = SLICES * _KEPT + 3 * part
        descriptor[k] = math.log(green / (body.light[1] + _FLOOR)) / 4  # a thin fish makes this one noisy
        descriptor[k + 1], descriptor[k + 2] = (
            math.log(blue / green) - cast[0],
            math.log(red / green) - cast[1],
        )
    descriptor[LENGTH - 2] = _SIZE_WEIGHT * math.log(body.major)
    descriptor[LENGTH - 1] = _SIZE_WEIGHT * math.log(body.minor)


@loop
def _take_crop(frame: Image, body: Record, crop: Singles) -> None:
    """Of the green channel, interpolated in fixed point with 8 bits for a fraction."""
    height, width, channels = frame.shape
    channel, cos, sin = unsigned(min(channels - 1, 1)), math.cos(body.heading), math.sin(body.heading)
    along, across = _SPAN * body.major / SLICES, _WIDTH * body.major / ACROSS
    step_x, step_y = int(65536 * along * cos), int(65536 * along * sin)
    last_x, last_y = 65536 * (width - 1) - 1, 65536 * (height - 1) - 1
    light, scale = np.float32(65536 * body.light[1]), np.float32(1 / (65536 * max(body.light[1], _DARK)))
    for i in range(ACROSS):
        u, v = (0.5 - 0.55 * SLICES) * along, (i + 0.5 - ACROSS / 2) * across  # the tail reaches further
        x, y = (
            int(65536 * (body.x - 0.5 + u * cos - v * sin)),
            int(65536 * (body.y - 0.5 + u * sin + v * cos)),
        )
        for j in range(SLICES):
            inside_x, inside_y = min(max(x + j * step_x, 0), last_x), min(max(y + j * step_y, 0), last_y)
            left, top = unsigned(inside_x >> 16), unsigned(inside_y >> 16)
            right, bottom = left + unsigned(1), top + unsigned(1)
            to_right, to_bottom = inside_x >> 8 & 255, inside_y >> 8 & 255
            upper = (
                signed(frame[top, left, channel]) * (256 - to_right)
                + signed(frame[top, right, channel]) * to_right
            )
            lower = (
                signed(frame[bottom, left, channel]) * (256 - to_right)
                + signed(frame[bottom, right, channel]) * to_right
            )
            crop[i, j] = abs(np.float32(upper * (256 - to_bottom) + lower * to_bottom) - light) * scale


@loop
def _colour_of(frame: Image, body: Record, part: int) -> tuple[float, float, float]:
    """The mean BGR along one part of the body's axis."""
    height, width, channels = frame.shape
    middle, last = (1, 2) if channels > 1 else (0, 0)
    cos, sin, samples = math.cos(body.heading), math.sin(body.heading), 8
    blue = green = red = 0.0
    for k in range(samples):
        u = (part + (k + 0.5) / samples - _PARTS / 2) * 0.8 * body.major
        v = (k % 3 - 1) * 0.6 * body.minor
        x = unsigned(min(max(body.x + u * cos - v * sin, 0.0), width - 1.0))
        y = unsigned(min(max(body.y + u * sin + v * cos, 0.0), height - 1.0))
        blue, green, red = (
            blue + float(frame[y, x, 0]),
            green + float(frame[y, x, middle]),
            red + float(frame[y, x, last]),
        )
    return blue / samples + _FLOOR, green / samples + _FLOOR, red / samples + _FLOOR
