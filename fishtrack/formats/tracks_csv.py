"""tracks.csv and crossings.csv."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from pathlib import Path
from typing import TextIO
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from fishtrack.common.columns import TrackTable
from fishtrack.common.inputs import ClassNames, class_list
from fishtrack.errors import InputError
from fishtrack.formats.cells import as_cell, as_degrees, as_lines, each, from_cell
from fishtrack.formats.classes import as_class_names, classes_of_run, is_number, number_classes
from fishtrack.formats.mot import boxes_of, find_columns
from fishtrack.formats.table import Table, as_number
from fishtrack.health.states import states_of
from fishtrack.tracks import UNKNOWN, Tracks

_NEEDED = ("frame", "time", "id", "x1", "y1", "x2", "y2", "score", "class", "state", "name", "filled")
COLUMNS = (*_NEEDED, "x", "y", "heading", "arena")
# Significant digits, not decimals, so that coordinates from 0 to 1 keep their precision.
_ROW = "%d,%.6f,%d,%.7g,%.7g,%.7g,%.7g,%.4g,%s,%s,%s,%d,%.7g,%.7g,%s,%s\n"
_CROSSING_COLUMNS = ("frame", "time", "id_a", "id_b", "confidence")


class TracksWriter:
    """Writes tracks.csv to an open text file, as the tracks come."""

    def __init__(self, file: TextIO, classes: ClassNames | None = None) -> None:
        self._file, self._classes = file, dict(enumerate(class_list(classes) or ()))
        file.write(",".join(COLUMNS) + "\n")

    def write(self, frame: int, time: float, tracks: Tracks) -> None:
        """Add the tracks of one frame."""
        x1, y1, x2, y2, ids, scores, classes, indices = tracks[:].T.tolist()
        columns = (
            *([frame] * len(ids), [time] * len(ids), ids, x1, y1, x2, y2, scores),
            map(self._class_cell, map(int, classes)),
            *(map(as_cell, texts.tolist()) for texts in (tracks.state, tracks.name)),
            [index < 0 for index in indices],
            *tracks.centre.T.tolist(),
            *(as_degrees(tracks.heading).tolist(), [""] * len(ids)),
        )
        self._file.write("".join(map(_ROW.__mod__, zip(*columns, strict=True))))

    def write_table(self, tracks: TrackTable) -> None:
        """Add many frames, which is quicker. A class with no `class_name` is named after its `class_id`."""
        classes = each(self._class_cell, tracks.class_id)
        if any(tracks.class_name.tolist()):
            named = each(lambda name: "" if is_number(name) else as_cell(name), tracks.class_name)
            classes = np.where(named == "", classes, named)
        texts = classes, each(as_cell, tracks.state), each(as_cell, tracks.name)
        numbers = tracks.frame, tracks.time, tracks.id, *tracks.xyxy.T, tracks.score
        added = *tracks.centre.T, as_degrees(tracks.heading), each(as_cell, tracks.arena)
        self._file.writelines(as_lines(_ROW, *numbers, *texts, tracks.filled, *added))

    def _class_cell(self, number: int) -> str:
        return as_cell(self._classes[number]) if number in self._classes else str(number)


def read_tracks(path: str | Path, classes: ClassNames | None = None) -> TrackTable:
    """Read a tracks.csv, whatever the order of its rows and columns.

    `class_id` is a class's place in `classes`, which by default are those of the run that the file lies in.
    Other names follow in alphabetical order.
    """
    return _tracks_in(Table(Path(path)), class_list(classes) or classes_of_run(Path(path)))[0]


def read_tracks_in_parts(
    path: str | Path, rows: int = 2**16, *, is_in_order: bool = False
) -> Iterator[TrackTable]:
    """Read a long tracks.csv as parts of whole frames. One that is not in order of frame is one part."""
    held, classes, whole = None, classes_of_run(Path(path)), Table(Path(path))
    if not is_in_order:
        frames = whole.read({"frame": _places_of(_NEEDED, whole, "tracks.csv")["frame"]})["frame"]
        is_in_order = bool((frames[1:] >= frames[:-1]).all())
    for table in whole.parts(rows) if is_in_order else [whole]:
        part, classes = _tracks_in(table, classes)
        if held is not None:
            last = held.frame.searchsorted(held.frame[-1])
            yield held[:last]
            columns = (
                (getattr(held, column.name)[last:], getattr(part, column.name)) for column in fields(part)
            )
            part = TrackTable(*map(np.concatenate, columns))
        held = part
    if held is not None:
        yield held


def _places_of(columns: Sequence[str], table: Table, kind: str) -> dict[str, int]:
    if missing := [column for column in columns if column not in table.header]:
        raise InputError(f"{table.path} is not a whole {kind}: its header lacks {', '.join(missing)}")
    return {column: table.header.index(column) for column in columns}


def _tracks_in(table: Table, classes: list[str]) -> tuple[TrackTable, list[str]]:
    """The tracks, and the class names with any new ones added."""
    places = _places_of(_NEEDED, table, "tracks.csv")
    numbers = find_columns(table) | {column: places[column] for column in ("time", "filled")}
    texts = {column: places[column] for column in ("class", "state", "name")}
    texts |= {column: table.header.index(column) for column in ("heading", "arena") if column in table.header}
    centres = _places_of("xy", table, "tracks.csv") if {"x", "y"} <= {*table.header} else {}
    cells = table.read(numbers | centres, texts, dict.fromkeys(centres, np.nan))
    tracks = TrackTable(
        **vars(boxes_of(table, {name: cells[name] for name in numbers})[0]),  # "class" is text here
        time=cells["time"],
        class_name=as_class_names(cells["class"]),
        state=each(lambda cell: as_state(from_cell(cell)), cells["state"]),
        name=each(from_cell, cells["name"]),
        filled=cells["filled"] != 0,
    )
    if centres:  # a row that someone added may have only its box
        np.copyto(tracks.centre, given := np.column_stack((cells["x"], cells["y"])), where=np.isfinite(given))
    if "heading" in cells:
        tracks.heading[:] = _headings(table, cells["heading"])
    if "arena" in cells:
        tracks.arena[:] = each(from_cell, cells["arena"])
    class_ids, classes = number_classes(tracks.class_name, classes)
    return replace(tracks, class_id=class_ids).in_order(), classes


def _headings(table: Table, cells: NDArray[np.object_]) -> NDArray[np.float64]:
    """Read as text, since many are empty and few differ. R writes an empty one as NA."""
    listed = cells.tolist()
    degrees = {cell: as_number(cell) for cell in dict.fromkeys(listed)}
    for cell, value in degrees.items():
        if not math.isfinite(value) and cell.strip().lower() not in ("", "na", "nan"):
            table.refuse(listed.index(cell), f"the heading {cell!r} is not a number of degrees")
    return np.fromiter(map(degrees.__getitem__, listed), float, len(listed))


def write_crossings(path: Path, crossings: Iterable[tuple[int, float, tuple[int, int], float]]) -> None:
    """Write crossings.csv from items of frame, time, a pair of ids and confidence."""
    rows = (f"{frame},{time:.6f},{a},{b},{confidence:.4f}\n" for frame, time, (a, b), confidence in crossings)
    path.write_text(",".join(_CROSSING_COLUMNS) + "\n" + "".join(rows), encoding="utf-8", newline="")


def read_crossings(path: Path) -> list[tuple[int, float, tuple[int, int], float]]:
    """Read a crossings.csv, least sure first."""
    table = Table(path)
    cells = table.read(_places_of(_CROSSING_COLUMNS, table, "crossings.csv"))
    rows = np.column_stack([*cells.values()])
    if not np.isfinite(rows).all():
        table.refuse(int(np.isfinite(rows).all(axis=1).argmin()), "a value is not a finite number")
    rows = rows[np.argsort(rows[:, -1], kind="stable")]
    return [(int(frame), time, (int(a), int(b)), sure) for frame, time, a, b, sure in rows.tolist()]


@lru_cache(maxsize=4096)
def as_state(typed: str) -> str:
    """A state as a person typed it, such as "Dead" or "rotten_tail", in its usual spelling."""
    text = " ".join(normalize("NFKC", typed).split())
    return (
        UNKNOWN if text.casefold() in ("", UNKNOWN, "__undefined__") else states_of([text], {text: text})[0]
    )
