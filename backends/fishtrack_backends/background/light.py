"""Undo changes of light, by measuring on a coarse grid how much brighter a frame is than a reference."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fishtrack.kernels.jit import entry
from fishtrack.kernels.records import Floats, Image

_TILES = 6  # each way
_PROBES = 8  # each way, in a tile
_BLOCK = 16  # rows that share one row of gains
_BLACK = 16  # added to both sides of a ratio, which would be all noise in the dark
_FRACTION_BITS = 12
_UNIT = 1 << _FRACTION_BITS  # a gain of 1, in fixed point
_UNNOTICED = 0.015  # a change of light that is not worth a pass over the frame


def relit(frame: Image, reference: Image, fish: Floats | None = None, tiles: int = _TILES) -> Image:
    """`frame` as it would look in the light of `reference`; the same array if that is no different.

    `fish` are boxes in which the light cannot be measured.
    """
    gains = np.empty((tiles, tiles), np.uint16)
    _measure_gains(frame, reference, gains)
    if fish is not None:
        _fill_in(gains, fish, frame.shape[1] / tiles, len(frame) / tiles)
    # Light changes over several tiles. One that disagrees with its neighbours is filled by a fish or a hand.
    gains = np.asarray(cv2.medianBlur(gains, 3), np.uint16)
    if max(abs(gain - _UNIT) for gain in cv2.minMaxLoc(gains)[:2]) < _UNNOTICED * _UNIT:
        return frame
    size = (frame.shape[1], -(-len(frame) // _BLOCK))
    result = np.empty_like(frame)
    _apply_gains(frame, np.asarray(cv2.resize(gains, size), np.uint16), result)
    return result


@entry
def _measure_gains(frame: Image, reference: Image, gains: NDArray[np.uint16]) -> None:
    """Fill in each tile's median ratio of `reference` to `frame`."""
    (height, width), tiles = frame.shape, len(gains)
    ratios = np.empty(_PROBES**2, np.float32)
    for down in range(tiles):
        for across in range(tiles):
            for probe in range(_PROBES**2):
                y = (2 * (down * _PROBES + probe // _PROBES) + 1) * height // (2 * tiles * _PROBES)
                x = (2 * (across * _PROBES + probe % _PROBES) + 1) * width // (2 * tiles * _PROBES)
                ratios[probe] = _UNIT * (float(reference[y, x]) + _BLACK) / (float(frame[y, x]) + _BLACK)
            median = 0
            for power in range(15, -1, -1):  # a bit at a time, which is much quicker than sorting
                trial, below = median | 1 << power, 0
                for probe in range(_PROBES**2):
                    below += ratios[probe] < np.float32(trial)
                median = trial if 2 * below <= _PROBES**2 else median
            gains[down, across] = median


@entry
def _fill_in(gains: NDArray[np.uint16], boxes: Floats, tile_width: float, tile_height: float) -> None:
    """Where one box covers several tiles, give them the gain of the furthest corner."""
    for box in boxes:
        left, right = round(box[0] / tile_width), round(box[2] / tile_width)
        top, bottom = round(box[1] / tile_height), round(box[3] / tile_height)
        if (right - left) * (bottom - top) > 1:
            clear = gains[0 if top + bottom > len(gains) else -1, 0 if left + right > len(gains) else -1]
            for down in range(top, bottom):
                for across in range(left, right):
                    gains[down, across] = clear


@entry
def _apply_gains(frame: Image, gains: NDArray[np.uint16], result: Image) -> None:
    for y in range(len(frame)):
        row, gain, out = frame[y], gains[y // _BLOCK], result[y]
        for x in range(len(row)):
            level = np.int32((np.int32(row[x]) + _BLACK) * np.int32(gain[x]) + _UNIT // 2) >> _FRACTION_BITS
            out[x] = min(max(np.int32(level - _BLACK), np.int32(0)), np.int32(255))
