"""Delimited text as programs and spreadsheets write it. Every reader of rows goes through here."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from fishtrack.errors import InputError

_MOST_TITLE_ROWS = 50
_FILLER = ' \t\r\n,;"'  # a line of nothing else is an empty row
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)


class Table:
    """Rows of numbers and text, below any title rows and a header.

    Attributes:
        header: the column names in lower case, or () if the file has none.
        width: the number of cells in the first row; 0 if there are no rows.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.header: tuple[str, ...] = ()
        self.width = 0
        self._delimiter: str | None = ","
        self._titles = 0
        for line in islice(self._lines(), _MOST_TITLE_ROWS):
            delimiter = next((mark for mark in ";\t," if line.count(mark) >= 4), None)
            cells = _split(line, delimiter)
            if len(cells) >= 5 and 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells):
                self._delimiter, self.width = delimiter, len(cells)
                return
            if _NUMBER.fullmatch(cells[0]) and sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > 2:
                self._delimiter, self.width = delimiter, len(cells)
                return
            if len(cells) >= 5:
                self.header = tuple(cell.lower().strip("#<> ") for cell in cells)
            self._titles += 1
        if self._titles and "frame" not in self.header:
            raise InputError(f"{path} has no rows of numbers such as frame,id,left,top,width,height")

    def numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """These columns of every row, as (rows, columns)."""
        lines = self._rows()
        if self._delimiter != ",":
            lines = self._with_decimal_points(lines)
        try:
            return self._load(lines, columns, np.float64)
        except InputError:
            raise
        except ValueError as error:
            self._refuse_first_bad_cell(columns)
            raise InputError(f"{self.path}: {error}") from None

    def text(self, columns: Sequence[int]) -> NDArray[np.object_]:
        """These columns of every row, as (rows, columns) strings."""
        try:
            return self._load(self._rows(), columns, object)
        except ValueError as error:
            raise InputError(f"{self.path}: {error}") from None

    def refuse(self, row: int, problem: str) -> NoReturn:
        """Raise an error that names the line on which this row stands."""
        with self._open() as file:
            numbers = (number for number, line in enumerate(file, 1) if _has_content(line))
            raise InputError(
                f"{self.path}, line {next(islice(numbers, self._titles + row, None))}: {problem}"
            )

    def _open(self) -> Any:
        opener = gzip.open if self.path.suffix == ".gz" else open
        return opener(self.path, "rt", encoding="utf-8-sig")

    def _lines(self) -> Iterator[str]:
        try:
            with self._open() as file:
                yield from filter(_has_content, file)
        except UnicodeDecodeError:
            raise InputError(f"{self.path} is not UTF-8 text: save it as CSV UTF-8") from None
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(
                f"cannot read {self.path}: {getattr(error, 'strerror', None) or error}"
            ) from None

    def _rows(self) -> Iterator[str]:
        return islice(self._lines(), self._titles, None)

    def _with_decimal_points(self, lines: Iterator[str]) -> Iterator[str]:
        return (line.replace(",", ".") for line in lines)

    def _load(self, lines: Iterator[str], columns: Sequence[int], dtype: type) -> NDArray[Any]:
        if not self.width:
            return np.empty((0, len(columns)), dtype)
        return np.loadtxt(
            lines, dtype, comments=None, delimiter=self._delimiter, quotechar='"', usecols=columns, ndmin=2
        )

    def _refuse_first_bad_cell(self, columns: Sequence[int]) -> None:
        for row, line in enumerate(self._rows()):
            cells = _split(line, self._delimiter)
            if len(cells) <= max(columns):
                self.refuse(row, f"expected {max(columns) + 1} values, found {len(cells)}")
            for column in columns:
                try:
                    float(cells[column] if self._delimiter == "," else cells[column].replace(",", "."))
                except ValueError:
                    self.refuse(row, f"{cells[column]!r} in column {column + 1} is not a number")


def _has_content(line: str) -> bool:
    return bool(line.strip(_FILLER))


def _split(line: str, delimiter: str | None) -> list[str]:
    cells = next(csv.reader([line.rstrip(_FILLER[:-1])], delimiter=delimiter)) if delimiter else line.split()
    return [cell.strip() for cell in cells]
