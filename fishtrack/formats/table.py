"""Delimited text as programs and spreadsheets write it. Every reader of rows goes through here."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from itertools import islice
from operator import methodcaller
from pathlib import Path
from typing import IO, Any, Literal, NoReturn

import numpy as np
from numpy.typing import NDArray

from fishtrack.errors import InputError

Columns = dict[str, NDArray[Any]]

_MOST_TITLE_ROWS = 50
_FILLER = ' \t\r\n,;"'  # a line of nothing else is an empty row
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_has_content = methodcaller("strip", _FILLER)
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


class Table:
    """Rows of numbers and text, below any title rows and a header.

    Attributes:
        header: the column names in lower case, or () if the file has none.
        width: the number of cells in the first row; 0 if there are no rows.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.width = 0
        self._part: list[str] | None = None
        titles = []
        for line in islice(self._lines(), _MOST_TITLE_ROWS):
            self._delimiter = _likeliest_delimiter(line)
            cells = _split(line, self._delimiter)
            if _count_numbers(cells) >= (3 if _count_numbers(cells[:1]) else 5):  # a title may hold a few
                self.width = len(cells)
                break
            titles.append(line)
        self._titles = len(titles)
        rows = [
            tuple(cell.lower().strip("#<> ") for cell in _split(line, self._delimiter)) for line in titles
        ]
        wide = [row for row in rows if len(row) >= 5]
        self.header = next((row for row in wide if "frame" in row), wide[-1] if wide else ())
        if titles and not self.width and ("frame" not in self.header or rows[-1] != self.header):
            raise InputError(f"{path} has no rows of numbers such as frame,id,left,top,width,height")

    def read(self, numbers: Mapping[str, int], texts: Mapping[str, int] | None = None) -> Columns:
        """These columns, which are given by name and place, as floats and as strings."""
        lines, texts = self._rows(), texts or {}
        if not self.width or self._delimiter == ",":
            return self._load(lines, numbers, texts)
        self._refuse_thousands("." if self._delimiter == ";" else ",")
        found = self._load((line.replace(",", ".") for line in lines), numbers, {})
        return found | self._load(self._rows(), {}, texts) if texts else found

    def parts(self, rows: int) -> Iterator["Table"]:
        """The same table, so many rows at a time."""
        lines, above = self._rows(), self._titles
        while (found := list(islice(lines, rows))) or above == self._titles:
            part = copy(self)
            part._part, part._titles = found, above
            above += rows
            yield part

    def refuse(self, row: int, problem: str) -> NoReturn:
        """Raise an error that names the line on which this row stands."""
        with self._open() as file:
            numbers = (number for number, line in enumerate(file, 1) if _has_content(line))
            raise InputError(
                f"{self.path}, line {next(islice(numbers, self._titles + row, None))}: {problem}"
            )

    def _open(self) -> IO[str]:
        return open_text(self.path, "rt", "utf-8-sig")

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
        return islice(self._lines(), self._titles, None) if self._part is None else iter(self._part)

    def _refuse_thousands(self, mark: str) -> None:
        """Between semicolons 1.010 may mean 1010, as may 1,010 between tabs. Only a 0.5 elsewhere tells."""
        doubt = None
        for row, line in enumerate(self._rows()):
            for cell in _split(line, self._delimiter) if mark in line else ():
                if mark in cell and _NUMBER.fullmatch(cell):
                    if not _MAYBE_THOUSANDS.fullmatch(cell):
                        return
                    doubt = doubt or (row, cell)
        if doubt:
            self.refuse(
                doubt[0], f"{doubt[1]} may have decimals or thousands: save it with no thousands mark"
            )

    def _load(self, lines: Iterator[str], numbers: Mapping[str, int], texts: Mapping[str, int]) -> Columns:
        places = {**numbers, **texts}
        rows = np.empty(0, [(name, object if name in texts else float) for name in places])
        try:
            if self.width:
                rows = np.loadtxt(
                    lines,
                    rows.dtype,
                    comments=None,
                    delimiter=self._delimiter,
                    quotechar='"',
                    usecols=[*places.values()],
                    ndmin=1,
                )
        except InputError:
            raise
        except ValueError as error:
            self._refuse_first_bad_cell([*numbers.values()], 1 + max(places.values()))
            raise InputError(f"{self.path}: {error}") from None
        return {name: rows[name].copy() for name in places}

    def _refuse_first_bad_cell(self, columns: Sequence[int], width: int) -> None:
        for row, line in enumerate(self._rows()):
            cells = _split(line, self._delimiter)
            if len(cells) < width:
                self.refuse(row, f"expected {width} values, found {len(cells)}")
            for column in columns:
                try:
                    float(cells[column] if self._delimiter == "," else cells[column].replace(",", "."))
                except ValueError:
                    self.refuse(row, f"{cells[column]!r} in column {column + 1} is not a number")


def open_text(path: Path, mode: Literal["rt", "wt"], encoding: str) -> IO[str]:
    return (gzip.open if path.suffix == ".gz" else open)(path, mode, encoding=encoding)


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _likeliest_delimiter(line: str) -> str | None:
    """The one that gives the most numbers, or failing that a header. None stands for runs of spaces."""
    splits = {delimiter: _split(line, delimiter) for delimiter in (",", ";", "\t", None)}
    return max(splits, key=lambda delimiter: (_count_numbers(splits[delimiter]), len(splits[delimiter]) >= 5))


def _split(line: str, delimiter: str | None) -> list[str]:
    line = line[: csv.field_size_limit()].rstrip(" \t\n,;")
    cells = next(csv.reader([line], delimiter=delimiter)) if delimiter else line.split()
    return [cell.strip() for cell in cells]
