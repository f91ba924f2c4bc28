"""tracks.csv and crossings.csv."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import TextIO
from unicodedata import normalize

import numpy as np

from fishtrack.columns import TrackTable
from fishtrack.detections import ClassNames, class_list
from fishtrack.errors import InputError
from fishtrack.formats.mot import boxes_in
from fishtrack.formats.table import Table
from fishtrack.health.states import states_of
from fishtrack.tracks import UNKNOWN, Tracks

COLUMNS = ("frame", "time", "id", "x1", "y1", "x2", "y2", "score", "class", "state", "name", "filled")
_CROSSING_COLUMNS = ("frame", "time", "id_a", "id_b", "confidence")
# A spreadsheet would run a cell that starts with one of these, unless an apostrophe comes first.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


class TracksWriter:
    """Writes tracks.csv to an open text file, one frame at a time."""

    def __init__(self, file: TextIO, classes: ClassNames | None = None) -> None:
        self._file = file
        self._classes = {
            float(number): as_cell(name) for number, name in enumerate(class_list(classes) or ())
        }
        file.write(",".join(COLUMNS) + "\n")

    def write(self, frame: int, time: float, tracks: Tracks) -> None:
        """Add the tracks of one frame."""
        # Significant digits, not decimals, so that coordinates from 0 to 1 keep their precision.
        row = f"{frame},{time:.6f},%d,%.7g,%.7g,%.7g,%.7g,%.4g,%s,%s,%s,%d\n"
        classes = self._classes
        lines = [
            row
            % (
                fish,
                x1,
                y1,
                x2,
                y2,
                score,
                classes.get(kind, int(kind)),
                as_cell(state),
                as_cell(name),
                det < 0,
            )
            for (x1, y1, x2, y2, fish, score, kind, det), state, name in zip(
                np.asarray(tracks).tolist(), tracks.state.tolist(), tracks.name.tolist(), strict=True
            )
        ]
        self._file.write("".join(lines))


def read_tracks(path: str | Path) -> TrackTable:
    """Read a tracks.csv, whatever the order of its rows and columns."""
    return _tracks_in(Table(Path(path)))


def read_tracks_in_parts(path: str | Path, rows: int = 2**20) -> Iterator[TrackTable]:
    """Read a long tracks.csv as parts of whole frames. A spreadsheet, which may be unsorted, fits in one."""
    held = None
    for table in Table(Path(path)).parts(rows):
        part = _tracks_in(table)
        if held is not None:
            if part.frame[0] < held.frame[-1]:
                raise InputError(f"{path} has over {rows:,} rows, so they must be in order of frame")
            last = held.frame.searchsorted(held.frame[-1])
            yield held[:last]
            columns = (
                (getattr(held, column.name)[last:], getattr(part, column.name)) for column in fields(part)
            )
            part = TrackTable(*map(np.concatenate, columns))
        held = part
    if held is not None:
        yield held


def _tracks_in(table: Table) -> TrackTable:
    if missing := [column for column in COLUMNS if column not in table.header]:
        raise InputError(f"{table.path} is not a whole tracks.csv: its header lacks {', '.join(missing)}")
    boxes, _ = boxes_in(table)
    time, filled = table.numbers([table.header.index(column) for column in ("time", "filled")]).T
    cells = table.text([table.header.index(column) for column in ("class", "state", "name")])
    class_name, state, name = np.asarray(np.frompyfunc(_from_cell, 1, 1)(cells)).T
    state = np.asarray(np.frompyfunc(as_state, 1, 1)(state))
    tracks = TrackTable(
        **vars(boxes), time=time, class_name=class_name, state=state, name=name, filled=filled != 0
    )
    return tracks.in_order()


def write_crossings(path: Path, crossings: Iterable[tuple[int, float, tuple[int, int], float]]) -> None:
    """Write crossings.csv from items of frame, time, a pair of ids and confidence."""
    rows = (f"{frame},{time:.6f},{a},{b},{confidence:.4f}\n" for frame, time, (a, b), confidence in crossings)
    path.write_text(",".join(_CROSSING_COLUMNS) + "\n" + "".join(rows), encoding="utf-8", newline="")


def read_crossings(path: Path) -> list[tuple[int, float, tuple[int, int], float]]:
    """Read a crossings.csv, least sure first."""
    table = Table(path)
    if missing := [column for column in _CROSSING_COLUMNS if column not in table.header]:
        raise InputError(f"{path} is not a whole crossings.csv: its header lacks {', '.join(missing)}")
    rows = table.numbers([table.header.index(column) for column in _CROSSING_COLUMNS])
    if not np.isfinite(rows).all():
        table.refuse(int(np.isfinite(rows).all(axis=1).argmin()), "a value is not a finite number")
    rows = rows[np.argsort(rows[:, -1], kind="stable")]
    return [(int(frame), time, (int(a), int(b)), sure) for frame, time, a, b, sure in rows.tolist()]


@lru_cache(maxsize=4096)
def as_cell(text: str) -> str:
    """Text as a CSV cell that a spreadsheet keeps as text."""
    if text.startswith(_FORMULA_STARTS):
        text = "'" + text
    if any(mark in text for mark in ',;\t"\r\n'):
        text = '"' + text.replace('"', '""') + '"'
    return text


@lru_cache(maxsize=4096)
def as_state(typed: str) -> str:
    """A state as a person typed it, such as "Dead" or "rotten_tail", in its usual spelling."""
    text = " ".join(normalize("NFKC", typed).split())
    return (
        UNKNOWN if text.casefold() in ("", UNKNOWN, "__undefined__") else states_of([text], {text: text})[0]
    )


@lru_cache(maxsize=4096)
def _from_cell(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell
