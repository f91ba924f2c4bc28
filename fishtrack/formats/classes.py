"""Class numbers for files that name their classes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fishtrack.common.inputs import class_list
from fishtrack.errors import InputError
from fishtrack.formats.cells import each, from_cell
from fishtrack.formats.saved import FILE, read_about

_MOST_NUMBERED = 100_000  # a class number above this is a species code, and no place in a list


def as_class_names(cells: NDArray[np.object_]) -> NDArray[np.object_]:
    """A spreadsheet's no-break space, or a doubled one, must not make a second class. Nor must 0.0 for 0."""
    return each(lambda cell: re.sub(r"^(\d+)\.0$", r"\1", " ".join(from_cell(cell).split())), cells)


def is_number(name: str) -> bool:
    """A detector with no names has its class numbers written in their place."""
    return name.isdecimal() and len(name) < 10


def number_classes(
    names: NDArray[np.object_], known: Sequence[str] = ()
) -> tuple[NDArray[np.int64], list[str]]:
    """Each name's number, and the names by number: those `known`, then others in alphabetical order."""
    listed = names.tolist()
    distinct = set(listed) - {"", *known}
    numbers = {name: int(name) for name in distinct if is_number(name)}
    classes = [*known]
    if distinct - numbers.keys():
        numbers = {name: number for name, number in numbers.items() if number < _MOST_NUMBERED}
        classes += map(str, range(len(classes), max(numbers.values(), default=-1) + 1))
        classes += sorted(distinct - numbers.keys())
    numbers |= {name: number for number, name in reversed([*enumerate(classes)])}
    numbers.setdefault("", 0)
    return np.fromiter(map(numbers.__getitem__, listed), np.int64, len(listed)), classes


def name_classes(numbers: NDArray[np.int64], names: NDArray[np.object_]) -> list[str] | None:
    """The names by number, from a file that has both, or None if its numbers do not tell them apart."""
    pairs = set(zip(numbers.tolist(), names.tolist(), strict=True))
    name_of = dict(pairs)
    is_usable = len(name_of) == len(pairs) and all(0 <= number < _MOST_NUMBERED for number in name_of)
    return class_list(name_of) if is_usable else None


def classes_of_run(tracks: Path) -> list[str]:
    """The detector's class names, if these tracks lie in a run's folder."""
    with suppress(InputError, OSError):  # the tracks are whole without it
        return read_about(tracks.with_name(FILE)).get("classes") or []
    return []
