"""A run's setup: from the options to the arenas in this picture."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fishtrack.errors import InputError
from fishtrack.experiment.arena_tracker import ArenaTracker
from fishtrack.experiment.setup import Setup, as_setup
from fishtrack.experiment.well_finding import find_wells
from fishtrack.report import tables
from fishtrack.video.frames import FrameSource

OPTIONS = ("scale", "view", "outline", "count", "plate", "corners")  # which stand for keys of a setup
_SAMPLES = 5  # frames, whose median shows the wells without the fish
_CROWDED = 0.5  # the share of the frames in which an arena may have more boxes than its count


def with_options(setup: Any, **options: Any) -> Setup:
    """The setup, if there is one, with the options that were given in place of its keys."""
    given = {name: value for name, value in options.items() if value is not None}
    given |= {name: [*map(float, given[name])] for name in ("outline", "corners") if name in given}
    return Setup(**given) if setup is None else replace(as_setup(setup), **given)


def with_wells(setup: Setup, pictures: FrameSource | None, earlier: Setup | None = None) -> Setup:
    """With a plate's corners, from an earlier setup of this recording or else from its pictures."""
    if not setup.plate or setup.corners is not None:
        return setup
    if earlier and earlier.plate == setup.plate:
        corners, shape = earlier.corners, earlier.well_shape
    elif pictures:
        corners, shape = find_wells(pictures.sample(_SAMPLES, grey=True), setup.plate)
    else:
        raise InputError("there is no picture to find the wells in: give --corners, or corners in the setup")
    return replace(setup, corners=corners, well_shape=setup.well_shape or shape)


def measured_with(folder: Path) -> Setup | None:
    """The setup that a folder's tables follow, which `fishtrack report` may have changed since the run."""
    try:
        return as_setup(json.loads((folder / tables.MEASURED).read_text(encoding="utf-8"))["setup"])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def count_for_detector(setup: Setup) -> int | None:
    """The number of fish helps to part those that touch, which lone ones cannot. A well may be empty, too."""
    counts = [arena.count or 0 for arena in setup.enclosures()]
    return sum(counts) if all(counts) and (len(counts) == 1 or max(counts) > 1) else None


class ArenaChecks:
    """Compares each of several arenas with its count."""

    def __init__(self, tracker: ArenaTracker, is_plate: bool) -> None:
        self._tracker, self._is_plate = tracker, is_plate
        self._counts = np.array([arena.count or np.inf for arena in tracker.arenas])
        self._crowded, self._frames = np.zeros(len(self._counts)), 0

    def see(self) -> None:
        self._crowded += (
            np.bincount(self._tracker.places + 1, minlength=len(self._counts) + 1)[1:] > self._counts
        )
        self._frames += 1

    def empty(self, ids: set[int]) -> list[str]:
        found = {self._tracker.arena_of[fish] for fish in ids}
        return [arena.name for arena in self._tracker.arenas if arena.name not in found]

    def warnings(self, ids: set[int]) -> Iterator[str]:
        arenas, found = self._tracker.arenas, [self._tracker.arena_of[fish] for fish in ids]
        if names := [
            each.name for each, n in zip(arenas, self._crowded, strict=True) if n > _CROWDED * self._frames
        ]:
            yield (
                f"most frames have boxes beyond the count in {', '.join(names)}, which were dropped: "
                "raise the count, or if they are not fish, exclude them"
            )
        least = 1 if self._is_plate else 0  # an empty well is usual
        if names := [each.name for each in arenas if least <= found.count(each.name) < (each.count or 1)]:
            yield f"fewer fish than expected were found in {', '.join(names)}"
