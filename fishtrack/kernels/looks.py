"""A fish's look, the BGR histogram of its body, and the portrait that a gallery keeps of each fish."""

import math

import numpy as np

from fishtrack.kernels.boxes import area, intersection, size
from fishtrack.kernels.jit import image_entry, loop
from fishtrack.kernels.neighbours import touching_pairs
from fishtrack.kernels.pixels import BODY, SCRATCH, SIDE, WIDE, find_body, sample
from fishtrack.kernels.records import Floats, Image, Integers, Record, Records, record
from fishtrack.kernels.rows import read_detections

BINS = 16  # for each channel
LENGTH = 3 * BINS
MAX_VIEWS = 8

# `roots` are the square roots of the histogram's shares, so that comparing two is a dot product.
# A clean look is of one whole fish with no other box on it.
LOOK = record(roots=(np.float32, (LENGTH,)), visible=bool, clean=bool)

PORTRAIT = record(
    id=int,
    last_seen=float,
    views=(np.float32, (MAX_VIEWS, LENGTH)),
    stored=int,  # how many views it has had; the latest are kept
    complete=bool,
    stored_at=float,
    usual=float,  # the fish's mean distance from its own views
    deviation=float,
    limit=float,  # a look further than this is not like the fish
    judged=int,
    misses=int,  # looks in a row that were past the limit
    recent=(np.float32, (LENGTH,)),  # the mean of the last few
    born=int,  # these four are frame numbers
    verified=int,
    doubted=int,
    last_frame=int,
)

MARGIN = 0.12  # of the box, on each side, so that the thumbnail's rim is background
CROWDED = 0.1  # the share of a box that another may cover
SMALLEST = 3.0  # pixels
DISTINCT = 0.25  # portraits closer than this are never told apart
_MOST_DOUBT = 8.0


@image_entry
def describe(frame: Image, rows: Floats, light: Floats, soft: bool) -> Records:
    """Return a look for each row of detections.

    Each channel is multiplied by `light` first. If `soft`, a pixel is shared between its two nearest bins.
    """
    looks = np.zeros(len(rows), LOOK)
    boxes, _ = read_detections(rows)
    patch, mask = np.empty((SIDE, SIDE, 3), np.uint8), np.empty(WIDE * WIDE, np.int64)
    scratch, levels = np.empty(SCRATCH, np.int64), np.empty((3, 256), np.int64)
    for channel in range(3):
        for value in range(256):
            levels[channel, value] = min(int(value * light[channel] + 0.5), 255)
    for box in boxes:
        _describe_one(frame, box, levels, soft, looks[box.index], patch, mask, scratch)
    pairs, complete = touching_pairs(boxes, boxes)
    for pair in pairs:
        box, other = boxes[pair.row], boxes[pair.column]
        is_rival = pair.row != pair.column and other.score >= 0.4 * box.score
        if not complete or (is_rival and intersection(box, other, 0.0) > CROWDED * area(box, 0.0)):
            looks[box.index].clean = False
    return looks


@loop
def _describe_one(
    frame: Image,
    box: Record,
    levels: Integers,
    soft: bool,
    look: Record,
    patch: Image,
    mask: Integers,
    scratch: Integers,
) -> None:
    width, height = size(box)
    inside_width = min(box.x2, frame.shape[1]) - max(box.x1, 0.0)
    inside_height = min(box.y2, frame.shape[0]) - max(box.y1, 0.0)
    look.visible = min(inside_width, inside_height) >= SMALLEST
    look.clean = look.visible and inside_width * inside_height >= 0.5 * width * height
    if look.visible:
        x, y = MARGIN * width, MARGIN * height
        sample(frame, box.x1 - x, box.y1 - y, box.x2 + x, box.y2 + y, patch)
        find_body(patch, mask, scratch)
        histogram(patch, mask, levels, soft, look.roots, scratch)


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
            if mask[np.uint64((i + 1) * WIDE + j + 1)] != BODY:
                continue
            pixels += 1
            for channel in range(3):
                level = levels[channel, patch[i, j, channel]]
                level = min(max(level - width // 2, 0), 256 - width) if soft else level & -width
                k, spill = channel * BINS + (level >> 4), level & (width - 1)
                counts[np.uint64(k)] += width - spill
                counts[np.uint64(k + 1)] += spill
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


@loop
def distance_to(portrait: Record, roots: Floats) -> float:
    """The mean distance to a portrait's views."""
    views, total = min(portrait.stored, MAX_VIEWS), 0.0
    for k in range(views):
        total += distance(portrait.views[k], roots)
    return total / views


@loop
def are_distinct(one: Record, other: Record) -> bool:
    """Whether two fish differ by more than each differs from itself."""
    views, total = min(other.stored, MAX_VIEWS), 0.0
    for k in range(views):
        total += distance_to(one, other.views[k])
    return total / views > max(DISTINCT, one.limit, other.limit)


@loop
def find_portrait(portraits: Records, track_id: int) -> int:
    """The place of a complete portrait among some that are sorted by id, or -1."""
    low, high = 0, len(portraits)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if portraits[middle].id < track_id else (low, middle)
    return low if low < len(portraits) and portraits[low].id == track_id and portraits[low].complete else -1


@loop
def doubt(portrait: Record, own: float, rival: Record, rivals: float) -> float:
    """The log odds against a fish, when a look is at distance `own` from it and nearer to a rival."""
    if own <= portrait.limit or rivals > rival.limit or not are_distinct(portrait, rival):
        return 0.0
    return min((own - rivals) / (portrait.deviation + rival.deviation + 0.02), _MOST_DOUBT)
