"""Find a fish's body in its box, with no model of the background.

The surroundings of the box give the local light. The moments of the contrast with it give the body's centre
and axis, and the thicker end is the head.
"""

import math

import numpy as np

from fishtrack.appearance.crowding import mark_crowded
from fishtrack.kernels.boxes import area
from fishtrack.kernels.jit import kernel, loop
from fishtrack.kernels.records import Floats, Image, Record, Records, Singles, record, signed, unsigned
from fishtrack.kernels.rows import usable_detections

GRID = 20  # samples each way in a box, so that the work for a fish is the same at any resolution

# `heading` is in radians clockwise from the right, and `skew` says how plainly that end is the head. `major`
# and `minor` are standard deviations in pixels, along the body and across it. `light` is the BGR round the
# box. A `clean` body is mostly in the frame, and no other fish's box lies on its own.
BODY = record(
    x=float, y=float, heading=float, skew=float, major=float, minor=float, light=(float, (3,)), clean=bool
)

_SUMS = GRID**2  # where the sums start, after the samples
_RIM = 8  # samples on each side of a box
_FAINTEST = 6.0  # grey levels of contrast under which a box shows nothing
_CROWDED = 0.05  # the share of a box that another may cover


@kernel
def find_bodies(frame: Image, rows: Floats) -> Records:
    """A BODY for each row of detections."""
    bodies, (boxes, _) = np.zeros(len(rows), BODY), usable_detections(rows)
    rim, levels, columns = (
        np.empty((3, 4 * _RIM), np.uint8),
        np.empty(_SUMS + 4 * GRID, np.float32),
        np.empty(GRID, np.uint64),
    )
    for box in boxes:
        _find_body(frame, box, rim, levels, columns, bodies[box.index])
    mark_crowded(boxes, _CROWDED, bodies)
    return bodies


@loop
def _find_body(
    frame: Image, box: Record, rim: Image, levels: Singles, columns: Records, body: Record
) -> None:
    height, width, _ = frame.shape
    x1, y1, x2, y2 = max(box.x1, 0.0), max(box.y1, 0.0), min(box.x2, width), min(box.y2, height)
    if min(x2 - x1, y2 - y1) < 2:
        return
    _read_light(frame, x1, y1, x2, y2, rim, body.light)
    across, down = (x2 - x1) / GRID, (y2 - y1) / GRID
    for j in range(GRID):
        columns[j] = min(int(x1 + (j + 0.5) * across), width - 1)
    blue, green, red = np.float32(body.light[0]), np.float32(body.light[1]), np.float32(body.light[2])
    for i in range(GRID):
        y = unsigned(min(int(y1 + (i + 0.5) * down), height - 1))
        if frame.shape[2] == 1:
            for j in range(GRID):
                levels[unsigned(i * GRID + j)] = abs(np.float32(frame[y, columns[j], 0]) - blue)
        else:
            for j in range(GRID):
                x = columns[j]
                change = max(abs(np.float32(frame[y, x, 0]) - blue), abs(np.float32(frame[y, x, 1]) - green))
                levels[unsigned(i * GRID + j)] = max(change, abs(np.float32(frame[y, x, 2]) - red))
    if _take_moments(levels, across, down, body):
        body.x, body.y = body.x + (x1 + x2) / 2, body.y + (y1 + y2) / 2
        body.clean = (x2 - x1) * (y2 - y1) >= 0.5 * area(box, 0.0)


@loop
def _read_light(frame: Image, x1: float, y1: float, x2: float, y2: float, rim: Image, light: Floats) -> None:
    """The median colour just outside the box. A mean would not do, since a wall or a fish may lie there."""
    height, width, channels = frame.shape
    margin = 1 + 0.05 * max(x2 - x1, y2 - y1)
    left, right = unsigned(max(x1 - margin, 0.0)), unsigned(min(x2 + margin, width - 1.0))
    top, bottom = unsigned(max(y1 - margin, 0.0)), unsigned(min(y2 + margin, height - 1.0))
    for channel in range(3):
        if channel >= channels:
            light[channel] = light[0]
            continue
        samples = rim[channel]
        for k in range(_RIM):
            x, y = unsigned(x1 + (k + 0.5) / _RIM * (x2 - x1)), unsigned(y1 + (k + 0.5) / _RIM * (y2 - y1))
            samples[4 * k], samples[4 * k + 1] = frame[top, x, channel], frame[bottom, x, channel]
            samples[4 * k + 2], samples[4 * k + 3] = frame[y, left, channel], frame[y, right, channel]
        median = 0
        for power in range(7, -1, -1):  # a bit at a time, which is much quicker than sorting
            trial, below = np.uint8(median | 1 << power), np.uint8(0)
            for k in range(4 * _RIM):
                below = np.uint8(below + (samples[k] < trial))
            median = signed(trial) if below <= 2 * _RIM else median
        total = count = 0  # the mean of the samples near the median has less rounding in it
        for k in range(4 * _RIM):
            is_near = abs(signed(samples[k]) - median) <= _FAINTEST
            total, count = total + is_near * signed(samples[k]), count + is_near
        light[channel] = total / count


@loop
def _sum_columns(levels: Singles, floor: np.float32, by_level: bool) -> None:
    """Of each sample above the floor, times the powers 0 to 3 of its row's place, or of itself."""
    for k in range(4 * GRID):
        levels[_SUMS + k] = 0
    for i in range(GRID):
        for j in range(GRID):
            weight = max(levels[unsigned(i * GRID + j)] - floor, np.float32(0))
            factor = weight if by_level else np.float32(i + 0.5 - GRID / 2)
            for power in range(4):
                levels[unsigned(_SUMS + power * GRID + j)] += weight
                weight *= factor


@loop
def _take_moments(levels: Singles, across: float, down: float, body: Record) -> bool:
    """Weigh each sample by its contrast above a floor. Positions are from the middle of the box.

    Sums are taken down the columns, into four spare rows of `levels`: the processor adds many at a time.
    """
    _sum_columns(levels, np.float32(0), True)
    total = squares = 0.0
    for j in range(GRID):
        total, squares = total + levels[_SUMS + j], squares + levels[_SUMS + GRID + j]
    if squares < _FAINTEST * total or total == 0:
        return False
    _sum_columns(levels, np.float32(0.35 * squares / total), False)
    mass = sx = sy = sxx = sxy = syy = sxxx = sxxy = sxyy = syyy = 0.0
    for j in range(GRID):
        x, m0, m1 = (j + 0.5 - GRID / 2) * across, levels[_SUMS + j], levels[_SUMS + GRID + j] * down
        m2, m3 = levels[_SUMS + 2 * GRID + j] * down**2, levels[_SUMS + 3 * GRID + j] * down**3
        mass, sy, syy, syyy = mass + m0, sy + m1, syy + m2, syyy + m3
        sx, sxy, sxyy = sx + m0 * x, sxy + m1 * x, sxyy + m2 * x
        sxx, sxxy, sxxx = sxx + m0 * x * x, sxxy + m1 * x * x, sxxx + m0 * x * x * x
    x, y = sx / mass, sy / mass
    xx, xy, yy = sxx / mass - x * x, sxy / mass - x * y, syy / mass - y * y
    xxx, yyy = sxxx / mass - 3 * x * xx - x**3, syyy / mass - 3 * y * yy - y**3
    xxy, xyy = sxxy / mass - 2 * x * xy - y * xx - x * x * y, sxyy / mass - 2 * y * xy - x * yy - x * y * y
    mean, spread = (xx + yy) / 2 + 1 / 12, math.sqrt((xx - yy) ** 2 / 4 + xy**2)
    angle = math.atan2(2 * xy, xx - yy) / 2
    cos, sin = math.cos(angle), math.sin(angle)
    body.x, body.y, body.major, body.minor = (
        x,
        y,
        math.sqrt(mean + spread),
        math.sqrt(max(mean - spread, 1 / 12)),
    )
    skew = (xxx * cos**3 + 3 * xxy * cos**2 * sin + 3 * xyy * cos * sin**2 + yyy * sin**3) / body.major**3
    body.heading, body.skew = angle + math.pi * (skew > 0), abs(skew)  # the skew is towards the thin tail
    return True
