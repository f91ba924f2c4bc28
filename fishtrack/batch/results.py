"""All of a batch's behaviour in one tidy table, with a row for each fish in each bin."""

import csv
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fishtrack.batch.means import GroupMeans
from fishtrack.batch.sheet import ARENA, RECORDING, TREATMENT
from fishtrack.formats.cells import as_cell, from_cell
from fishtrack.formats.table import as_number
from fishtrack.health.measures import EMPTY
from fishtrack.report.groups import GroupPlots
from fishtrack.report.tables import BINS, LINES, ZONES

FILES = TABLE, MEANS, PAGE = "batch-results.csv", "batch-groups.csv", "batch-report.html"

Values = Mapping[str, Mapping[str, Mapping[str, str]]]  # the user's columns, by recording and arena
_CORRECTIONS = "corrections"
_KEYS = (ARENA, "id", "bin_start")
_OF_MEANS = ("bin_start", "measure", "n", "mean", "sd")

_log = logging.getLogger(__name__)


def write_results(
    scratch: Path, output: Path, values: Values, columns: Sequence[str], corrected: Mapping[str, str]
) -> None:
    """Write the files, from the results in `output` of the recordings in `values`.

    `corrected` says how, of those whose tracks are.
    """
    by = TREATMENT if TREATMENT in columns else next(iter(columns), RECORDING)
    by = next((name for name in columns if name.casefold() == "group" and by != TREATMENT), by)
    plots, means, ours, readable = GroupPlots(by), GroupMeans(), dict.fromkeys(_KEYS), []
    for recording, own in values.items():
        try:
            rows = [*_rows(output / recording)]
        except (OSError, KeyError, ValueError, csv.Error):
            _log.warning(
                f"{recording} is left out of {TABLE}: its {BINS} or {ZONES} is missing or was changed"
            )
            continue
        readable.append(recording)
        empty = dict.fromkeys(from_cell(row[ARENA]) for row in rows if row["status"] == EMPTY)
        if listed := [arena for arena in empty if own.get(arena, {}).get(by)]:
            _log.warning(
                f"no fish was found in {', '.join(listed)} of {recording}, which the sheet lists. If one is "
                f"there, it may be dead or too faint to see, and {MEANS} lacks it"
            )
        for row in rows:
            ours |= dict.fromkeys(row)
            if row["status"] != EMPTY:
                arena = from_cell(row[ARENA])
                group = recording if by == RECORDING else own.get(arena, {}).get(by, "")
                numbers = {name: as_number(cell) for name, cell in row.items()}
                plots.add(group, f"{recording}, {arena}, id {row['id']}", numbers)
                means.add(group, numbers)

    if corrected:
        ours[_CORRECTIONS] = None
    measures = [name for name in ours if name != ARENA]
    headings = [f"sheet_{name}" if name in ours else name for name in columns]
    with (scratch / TABLE).open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.write(",".join(map(as_cell, (RECORDING, ARENA, *headings, *measures))) + "\n")
        for recording in readable:
            for row in _rows(output / recording):
                row[_CORRECTIONS] = corrected.get(recording, "")
                arena = from_cell(row[ARENA])
                typed = (values[recording].get(arena, {}).get(name, "") for name in columns)
                cells = (*typed, *(row.get(name, "") for name in measures))
                file.write(
                    ",".join((as_cell(recording), as_cell(arena), *map(_number_or_text, cells))) + "\n"
                )
    _write_means(scratch / MEANS, by, means)
    (scratch / PAGE).write_text(plots.page(output.name, len(readable), [*corrected]), encoding="utf-8")


def _write_means(path: Path, by: str, means: GroupMeans) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.write(",".join((as_cell(f"sheet_{by}" if by in _OF_MEANS else by), *_OF_MEANS)) + "\n")
        for group, start, measure, n, mean, sd in means.rows():
            spread = "" if math.isnan(sd) else f"{sd:.7g}"
            file.write(f"{_number_or_text(group)},{start:.7g},{as_cell(measure)},{n},{mean:.7g},{spread}\n")


def _number_or_text(cell: str) -> str:
    return cell if "," not in cell and math.isfinite(as_number(cell)) else as_cell(cell)


def _rows(folder: Path) -> Iterator[dict[str, str]]:
    """The rows of bins.csv, each with columns for its zones and lines."""
    added: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for file, labels in ((ZONES, ("zone",)), (LINES, ("line", "direction"))):
        for row in _read(folder / file) if (folder / file).exists() else ():
            key, label = tuple(map(row.pop, _KEYS)), "_".join(from_cell(row.pop(name)) for name in labels)
            added[key] |= {f"{labels[0]}_{label}_{name}": cell for name, cell in row.items()}
    for row in _read(folder / BINS):
        yield row | added[tuple(row[name] for name in _KEYS)]


def _read(path: Path) -> Iterator[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    return (dict(zip(header, row, strict=True)) for row in rows)
