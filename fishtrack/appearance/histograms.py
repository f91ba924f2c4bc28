"""The guppy paper's descriptor: the BGR histogram of a fish's body. Galleries of version 1 hold these."""

import math

import numpy as np

from fishtrack.appearance.crowding import mark_crowded
from fishtrack.kernels.boxes import size
from fishtrack.kernels.image import BODY, SCRATCH, SIDE, WIDE, find_body, sample
from fishtrack.kernels.jit import Direct, loop
from fishtrack.kernels.records import Floats, Image, Integers, Record, Records, record, unsigned
from fishtrack.kernels.rows import usable_detections

BINS = 16  # for each channel
LENGTH = 3 * BINS

# `roots` are the square roots of the histogram's shares, so that comparing two is a dot product.
# A clean descriptor is of one whole fish with no other box on it.
HISTOGRAM = record(roots=(np.float32, (LENGTH,)), visible=bool, clean=bool)

MARGIN = 0.12  # of the box, on each side, so that the thumbnail's rim is background
CROWDED = 0.1  # the share of a box that another may cover
SMALLEST = 3.0  # pixels
LIGHT_TOLERANCE = 0.04  # a smaller change is noise, or fish moving about
DARKEST = 16  # a channel darker than this says nothing about the light
_GRID = 16  # pixels each way, at which the light is read


@Direct
def take_histograms(frame: Image, rows: Floats, usual_light: Floats, light: Floats, soft: bool) -> Records:
    """Return a descriptor for each row of detections.

    Each channel is first multiplied by its gain in `light`, which is updated to bring the frame's median
    colour back to `usual_light`. If `soft`, a pixel is shared between its two nearest bins.
    """
    descriptors = np.zeros(len(rows), HISTOGRAM)
    boxes, _ = usable_detections(rows)
    patch, mask = np.empty((SIDE, SIDE, 3), np.uint8), np.empty(WIDE * WIDE, np.int64)
    scratch, levels = np.empty(SCRATCH, np.int64), np.empty((3, 256), np.int64)
    _follow_light(frame, usual_light, light, levels)
    for box in boxes:
        _describe_one(frame, box, levels, soft, descriptors[box.index], patch, mask, scratch)
    mark_crowded(boxes, CROWDED, descriptors)
    return descriptors


@loop
def _follow_light(frame: Image, usual: Floats, gains: Floats, levels: Integers) -> None:
    """Update the gains, and set levels[channel, value] to the value times its channel's."""
    height, width, channels = frame.shape
    for channel in range(3):
        counts = levels[channel]
        for value in range(256):
            counts[value] = 0
        for i in range(_GRID):
            for j in range(_GRID):
                counts[frame[i * height // _GRID, j * width // _GRID, channel % channels]] += 1
        median, below = 0, counts[0]
        while below <= _GRID**2 // 2:
            median += 1
            below += counts[median]
        if median >= DARKEST:
            usual[channel] = usual[channel] or median
            if abs(usual[channel] / median / gains[channel] - 1) > LIGHT_TOLERANCE:
                gains[channel] = usual[channel] / median
        for value in range(256):
            levels[channel, value] = min(int(value * gains[channel] + 0.5), 255)


@loop
def _describe_one(
    frame: Image,
    box: Record,
    levels: Integers,
    soft: bool,
    descriptor: Record,
    patch: Image,
    mask: Integers,
    scratch: Integers,
) -> None:
    width, height = size(box)
    inside_width = min(box.x2, frame.shape[1]) - max(box.x1, 0.0)
    inside_height = min(box.y2, frame.shape[0]) - max(box.y1, 0.0)
    descriptor.visible = min(inside_width, inside_height) >= SMALLEST
    descriptor.clean = descriptor.visible and inside_width * inside_height >= 0.5 * width * height
    if descriptor.visible:
        x, y = MARGIN * width, MARGIN * height
        sample(frame, box.x1 - x, box.y1 - y, box.x2 + x, box.y2 + y, patch)
        find_body(patch, mask, scratch)
        histogram(patch, mask, levels, soft, descriptor.roots, scratch)


@loop
def histogram(
    patch: Image, mask: Integers, levels: Integers, soft: bool, roots: Floats, counts: Integers
) -> None:
    width = 256 // BINS
    for k in range(LENGTH + 1):
        counts[k] = 0
    pixels = 0
    for i in range(SIDE):
        for j in range(SIDE):
            if mask[unsigned((i + 1) * WIDE + j + 1)] != BODY:
                continue
            pixels += 1
            for channel in range(3):
                level = levels[channel, patch[i, j, channel]]
                level = min(max(level - width // 2, 0), 256 - width) if soft else level & -width
                k, spill = channel * BINS + (level >> 4), level & (width - 1)
                counts[unsigned(k)] += width - spill
                counts[unsigned(k + 1)] += spill
    for k in range(LENGTH):
        roots[k] = math.sqrt(counts[k] / (3 * width * pixels))


@loop
def distance(one: Floats, other: Floats) -> float:
    """The Bhattacharyya distance of OpenCV's `compareHist`: 0 for equal histograms, 1 for disjoint ones."""
    blue = green = red = 0.0  # three sums, which the processor can run side by side
    for k in range(BINS):
        blue += (one[k] - other[k]) ** 2
        green += (one[k + BINS] - other[k + BINS]) ** 2
        red += (one[k + 2 * BINS] - other[k + 2 * BINS]) ** 2
    return math.sqrt((blue + green + red) / 2)
