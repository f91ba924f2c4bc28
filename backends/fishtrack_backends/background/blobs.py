"""Find the connected patches that differ from the background, as runs of pixels along rows."""

import math
from typing import NamedTuple

import numpy as np

from fishtrack.kernels.jit import entry, kernel, loop
from fishtrack.kernels.records import Floats, Image, Record, Records, record, signed, unsigned
from fishtrack_backends.background.parts import Build, host_of

END = -1
# Pixels [start, stop) of row y. `root` is the blob's first run, and `next` leads through the others.
RUN = record(y=np.int32, start=np.int32, stop=np.int32, root=np.int32, next=np.int32)
# The box, the centroid, and the long axis with the standard deviations along and across it.
# In grey levels, `level` is the background under it, `change` how far its pixels are from that, `contrast`
# how far they exceed the margin (as if in full light), and `ripple` how much the water round it has changed.
# `outline` is the share of the blob's edge that shows in the frame and not in the background: near 1 for a
# fish, a half for a shadow or a swaying leaf, and 0 where the background is out of date.
# It `is_cut_off` if it touches the edge of the frame. It has `runs` runs, from `first`.
# The caller fills in `score`, and `form`, which is the score apart from contrast.
BLOB = record(
    **dict.fromkeys(("x1", "y1", "x2", "y2", "x", "y", "angle", "major", "minor", "skew", "area"), float),
    **dict.fromkeys(("level", "change", "contrast", "ripple", "outline", "runs", "form", "score"), float),
    first=int,
    is_cut_off=bool,
)

_ADAPT_EVERY = 32  # frames between two updates of a row
_SUDDEN = 32  # grey levels; a larger change is followed 2 levels at a time, so a hand leaves little trace
_EDGE = 2  # pixels to either side of an edge at which its strength is measured
_RING = np.exp(2j * np.pi * np.arange(24) / 24)  # places round a blob at which the water is looked at


class Background(NamedTuple):
    """The empty tank, and by how many grey levels a pixel must differ from it to count.

    `shade` gives, for each grey level of the tank, the share of its usual contrast that a fish has there.
    """

    image: Image
    margin: Image
    darker: bool
    lighter: bool
    shade: Floats


def run_buffer(shape: tuple[int, ...]) -> Records:
    """Room for the runs of a frame. One that has more shows something other than fish."""
    return np.empty(shape[0] * shape[1] // 16 + shape[1], RUN)


@entry
def find_blobs(
    frame: Image, background: Background, least_area: float, whole: Build, runs: Records, strict: bool
) -> tuple[Records, float]:
    """Return the blobs of at least `least_area` pixels, and the share of the frame that differs.

    Patches that together are no more than one `whole` fish make one blob.
    If `strict`, margins are 1.6 times as wide.
    """
    count, differing = _find_runs(frame, background, strict, runs)
    areas = np.zeros(count, np.int32)
    _link(runs[:count], areas)
    blobs = np.empty(1 + int(differing / least_area), BLOB)
    found = 0
    for first in range(count):
        if areas[first] >= least_area:
            _measure(blobs[found], first, runs, frame, background)
            found += 1
    for index in range(found - 1, -1, -1):
        host = host_of(blobs[:found], index, whole)
        if host >= 0:
            _chain(runs, blobs[host].first, blobs[index].first)
            _measure(blobs[host], blobs[host].first, runs, frame, background)
            found -= 1
            for later in range(index, found):
                blobs[later] = blobs[later + 1]
    return blobs[:found], differing / frame.size


@kernel
def _find_runs(frame: Image, background: Background, strict: bool, runs: Records) -> tuple[int, int]:
    """Fill `runs` in reading order. Returns how many there are, and how many pixels they hold."""
    width = frame.shape[1]
    words = np.zeros(width // 8 + 1, np.uint64)  # always ends with a byte that stays 0
    differs = words.view(np.uint8)
    darker, lighter = np.uint8(255 * background.darker), np.uint8(255 * background.lighter)
    discount = np.uint8(255 * strict)
    count = pixels = 0
    for y in range(len(frame)):
        row, empty, margin = frame[y], background.image[y], background.margin[y]
        anything = np.uint8(0)
        for x in range(width):  # all in bytes, so that the processor takes 32 pixels at a time
            low = min(row[x], empty[x])
            change = np.uint8(np.uint8(empty[x] - low) & darker | np.uint8(row[x] - low) & lighter)
            differs[x] = np.uint8(change - (np.uint8((change >> 1) - (change >> 3)) & discount)) > margin[x]
            anything = np.uint8(anything | differs[x])
        if count + width > len(runs):
            return 0, frame.size
        x = 0 if anything else width
        while x < width:
            if not words[x >> 3]:
                x = (x | 7) + 1
                continue
            start = x
            while differs[x]:
                x += 1
            if x > start:
                run = runs[count]
                run.y, run.start, run.stop, run.root, run.next = y, start, x, count, END
                count += 1
                pixels += x - start
            x += 1
    return count, pixels


@loop
def _link(runs: Records, areas: Records) -> None:
    """Chain the runs that touch, even at a corner, and put each chain's area at its first run."""
    above = 0
    for index in range(len(runs)):
        run = runs[index]
        while runs[above].y < run.y - 1 or (runs[above].y < run.y and runs[above].stop < run.start):
            above += 1
        other = above
        while runs[other].y < run.y and runs[other].start <= run.stop:
            one, two = _root(runs, index), _root(runs, other)
            runs[max(one, two)].root = min(one, two)
            other += 1
    for index in range(len(runs)):
        run, root = runs[index], _root(runs, index)
        areas[root] += run.stop - run.start
        if root != index:
            run.next, runs[root].next = runs[root].next, index


@loop
def _root(runs: Records, index: int) -> int:
    while runs[index].root != index:
        runs[index].root = runs[runs[index].root].root
        index = int(runs[index].root)
    return index


@loop
def _chain(runs: Records, first: int, other: int) -> None:
    last = first
    while runs[last].next != END:
        last = int(runs[last].next)
    runs[last].next = other


@loop
def _measure(blob: Record, first: int, runs: Records, frame: Image, background: Background) -> None:
    empty, margin, width = background.image, background.margin, frame.shape[1]
    left, top, right, bottom = width, len(frame), 0, 0
    area = sum_x = sum_y = sum_xx = sum_xy = sum_yy = 0.0
    edge_now = edge_before = blob.runs = 0.0
    level = change = needed = 0
    index = first
    while index != END:
        run = runs[index]
        y, start, stop, index = int(run.y), int(run.start), int(run.stop), int(run.next)
        left, top, right, bottom = min(left, start), min(top, y), max(right, stop), max(bottom, y + 1)
        pixels, middle_x, middle_y = stop - start, (start + stop) / 2, y + 0.5
        blob.runs += 1
        area += pixels
        sum_x += pixels * middle_x
        sum_y += pixels * middle_y
        sum_xx += pixels * (middle_x**2 + pixels**2 / 12)
        sum_xy += pixels * middle_x * middle_y
        sum_yy += pixels * (middle_y**2 + 1 / 12)
        for x in range(unsigned(start), unsigned(stop)):
            level += signed(empty[y, x])
            change += abs(signed(frame[y, x]) - signed(empty[y, x]))
            needed += signed(margin[y, x])
        # Beside a thin run, look only just outside, or a wall that the fish swims along would count.
        depth, reach = min(_EDGE, pixels // 2), min(_EDGE, (pixels + 3) // 4)
        for inside, outside in (
            (start + depth, max(start - reach, 0)),
            (stop - 1 - depth, min(stop - 1 + reach, width - 1)),
        ):
            edge_now += abs(float(frame[y, inside]) - float(frame[y, outside]))
            edge_before += abs(float(empty[y, inside]) - float(empty[y, outside]))
    blob.first, blob.area, blob.level, blob.change = first, area, level / area, change / area
    blob.contrast = (change - needed) / area / background.shade[int(blob.level)]
    blob.x1, blob.y1, blob.x2, blob.y2 = left, top, right, bottom
    blob.is_cut_off = min(left, top) == 0 or right == width or bottom == len(frame)
    blob.x, blob.y = sum_x / area, sum_y / area
    xx, xy, yy = sum_xx / area - blob.x**2, sum_xy / area - blob.x * blob.y, sum_yy / area - blob.y**2
    mean, spread = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    blob.angle = math.atan2(2 * xy, xx - yy) / 2
    blob.major, blob.minor = math.sqrt(mean + spread), math.sqrt(mean - spread)
    blob.outline = edge_now / (edge_now + edge_before + 1)
    blob.skew = _skew(blob, runs)
    blob.ripple = _ripple(blob, frame, background)


@loop
def _ripple(blob: Record, frame: Image, background: Background) -> float:
    """The mean change on a ring round the blob. Other fish are left out, as far as they pass the margin."""
    cos, sin = math.cos(blob.angle), math.sin(blob.angle)
    total, places = 0.0, 0
    for place in _RING:
        along = (2.5 * blob.major + 3 * blob.minor + _EDGE) * place.real
        across = (5 * blob.minor + _EDGE) * place.imag
        x, y = int(blob.x + along * cos - across * sin), int(blob.y + along * sin + across * cos)
        if 0 <= y < len(frame) and 0 <= x < frame.shape[1]:
            change = float(frame[y, x]) - float(background.image[y, x])
            is_fishlike = background.darker if change < 0 else background.lighter
            if not is_fishlike or abs(change) <= background.margin[y, x]:
                total += abs(change)
                places += 1
    return total / max(places, 1)


@loop
def _skew(blob: Record, runs: Records) -> float:
    """The skewness of the pixels along the long axis. It is positive if `angle` points to the thin end."""
    cos, sin = math.cos(blob.angle) / blob.major, math.sin(blob.angle) / blob.major
    total, index = 0.0, blob.first
    while index != END:
        run = runs[index]
        pixels, index = run.stop - run.start, run.next
        middle = ((run.start + run.stop) / 2 - blob.x) * cos + (run.y + 0.5 - blob.y) * sin
        total += pixels * middle * (middle**2 + (pixels * cos) ** 2 / 4)
    return total / blob.area


@entry
def adapt(empty: Image, first: Image, frame: Image, frame_number: int, spared: Floats) -> None:
    """Move some rows of the background towards the frame, except round the `spared` boxes.

    A pixel goes straight back to its `first` value if that is nearer, as when a hand has left.
    """
    phase = frame_number % _ADAPT_EVERY
    rows = (len(frame) - phase + _ADAPT_EVERY - 1) // _ADAPT_EVERY
    is_spared = np.zeros((rows, frame.shape[1]), np.uint8)
    for box in spared:
        pad = 2 + 0.15 * max(box[2] - box[0], box[3] - box[1])  # fins and tails are too faint for the box
        top, bottom = (box[1] - pad - phase) / _ADAPT_EVERY, (box[3] + pad - phase) / _ADAPT_EVERY
        for row in range(max(0, math.ceil(top)), min(rows, math.floor(bottom) + 1)):
            for x in range(max(0, int(box[0] - pad)), min(frame.shape[1], int(box[2] + pad))):
                is_spared[row, x] = 1
    for row in range(rows):
        y = phase + row * _ADAPT_EVERY
        old, original, new, keep = empty[y], first[y], frame[y], is_spared[row]
        for x in range(len(old)):
            gap = np.int16(np.int16(new[x]) - np.int16(old[x]))
            step = np.int16((gap + (3 if gap > 0 else 0)) >> 2)  # a quarter, rounded away from 0
            moved = np.uint8(old[x] + (step if abs(gap) < _SUDDEN else 2 if gap > 0 else -2))
            is_back = abs(np.int16(np.int16(new[x]) - np.int16(original[x]))) < np.int16(abs(gap) >> 1)
            old[x] = old[x] if keep[x] else original[x] if is_back else moved
