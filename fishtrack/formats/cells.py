"""Values as the cells of a text file."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fishtrack.formats.printing import printed

# A spreadsheet would run a cell that starts with one of these, unless an apostrophe comes first.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_ROWS_AT_ONCE = 2**13
_MANY_ROWS = 2**13  # fewer are not worth compiling a kernel for


def as_lines(template: str, *columns: NDArray[Any]) -> Iterator[str]:
    """Fill a % template from each row of the columns. Yields many rows at a time."""
    for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
        part = [column[start : start + _ROWS_AT_ONCE] for column in columns]
        text = printed(template, part) if len(columns[0]) >= _MANY_ROWS else None
        yield text or "".join(map(template.__mod__, zip(*(column.tolist() for column in part), strict=True)))


def each(change: Callable[[Any], str], values: NDArray[Any]) -> NDArray[np.object_]:
    """Change every value of a column in which few differ."""
    is_text = values.dtype.kind == "U" and len(values) >= _MANY_ROWS  # a list would make a string for each
    listed = (values[:1] if is_text and (values == values[0]).all() else values).tolist()
    if listed and listed.count(listed[0]) == len(listed):  # as it mostly is
        return np.array([change(listed[0])], object).repeat(len(values))
    changed = {value: change(value) for value in set(listed)}
    return np.fromiter(map(changed.__getitem__, listed), object, len(listed))


def as_degrees(angles: NDArray[np.float64]) -> NDArray[np.object_]:
    """Cells from 0 to 359.9, which are empty for NaN."""
    return _degree_cells()[np.fmin(np.rint(10 * angles) % 3600, 3600).astype(np.int64)]


@cache
def _degree_cells() -> NDArray[np.object_]:
    return np.array([*(f"{tenth / 10:g}" for tenth in range(3600)), ""], object)


@lru_cache(maxsize=1024)
def as_cell(text: str) -> str:
    """Text as a CSV cell that a spreadsheet keeps as text."""
    if text.startswith(_FORMULA_STARTS):
        text = "'" + text
    if any(mark in text for mark in ',;\t"\r\n'):
        text = '"' + text.replace('"', '""') + '"'
    return text


def from_cell(cell: str) -> str:
    """Undo `as_cell`, once the quotes are gone."""
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell
