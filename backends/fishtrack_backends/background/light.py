"""Undo changes of light, by measuring on a coarse grid how much brighter a frame is than a reference."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fishtrack.kernels.jit import entry
from fishtrack.kernels.records import Image

_TILES = 6  # each way. A tile must be so large that no shoal fills half of it
_PROBES = 9  # each way, in a tile
_BLOCK = 16  # rows that share one row of gains
_BLACK = 16  # added to both sides of a ratio, which would be all noise in the dark
_UNIT = 4096  # a gain of 1, in fixed point
_UNNOTICED = 0.015  # a change of light that is not worth a pass over the frame


def relit(frame: Image, reference: Image) -> Image:
    """`frame` as it would look in the light of `reference`; the same array if that is no different."""
    gains = np.empty((_TILES, _TILES), np.float32)
    if _measure_gains(frame, reference, gains) < _UNNOTICED:
        return frame
    size = (frame.shape[1], -(-len(frame) // _BLOCK))
    result = np.empty_like(frame)
    _apply_gains(frame, cv2.resize((gains * _UNIT).clip(0, 65535).astype(np.uint16), size), result)
    return result


@entry
def _measure_gains(frame: Image, reference: Image, gains: NDArray[np.float32]) -> float:
    """Fill in each tile's median ratio of `reference` to `frame`. Returns the largest departure from 1."""
    height, width = frame.shape
    ratios = np.empty(_PROBES**2, np.float32)
    largest = 0.0
    for down in range(_TILES):
        for across in range(_TILES):
            for probe in range(len(ratios)):
                y = (2 * (down * _PROBES + probe // _PROBES) + 1) * height // (2 * _TILES * _PROBES)
                x = (2 * (across * _PROBES + probe % _PROBES) + 1) * width // (2 * _TILES * _PROBES)
                ratios[probe] = (float(reference[y, x]) + _BLACK) / (float(frame[y, x]) + _BLACK)
            # Counting ranks has no branch to mispredict, and compiles much sooner than np.median.
            median = np.float32(0)
            for ratio in ratios:
                below = np.int32(0)
                for other in range(len(ratios)):
                    below = np.int32(below + (ratios[other] < ratio))
                if below <= len(ratios) // 2:
                    median = max(median, ratio)
            gains[down, across] = median
            largest = max(largest, abs(float(median) - 1))
    return largest


@entry
def _apply_gains(frame: Image, gains: NDArray[np.uint16], result: Image) -> None:
    for y in range(len(frame)):
        row, gain, out = frame[y], gains[y // _BLOCK], result[y]
        for x in range(len(row)):
            level = np.int32((np.int32(row[x]) + _BLACK) * np.int32(gain[x]) + _UNIT // 2) >> 12
            out[x] = min(max(np.int32(level - _BLACK), np.int32(0)), np.int32(255))
