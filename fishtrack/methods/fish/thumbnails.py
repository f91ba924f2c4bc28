"""Short-term appearance: a 4x4 thumbnail of each box, weighed by how well it tells these fish apart.

It shows pose and surroundings as much as the fish, so it holds for about a second, but it needs no clear
view. The scene model measures the log distance between thumbnails of one fish, and of two.
"""

import math

import numpy as np

from fishtrack.kernels.jit import Direct, loop
from fishtrack.kernels.records import Floats, Image, Record, Records, record, signed, unsigned

CELLS, _SAMPLES = 4, 3  # cells each way, and pixels that are read each way in a cell
_GREYS = CELLS**2
LENGTH = _GREYS + 8  # then two colours for each quarter: a recording keeps all, so they must be small
THUMBNAIL = record(levels=(np.uint8, (LENGTH,)), known=bool)
NO_THUMBNAILS = np.empty(0, THUMBNAIL)

_MOST_GAIN = 3.0  # log odds; a cap, so that a change of light cannot break a track
_STATISTICS_KEPT = 2000  # distances over which their mean and variance are taken
_COLOUR = 16  # weight of the colour levels, which are few and vary much less than the brightness

# Running moments of the log distance between thumbnails of the `same` fish, and of `other` fish.
STATISTICS = record(samples=float, same=float, other=float, variance=float)


@Direct
def take_thumbnails(frame: Image, rows: Floats) -> Records:
    """A THUMBNAIL for each row of detections. One that lies outside the frame is not `known`."""
    thumbnails = np.empty(len(rows), THUMBNAIL)
    height, width = frame.shape[:2]
    for i, thumbnail in enumerate(thumbnails):
        x1, y1, x2, y2 = rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3]
        thumbnail.known = x1 < x2 and y1 < y2 and x1 < width and y1 < height and x2 > 0 and y2 > 0
        if thumbnail.known:
            _shrink(frame, max(x1, 0.0), max(y1, 0.0), min(x2, width), min(y2, height), thumbnail.levels)
    return thumbnails


@loop
def _shrink(frame: Image, x1: float, y1: float, x2: float, y2: float, levels: Image) -> None:
    side, pixels = CELLS * _SAMPLES, _SAMPLES**2
    across, down = (x2 - x1) / side, (y2 - y1) / side
    last_x, last_y = frame.shape[1] - 1, frame.shape[0] - 1
    middle, last = (1, 2) if frame.shape[2] > 1 else (0, 0)
    for quarter in range(4):
        redness = yellowness = 4 * 255 * pixels
        for part in range(4):
            row, column = quarter // 2 * 2 + part // 2, quarter % 2 * 2 + part % 2
            blue = green = red = 0
            for i in range(_SAMPLES):
                y = unsigned(min(int(y1 + (row * _SAMPLES + i + 0.5) * down), last_y))
                for j in range(_SAMPLES):
                    x = unsigned(min(int(x1 + (column * _SAMPLES + j + 0.5) * across), last_x))
                    blue, green = blue + signed(frame[y, x, 0]), green + signed(frame[y, x, middle])
                    red += signed(frame[y, x, last])
            levels[row * CELLS + column] = (blue + green + red) // (3 * pixels)
            redness, yellowness = redness + red - green, yellowness + green - blue
        levels[_GREYS + 2 * quarter] = redness // (8 * pixels)
        levels[_GREYS + 2 * quarter + 1] = yellowness // (8 * pixels)


@loop
def _log_distance(one: Record, other: Record) -> float:
    total = 2 * LENGTH  # about what rounding gives
    for k in range(LENGTH):
        total += abs(signed(one.levels[k]) - signed(other.levels[k])) * (_COLOUR if k >= _GREYS else 1)
    return math.log(total)


@loop
def thumbnail_gain(one: Record, other: Record, gap: float, model: Record) -> float:
    """The log odds that two thumbnails, taken `gap` seconds apart, are of one fish."""
    learnt = model.thumbnails
    if not (one.known and other.known and learnt.other > learnt.same):
        return 0.0
    separation = (learnt.other - learnt.same) * model.coasting / (model.coasting + gap)
    nearness = learnt.other - separation / 2 - _log_distance(one, other)
    gain = model.thumbnail_weight * separation * nearness / (learnt.variance + 1 / (1 + learnt.samples))
    return min(max(gain, -_MOST_GAIN), _MOST_GAIN)


@loop
def learn_distances(track: Record, own: Record, rival: Record, model: Record) -> None:
    """From a track's thumbnail, that of its next box, and that of another fish in the same frame."""
    if track.known and own.known and rival.known:
        learnt, same, other = model.thumbnails, _log_distance(track, own), _log_distance(track, rival)
        learnt.samples = min(learnt.samples + 1, _STATISTICS_KEPT)
        learnt.same += (same - learnt.same) / learnt.samples
        learnt.other += (other - learnt.other) / learnt.samples
        spread = ((same - learnt.same) ** 2 + (other - learnt.other) ** 2) / 2
        learnt.variance += (spread - learnt.variance) / learnt.samples


@loop
def blend_thumbnail(mean: Record, new: Record, share: float) -> None:
    if new.known:
        weight = int(256 * share) if mean.known else 256
        for k in range(LENGTH):
            mean.levels[k] = (
                signed(mean.levels[k]) * (256 - weight) + signed(new.levels[k]) * weight + 128
            ) >> 8
        mean.known = True
