"""Delimited text as programs and spreadsheets write it. Every reader of rows goes through here."""

import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from functools import partial
from itertools import islice
from operator import methodcaller
from pathlib import Path
from typing import IO, Any, Literal, NoReturn

import numpy as np
from numpy.typing import NDArray

from fishtrack.errors import InputError

Columns = dict[str, NDArray[Any]]

_MOST_TITLE_ROWS = 50
_LONG_FILE = 2**22  # bytes; a shorter one is read before pyarrow is imported
_FILLER = ' \t\r\n,;"'  # a line of nothing else is an empty row
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_has_content = methodcaller("strip", _FILLER)
_COMMENT = re.compile(r'[\s"]*#\s')
_TELLING_CELLS = 9  # later ones may be free text, such as a polygon's numbers with spaces between them
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


class Table:
    """Rows of numbers and text, below any title rows and a header.

    Attributes:
        header: the column names in lower case, or () if the file has none.
        titles: the lines above the first row, the header among them.
        first_row: its cells, of which there are `width`; none if there are no rows.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.first_row: list[str] = []
        self._part: list[str] | None = None
        self._is_row: Callable[[str], Any] = _has_content
        titles = []
        for line in islice(self._lines(), _MOST_TITLE_ROWS):
            self._delimiter = _likeliest_delimiter(line)
            cells = _split(line, self._delimiter)
            least = 3 if _count_numbers(cells[:1]) else 5  # a title may hold a few
            if _count_numbers(cells) >= least and not _COMMENT.match(line):
                self.first_row = cells
                break
            titles.append(line)
        self.titles, self._titles, self.width = titles, len(titles), len(self.first_row)
        rows = [
            tuple(cell.lower().strip("#<> ") for cell in _split(line, self._delimiter)) for line in titles
        ]
        wide = [row for row in rows if len(row) >= 5]
        named = [row for row in wide if "frame" in row or any(cell.startswith("frame_") for cell in row)]
        self.header = named[0] if named else wide[-1] if wide else ()
        is_only_a_head = all(map(_COMMENT.match, titles)) or (
            "frame" in self.header and rows[-1] == self.header
        )
        if not self.width and (not is_only_a_head or len(titles) == _MOST_TITLE_ROWS):
            raise InputError(f"{path} has no rows of numbers such as frame,id,left,top,width,height")

    def read(
        self,
        numbers: Mapping[str, int],
        texts: Mapping[str, int] | None = None,
        blanks: Mapping[str, float] | None = None,
    ) -> Columns:
        """These columns, which are given by name and place, as floats and as strings.

        `blanks` has what an empty cell stands for, in the columns of numbers that may have one.
        """
        if blanks:
            with suppress(InputError):  # several times as quick, where no cell is empty
                return self.read(numbers, texts)
        lines, texts = self._rows(), texts or {}
        fill = {numbers[name]: value for name, value in (blanks or {}).items() if name in numbers}
        if not fill and (columns := self._read_with_arrow(numbers, texts)):
            return columns
        if not self.width or self._delimiter == ",":
            return self._load(lines, numbers, texts, fill)
        self._refuse_thousands("." if self._delimiter == ";" else ",")
        found = self._load((line.replace(",", ".") for line in lines), numbers, {}, fill)
        return found | self._load(self._rows(), {}, texts, {}) if texts else found

    def cells(self) -> Iterator[list[str]]:
        """Each row's cells as they stand, for a format whose rows differ in length."""
        if self.width:
            rows = self._rows()
            try:
                yield from (
                    csv.reader(rows, delimiter=self._delimiter) if self._delimiter else map(str.split, rows)
                )
            except csv.Error as error:
                raise InputError(f"cannot read {self.path}: {error}") from None

    def without_comments(self) -> "Table":
        """The same table, less the lines that start with #, wherever they stand."""
        table = copy(self)
        table._is_row = lambda line: _has_content(line)[:1] not in "#"
        table._titles = sum(map(table._is_row, self.titles))
        return table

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
        raise InputError(f"{self.path}, line {self._line_of(row)}: {problem}")

    def _line_of(self, row: int) -> int:
        with self._open() as file:
            numbers = (number for number, line in enumerate(file, 1) if self._is_row(line))
            return next(islice(numbers, self._titles + row, None))

    def _read_with_arrow(self, numbers: Mapping[str, int], texts: Mapping[str, int]) -> Columns | None:
        """Three times as quick, for a long and regular file. None for any other, or without pyarrow."""
        is_plain = self.width and self._is_row is _has_content
        if not (is_plain and self._delimiter == "," and self.path.stat().st_size > _LONG_FILE):
            return None
        with suppress(ImportError, KeyError, OSError, ValueError):
            from pyarrow import csv as arrow
            from pyarrow import default_memory_pool

            places = {name: f"f{place}" for name, place in {**numbers, **texts}.items()}
            kinds = {place: "string" if name in texts else "float64" for name, place in places.items()}
            part = self._part and io.BytesIO("".join(self._part).encode())
            table = arrow.read_csv(
                part or self.path,
                arrow.ReadOptions(
                    skip_rows=0 if part else self._line_of(0) - 1, autogenerate_column_names=True
                ),
                arrow.ParseOptions(newlines_in_values=bool(texts)),
                arrow.ConvertOptions(column_types=kinds, include_columns=[*kinds], null_values=[]),
            )
            columns = {name: np.array(table[place]) for name, place in places.items()}
            del table
            default_memory_pool().release_unused()  # it would keep several times the file's size
            return columns
        return None

    def _open(self) -> IO[str]:
        return open_text(self.path, "rt", "utf-8-sig")

    def _lines(self) -> Iterator[str]:
        try:
            with self._open() as file:
                yield from filter(self._is_row, file)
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

    def _load(
        self,
        lines: Iterator[str],
        numbers: Mapping[str, int],
        texts: Mapping[str, int],
        fill: dict[int, float],
    ) -> Columns:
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
                    converters={place: partial(_number_or, value) for place, value in fill.items()},
                    ndmin=1,
                )
        except InputError:
            raise
        except ValueError as error:
            self._refuse_first_bad_cell([*numbers.values()], 1 + max(places.values()), fill)
            raise InputError(f"{self.path}: {error}") from None
        return {name: rows[name].copy() for name in places}

    def _refuse_first_bad_cell(self, columns: list[int], width: int, fill: dict[int, float]) -> None:
        for row, line in enumerate(self._rows()):
            cells = _split(line, self._delimiter)
            if self._delimiter and line.count(self._delimiter) >= width - 1:  # the last ones are empty
                cells += [""] * (width - len(cells))
            if len(cells) < width:
                self.refuse(row, f"expected {width} values, found {len(cells)}")
            for column in columns:
                if column in fill and not cells[column]:
                    continue
                try:
                    float(cells[column] if self._delimiter == "," else cells[column].replace(",", "."))
                except ValueError:
                    self.refuse(row, f"{cells[column]!r} in column {column + 1} is not a number")


def open_text(path: Path, mode: Literal["rt", "wt"], encoding: str) -> IO[str]:
    return (gzip.open if path.suffix == ".gz" else open)(path, mode, encoding=encoding)


def as_number(cell: str) -> float:
    """With a decimal point or comma. NaN if the cell holds no number."""
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell.strip()) else math.nan


def _number_or(blank: float, cell: str) -> float:
    return float(cell) if cell.strip() else blank


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _likeliest_delimiter(line: str) -> str | None:
    """The one that gives the most numbers, or failing that a header. None stands for runs of spaces."""
    splits = {delimiter: _split(line, delimiter) for delimiter in (",", ";", "\t", None)}

    def fit(delimiter: str | None) -> tuple[int, bool]:
        cells = splits[delimiter]
        return _count_numbers(cells[:_TELLING_CELLS]) + 2 * _count_numbers(cells[:1]), len(cells) >= 5

    return max(splits, key=fit)


def _split(line: str, delimiter: str | None) -> list[str]:
    line = line[: csv.field_size_limit()].rstrip(" \t\n,;")
    cells = next(csv.reader([line], delimiter=delimiter)) if delimiter else line.split()
    return [cell.strip() for cell in cells]
