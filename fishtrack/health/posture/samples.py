"""Measure each body in a frame, in ways that its size and its place in the picture do not change."""

import math

import numpy as np

from fishtrack.appearance.bodies import find_bodies
from fishtrack.common.inputs import as_image
from fishtrack.kernels.jit import Direct, loop
from fishtrack.kernels.records import Floats, Image, Record, Records, Singles, record, unsigned

# A descriptor has gradient histograms of the brightness, and of the contrast with the water.
DESCRIPTOR = _PLANES, _ROWS, _COLUMNS, _BINS = 2, 6, 4, 8
_HEIGHT, _WIDTH = 24, 32  # samples in the descriptor's crop
_LEVELLED = (4.4, 5.0)  # that crop's width and height, in standard deviations of the body
_SILHOUETTE = (10, 24)  # samples across the body and along it
_STRAIGHT = (4.8, 2.0)  # their span along it and across it, in standard deviations of its length
_GRID, _BOX_SPAN = 32, 1.1  # samples each way, and boxes, over which a body's width is measured
_OUTLIERS = 10  # of the 64 samples round a box, at each end of their range: a fin or another fish
_BORDER = 3  # pixels at the frame's edge that are left out: many videos have a black line there
_DARK = 16.0  # grey levels that are added before a logarithm, or noise in the dark would dominate
SLENDER = 1.8  # length over width, from which a body has an axis
_STEEP = math.sin(math.radians(55))

# `length` is the box's diagonal and `width` the body's mean thickness, in pixels. `colour` and `water` are
# the logs of BGR. A body that is `whole` is clear of the frame's edge, and `clean` of other fish too.
# A `steep` one is described as if the picture lay on its side. `silhouette` has unit length.
SAMPLE = record(
    **dict.fromkeys(("x", "y", "heading", "length", "width", "elongation"), float),
    **dict.fromkeys(("colour", "water"), (float, (3,))),
    **dict.fromkeys(("whole", "clean", "steep"), bool),
    silhouette=(np.float32, _SILHOUETTE),
    descriptor=(np.float32, DESCRIPTOR),
)


def sample_bodies(image: Image, boxes: Floats, *, from_above: bool, from_side: bool) -> Records:
    """A SAMPLE for each row of x1, y1, x2, y2, score. Its `length` is 0 if the box shows nothing.

    `width`, `colour` and `water` are measured only `from_above`, and `descriptor` only `from_side`.
    """
    frame = as_image(image)
    border = min(_BORDER, min(frame.shape[:2]) // 16)
    inner = frame[border : frame.shape[0] - border, border : frame.shape[1] - border]
    return _take_samples.call(inner, boxes - np.repeat([border, 0], [4, 1]), from_above, from_side)


@Direct
def _take_samples(frame: Image, boxes: Floats, from_above: bool, from_side: bool) -> Records:
    bodies, samples = find_bodies(frame, boxes), np.zeros(len(boxes), SAMPLE)
    crop, planes = np.empty((_GRID, _GRID, 3), np.float32), np.empty((_PLANES, _GRID, _GRID), np.float32)
    for row in range(len(boxes)):
        body, sample, box = bodies[row], samples[row], boxes[row]
        if body.major == 0:
            continue
        sample.x, sample.y, sample.heading = body.x, body.y, body.heading
        sample.length = math.hypot(box[2] - box[0], box[3] - box[1])
        sample.elongation = body.major / body.minor
        sample.whole = min(min(box[0], box[1]), min(frame.shape[1] - box[2], frame.shape[0] - box[3])) > 1
        sample.clean = body.clean and sample.whole
        sample.steep = sample.elongation >= SLENDER and abs(math.sin(body.heading)) > _STEEP
        _take_silhouette(frame, body, crop, sample.silhouette)
        if from_above:
            _measure_build(frame, box, body, crop, planes[0], sample)
        if from_side:
            _describe(frame, body, crop, planes, sample)
    return samples


def flipped(descriptors: Singles) -> Singles:
    """Those of the same crops upside down."""
    return descriptors[:, :, ::-1][..., -np.arange(_BINS)]


def mirrored(descriptors: Singles) -> Singles:
    """Those of the same fish, heading the other way."""
    return descriptors[:, :, :, ::-1][..., _BINS // 2 - np.arange(_BINS)]


@loop
def _cut(
    frame: Image, centre: tuple[float, float], across: tuple[float, float], down: tuple[float, float],
    crop: Singles,
) -> None:  # fmt: skip
    """Fill `crop` with the BGR of a parallelogram, whose sides are the vectors `across` and `down`."""
    (height, width, channels), (rows, columns, _) = frame.shape, crop.shape
    # Each sample is the mean of four pixels: neighbours in a small body, and spread over its cell in a large.
    reach_x = max((abs(across[0]) / columns + abs(down[0]) / rows) / 2, 1.0)
    reach_y = max((abs(across[1]) / columns + abs(down[1]) / rows) / 2, 1.0)
    for i in range(rows):
        v = (i + 0.5) / rows - 0.5
        for j in range(columns):
            u = (j + 0.5) / columns - 0.5
            x = min(max(centre[0] + u * across[0] + v * down[0] - reach_x / 2, 0.0), width - 1.0)
            y = min(max(centre[1] + u * across[1] + v * down[1] - reach_y / 2, 0.0), height - 1.0)
            left, right = unsigned(x), unsigned(min(x + reach_x, width - 1.0))
            top, bottom = unsigned(y), unsigned(min(y + reach_y, height - 1.0))
            to_right, to_bottom = (x - left if reach_x == 1 else 0.5), (y - top if reach_y == 1 else 0.5)
            for channel in range(3):
                k = unsigned(min(channel, channels - 1))
                upper = frame[top, left, k] * (1 - to_right) + frame[top, right, k] * to_right
                lower = frame[bottom, left, k] * (1 - to_right) + frame[bottom, right, k] * to_right
                crop[i, j, channel] = upper * (1 - to_bottom) + lower * to_bottom


@loop
def _contrast(crop: Singles, i: int, j: int, light: Floats) -> float:
    blue, green = abs(crop[i, j, 0] - light[0]), abs(crop[i, j, 1] - light[1])
    return max(max(blue, green), abs(crop[i, j, 2] - light[2]))


@loop
def _centrality(i: int, j: int, flatness: float) -> float:
    """A weight that falls with the distance from a box's centre, to 0 at its corners, where other fish are.

    `flatness` is the square of the box's width over its diagonal.
    """
    across, down = (2 * j + 1) / _GRID - 1, (2 * i + 1) / _GRID - 1
    return (1 - flatness * across**2 - (1 - flatness) * down**2) ** 3


@loop
def _surroundings(crop: Singles, channel: int) -> tuple[float, float]:
    """The range of a channel round the crop's edge. Beside a wall, both the wall and the bed are in it."""
    low = high = 0.0
    for power in range(7, -1, -1):  # a bit at a time, which is quicker than sorting
        step, below, above = float(1 << power), 0, 0
        for k in range(0, _GRID, 2):
            for level in crop[0, k], crop[-1, k], crop[k, 0], crop[k, -1]:
                below, above = below + (level[channel] < low + step), above + (level[channel] >= high + step)
        low, high = low + step * (below <= _OUTLIERS), high + step * (above > _OUTLIERS)
    return low, high


@loop
def _beyond(level: float, levels: tuple[float, float]) -> float:
    return max(max(levels[0] - level, level - levels[1]), 0.0)


@loop
def _tint(crop: Singles, light: Floats, flatness: float) -> tuple[float, float, float]:
    """The way from the water's BGR to the body's, scaled so that a product with it is 1 on the body."""
    blues, greens, reds = _surroundings(crop, 0), _surroundings(crop, 1), _surroundings(crop, 2)
    blue = green = red = 0.0
    mass = 1e-9
    for i in range(_GRID):
        for j in range(_GRID):
            contrast = max(_beyond(crop[i, j, 0], blues), _beyond(crop[i, j, 1], greens))
            weight = _centrality(i, j, flatness) * max(contrast, _beyond(crop[i, j, 2], reds)) ** 2
            blue, green = (
                blue + weight * (crop[i, j, 0] - light[0]),
                green + weight * (crop[i, j, 1] - light[1]),
            )
            red, mass = red + weight * (crop[i, j, 2] - light[2]), mass + weight
    scale = mass / max(blue**2 + green**2 + red**2, 1e-9)
    return blue * scale, green * scale, red * scale


@loop
def _measure_build(
    frame: Image, box: Floats, body: Record, crop: Singles, cover: Singles, sample: Record
) -> None:
    """The width is twice the area over the perimeter, which stays the same as the body bends."""
    width, height = _BOX_SPAN * (box[2] - box[0]), _BOX_SPAN * (box[3] - box[1])
    _cut(frame, ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2), (width, 0.0), (0.0, height), crop)
    flatness = width**2 / (width**2 + height**2)
    (blue, green, red), light = _tint(crop, body.light, flatness), body.light
    water = blue * light[0] + green * light[1] + red * light[2]
    area = perimeter = 1e-9
    for i in range(_GRID):
        for j in range(_GRID):
            contrast = blue * crop[i, j, 0] + green * crop[i, j, 1] + red * crop[i, j, 2] - water
            cover[i, j] = min(max((contrast - 0.35) / 0.3, 0.0), 1.0)  # the outline is at half contrast
            weight = _centrality(i, j, flatness) * cover[i, j]
            area += weight
            for channel in range(3):
                sample.colour[channel] += weight * crop[i, j, channel]
            if i and j:
                across = cover[i, j] + cover[i - 1, j] - cover[i, j - 1] - cover[i - 1, j - 1]
                down = cover[i, j] + cover[i, j - 1] - cover[i - 1, j] - cover[i - 1, j - 1]
                slope = math.sqrt((across / width) ** 2 + (down / height) ** 2) * _GRID / 2
                perimeter += _centrality(i, j, flatness) * slope
    sample.width = min(2 * area / perimeter, sample.length)
    sample.clean &= area >= 1
    for channel in range(3):
        sample.colour[channel] = math.log(sample.colour[channel] / area + _DARK)
        sample.water[channel] = math.log(light[channel] + _DARK)


@loop
def _take_silhouette(frame: Image, body: Record, crop: Singles, silhouette: Singles) -> None:
    """The contrast along the body's own axis, which only a change of posture alters."""
    (rows, columns), (along, across) = _SILHOUETTE, _STRAIGHT
    x, y = body.major * math.cos(body.heading), body.major * math.sin(body.heading)
    _cut(frame, (body.x, body.y), (along * x, along * y), (-across * y, across * x), crop[:rows, :columns])
    for i in range(rows):
        for j in range(columns):
            silhouette[i, j] = _contrast(crop, i, j, body.light)
    _standardise(silhouette.reshape(-1), 1.0)


@loop
def _describe(frame: Image, body: Record, crop: Singles, planes: Singles, sample: Record) -> None:
    """The crop is sheared until the body is level, so that up stays up, also for a fish seen head-on."""
    cos, sin = math.cos(body.heading), math.sin(body.heading)
    cos, sin = (sin, cos) if sample.steep else (cos, sin)
    spread = math.hypot(body.major * cos, body.minor * sin)
    rise = (body.major**2 - body.minor**2) * cos * sin / spread
    x, y, depth = _LEVELLED[0] * spread, _LEVELLED[0] * rise, _LEVELLED[1] * body.major * body.minor / spread
    across, down = ((y, x), (depth, 0.0)) if sample.steep else ((x, y), (0.0, depth))
    _cut(frame, (body.x, body.y), across, down, crop[:_HEIGHT, :_WIDTH])
    for i in range(_HEIGHT):
        for j in range(_WIDTH):
            planes[0, i, j] = (crop[i, j, 0] + crop[i, j, 1] + crop[i, j, 2]) / 3
            planes[1, i, j] = _contrast(crop, i, j, body.light)
    for plane in range(_PLANES):
        _count_gradients(planes[plane], sample.descriptor[plane])
        _standardise(sample.descriptor[plane].reshape(-1), 1 / math.sqrt(_PLANES))


@loop
def _count_gradients(plane: Singles, histograms: Singles) -> None:
    """Each gradient is shared by four cells, and split into its parts along an axis and a diagonal."""
    for i in range(1, _HEIGHT - 1):
        y = min(max((i + 0.5) * _ROWS / _HEIGHT - 0.5, 0.0), _ROWS - 1.001)
        for j in range(1, _WIDTH - 1):
            x = min(max((j + 0.5) * _COLUMNS / _WIDTH - 0.5, 0.0), _COLUMNS - 1.001)
            right, down = plane[i, j + 1] - plane[i, j - 1], plane[i + 1, j] - plane[i - 1, j]
            axis = (0 if right > 0 else 4) if abs(right) > abs(down) else (2 if down > 0 else 6)
            diagonal = (1 if right > 0 else 3) if down > 0 else (7 if right > 0 else 5)
            straight, slanted = abs(abs(right) - abs(down)), math.sqrt(2) * min(abs(right), abs(down))
            for row in range(int(y), int(y) + 2):
                for column in range(int(x), int(x) + 2):
                    share = (1 - abs(y - row)) * (1 - abs(x - column))
                    histograms[unsigned(row), unsigned(column), unsigned(axis)] += share * straight
                    histograms[unsigned(row), unsigned(column), unsigned(diagonal)] += share * slanted
    counts = histograms.reshape(-1)
    for k in range(len(counts)):
        counts[k] = math.sqrt(counts[k])


@loop
def _standardise(values: Singles, norm: float) -> None:
    """To a mean of 0 and this length, unless they are all the same."""
    total = squares = 0.0
    for value in values:
        total, squares = total + value, squares + float(value) ** 2
    mean = total / len(values)
    scale = norm / math.sqrt(max(squares - mean * total, 1.0))
    for k in range(len(values)):
        values[k] = (values[k] - mean) * scale
