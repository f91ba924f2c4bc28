"""The cells from which a YOLO-style head predicts: one grid for each stride, row by row, finest first."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Size = tuple[int, int]  # height, width

_USUAL_STRIDES = ((8, 16, 32), (4, 8, 16, 32), (8, 16, 32, 64))


def levels(size: Size, strides: tuple[int, ...]) -> list[Size]:
    return [(-(-size[0] // stride), -(-size[1] // stride)) for stride in strides]


@lru_cache(maxsize=32)
def cells(size: Size, strides: tuple[int, ...]) -> NDArray[np.int64]:
    """(N, 3): the column, row and stride of each cell."""
    parts = []
    for shape, stride in zip(levels(size, strides), strides, strict=True):
        rows, columns = np.indices(shape).reshape(2, -1)
        parts.append(np.column_stack([columns, rows, np.full_like(rows, stride)]))
    return np.concatenate(parts)


def strides_with(count: int | None, size: Size) -> tuple[int, ...]:
    """The strides that give an input of this size `count` cells, or () if no usual ones do."""
    return next((strides for strides in _USUAL_STRIDES if len(cells(size, strides)) == count), ())
