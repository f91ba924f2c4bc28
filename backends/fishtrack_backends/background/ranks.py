"""Order statistics of each pixel over several images."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from fishtrack.kernels.jit import entry
from fishtrack.kernels.records import Image, Integers

_STRIP = 2**15  # pixels of each image that are copied at a time, so that all stay in the processor's cache
_TILE = 1024  # pixels that are sorted at a time, for the same reason


def median_of(images: Sequence[Image]) -> Image:
    return ranked(images, len(images) // 2)[0]


def ranked(images: Sequence[Image], *ranks: int) -> list[Image]:
    """For each rank, counted from 0, a picture of the value that each pixel has at that rank."""
    height, width = images[0].shape
    results, rows = [np.empty((height, width), np.uint8) for _ in ranks], max(_STRIP // width, 1)
    for top in range(0, height, rows):
        strips = np.array([image[top : top + rows] for image in images])
        _sort_columns(strips.reshape(len(images), -1), _network(len(images)))
        for result, rank in zip(results, ranks, strict=True):
            result[top : top + rows] = strips[rank]
    return results


@cache
def _network(count: int) -> Integers:
    """Pairs of places that sort any so many values when each is put in order: Batcher's odd-even merge."""
    powers = [1 << power for power in range((count - 1).bit_length())]
    pairs = [
        (low, low + gap)
        for merged in powers
        for gap in powers[merged.bit_length() - 1 :: -1]
        for start in range(gap % merged, count - gap, 2 * gap)
        for low in range(start, min(start + gap, count - gap))
        if low // (2 * merged) == (low + gap) // (2 * merged)
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)


@entry
def _sort_columns(values: Image, network: Integers) -> None:
    for start in range(0, values.shape[1], _TILE):
        for pair in network:
            low, high = values[pair[0], start : start + _TILE], values[pair[1], start : start + _TILE]
            for x in range(len(low)):
                low[x], high[x] = min(low[x], high[x]), max(low[x], high[x])
