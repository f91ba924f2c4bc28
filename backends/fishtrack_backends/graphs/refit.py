"""Make a fixed-shape export of a convolutional detector take another shape.

Convolutions work at any size. What ties an export to 640x640 is a few constants: the target shapes of its
reshapes, tables with one entry for each grid cell, and the factor of its upsampling, which makes sides
multiples of 32. A graph with other ties fails when it is compiled or first run, and is then left as it is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fishtrack_backends.grid import Size, cells, levels

_SHAPE_PORTS = {("Reshape", 1), ("Resize", 3), ("Interpolate", 1)}


@dataclass(frozen=True)
class Refit:
    old: Size
    new: Size
    strides: tuple[int, ...]
    batch: int | None = None  # for an export of batch 1; None leaves the batch as it is

    def input_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (self.batch or shape[0], shape[1], *self.new)

    def constant(self, value: NDArray[Any], op: str, nth: int, port: int) -> NDArray[Any]:
        """What input `port` of the nth node of its kind needs now; `value` itself if nothing changes."""
        if op in ("Resize", "Interpolate") and value.dtype.kind == "f" and value.tolist()[-2:] == [2, 2]:
            return np.array([*value[:-2], *self._upsampling(nth)], value.dtype)
        if (op, port) in _SHAPE_PORTS and value.dtype.kind == "i" and value.size > 1:
            return np.array(self._shape(value.tolist()), value.dtype)
        old_cells = cells(self.old, self.strides)
        if value.ndim <= 3 and len(old_cells) in value.shape:
            columns, rows, strides = old_cells.T
            inside = (rows * strides < self.new[0]) & (columns * strides < self.new[1])
            return np.compress(inside, value, axis=value.shape.index(len(old_cells)))
        return value

    def _upsampling(self, nth: int) -> list[float]:
        """The factors of a step down the pyramid. Where the finer grid is odd, a little under 2 repeats each
        cell twice, as before, but the last cell once."""
        coarse, fine = levels(self.new, self.strides)[::-1][nth : nth + 2]
        return [min((wanted + 0.01) / given, 2) for given, wanted in zip(coarse, fine, strict=True)]

    def _shape(self, shape: list[int]) -> list[int]:
        # Only trailing lengths are spatial: in [1, 80, -1], the 80 counts classes, not rows of the grid.
        grids = dict(zip(levels(self.old, self.strides), levels(self.new, self.strides), strict=True))
        counts = {old[0] * old[1]: new[0] * new[1] for old, new in grids.items()}
        counts[sum(counts)] = sum(counts.values())
        if self.batch and shape[0] == 1 and shape[1] != -1:  # [1, -1, ...] lays out a bias or a table
            shape[0] = self.batch
        if (shape[-2], shape[-1]) in grids:
            return [*shape[:-2], *grids[shape[-2], shape[-1]]]
        return [*shape[:-1], counts.get(shape[-1], shape[-1])]
