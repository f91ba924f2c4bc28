"""The user's sheet: each recording's or well's treatment, any other columns, and its own setup."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple, NoReturn
from unicodedata import normalize

from fishtrack.errors import InputError
from fishtrack.experiment.setup import Setup, read_setup

RECORDING, ARENA, SETUP, TREATMENT = "recording", "arena", "setup", "treatment"
_HEADINGS = {
    **dict.fromkeys(("recording", "video", "file", "filename", "file name", "file_name"), RECORDING),
    **dict.fromkeys(("arena", "well"), ARENA),
    SETUP: SETUP,
    TREATMENT: TREATMENT,
}
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Row(NamedTuple):
    """`recording` and `arena` are "" where the row is for all of them."""

    line: int
    recording: str
    arena: str
    values: dict[str, str]


class Sheet:
    """A CSV file with a column `recording`, a column `arena` or `well`, or both.

    Args:
        recordings: their paths, by the name of their results.

    Attributes:
        columns: the user's own, in order.
        setups: by recording, for those that have their own.
    """

    def __init__(self, path: Path, recordings: Mapping[str, Path]) -> None:
        self.path, self._rows = path, []
        self.setups: dict[str, Setup] = {}
        header, rows = _read_rows(path)
        known = _names_of(recordings)
        header = _with_plate_as_recording(header, [cells for _, cells in rows], known)
        self.columns = [name for name in header if name and name not in (RECORDING, ARENA, SETUP)]
        for line, cells in rows:
            values = dict(zip(header, cells, strict=False))
            recording = self._find(values.get(RECORDING, ""), known, line) if RECORDING in header else ""
            arena = values.get(ARENA, "")
            if not (recording or arena):
                self._refuse(line, "the row names no arena or well")
            if name := values.get(SETUP):
                self._take_setup(name, [recording] if recording else recordings, line)
            self._rows.append(Row(line, recording, arena, {key: values.get(key, "") for key in self.columns}))

    def values_for(self, recording: str, arenas: Collection[str]) -> dict[str, dict[str, str]]:
        """The user's columns for each arena that has a row. An arena's own row adds to its recording's."""
        by_key = {_key(name): name for name in arenas}
        found: dict[str, dict[str, str]] = {}
        lines: dict[str, int] = {}
        for row in sorted(
            (row for row in self._rows if row.recording in (recording, "")), key=lambda row: bool(row.arena)
        ):
            arena = row.arena if row.arena in arenas else by_key.get(_key(row.arena), "")
            if row.arena and not arena:
                some = ", ".join([*arenas][:4]) + (", ..." if len(arenas) > 4 else "")
                self._refuse(row.line, f"{recording} has no arena or well {row.arena!r}, only {some}")
            if lines.setdefault(arena, row.line) != row.line:
                repeated = f"{f'{row.recording} {arena}'.strip()} has a row already, on line {lines[arena]}"
                advice = (
                    "" if row.recording else ". If the recordings differ, name each in a column recording"
                )
                self._refuse(row.line, repeated + advice)
            for name in [arena] if arena else arenas:
                found.setdefault(name, {}).update({key: value for key, value in row.values.items() if value})
        return found

    def _find(self, cell: str, known: Mapping[str, set[str]], line: int) -> str:
        if not cell:
            self._refuse(
                line, "the row names no recording. If its cell is merged with the one above, fill in each"
            )
        typed = cell.replace("\\", "/").removeprefix("./")
        names = known.get(typed) or known.get(_key(typed), set())
        if len(names) != 1:
            some = (
                f"could be {' or '.join(sorted(names))}" if names else "is not among the folder's recordings"
            )
            self._refuse(line, f"{cell!r} {some}")
        return min(names)

    def _take_setup(self, name: str, recordings: Collection[str], line: int) -> None:
        try:
            setup = read_setup(self.path.parent / Path(name.replace("\\", "/")).expanduser())
        except InputError as error:
            self._refuse(line, str(error))
        for recording in recordings:
            if self.setups.setdefault(recording, setup) != setup:
                self._refuse(line, f"{recording} has another setup on an earlier line")

    def _refuse(self, line: int, problem: str) -> NoReturn:
        raise InputError(f"{self.path}, line {line}: {problem}")


def _key(name: str) -> str:
    """The same for A01 and a1, and for 007 after a spreadsheet has made it 7."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", " ".join(normalize("NFKC", name).casefold().split()))


def _names_of(recordings: Mapping[str, Path]) -> dict[str, set[str]]:
    """The recordings that each way of writing one may mean. Its name in the results always means it."""
    known: dict[str, set[str]] = {}
    for name, path in recordings.items():
        ends = ["/".join(path.parts[start:]) for start in range(1, len(path.parts))]
        for way in (name, PurePosixPath(name).name, path.as_posix(), *ends):
            known.setdefault(_key(way), set()).add(name)
    return known | {name: {name} for name in recordings}


def _with_plate_as_recording(header: list[str], rows: list[list[str]], known: Collection[str]) -> list[str]:
    """A column `plate` stands in for a missing `recording`, or one plate's rows would go to all of them."""
    headings = [name.casefold() for name in header]
    if RECORDING in header or "plate" not in headings:
        return header
    place = headings.index("plate")
    plates = {_key(cell) for cells in rows for cell in cells[place : place + 1] if cell}
    is_remark = len(plates) < 2 and plates.isdisjoint(known)  # such as the make of every plate
    return header if is_remark else [*header[:place], RECORDING, *header[place + 1 :]]


def _read_rows(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header, below any titles, and each row that is not empty with the number of its line."""
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path} is a workbook: save the sheet as CSV UTF-8")
    try:
        text = normalize("NFC", path.read_text(encoding="utf-8-sig"))  # so that one spelling is one group
        tables = [(mark, [*_cells(text, mark)]) for mark in ",;\t"]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (UnicodeDecodeError, csv.Error):
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
    headers = [
        (sum(cell.casefold() in _HEADINGS for cell in cells), -place, len(cells), mark, rows[place:])
        for mark, rows in tables
        for place, (_, cells) in enumerate(rows)
        if {RECORDING, ARENA} & {_HEADINGS.get(cell.casefold()) for cell in cells}
    ]
    if not headers:
        raise InputError(f"{path} needs a header with a column recording, a column well or arena, or both")
    *_, mark, ((line, typed), *rows) = max(headers)
    header = _standard(typed)
    for name in {name for name in header if name and header.count(name) > 1}:
        raise InputError(f"{path}, line {line}: there are two columns {name}")
    rows = [(line, cells) for line, cells in rows if cells != typed]
    for line, cells in rows:
        for cell, name in zip(cells, header + [""] * len(cells), strict=False):
            if cell and not name:
                raise InputError(f"{path}, line {line}: {cell!r} is in a column that has no heading")
    if mark != ",":
        _use_decimal_points(header, [cells for _, cells in rows], is_sure=mark == ";")
    return header, rows


def _cells(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _standard(typed: list[str]) -> list[str]:
    """The first heading for each of our columns gets its usual name. A later one is the user's."""
    header = [*typed]
    for heading, name in _HEADINGS.items():
        places = [place for place, cell in enumerate(typed) if cell.casefold() == heading]
        for place in places if name not in header or name == heading else ():
            header[place] = name
    return header


def _use_decimal_points(header: list[str], rows: list[list[str]], *, is_sure: bool) -> None:
    """So that R reads a dose of 0,5 as a number. Between tabs, 1,000 is unclear, and stays as typed."""
    for cells in rows:
        for place, cell in enumerate(cells):
            is_number = _DECIMAL_COMMA.fullmatch(cell) and (is_sure or not _THOUSANDS.fullmatch(cell))
            if is_number and header[place] not in (RECORDING, ARENA, SETUP):
                cells[place] = cell.replace(",", ".")
