"""Each fish over time: its state, and its speed."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fishtrack.health.measures import Measures, ratio
from fishtrack.health.signs import MOTIONLESS, OFF_BALANCE
from fishtrack.health.states import HEALTHY
from fishtrack.health.statistics import LONGEST_GAP
from fishtrack.kernels.records import Integers
from fishtrack.report.charts import Curve, bands, curve
from fishtrack.report.page import tone_of
from fishtrack.tracks import UNKNOWN

_UNSEEN = -1
_SPEED_POINTS, _SPEED_SECONDS = 48, 0.5  # at most so many points, each of at least so long


class Timeline:
    """A row of bins for each fish that is `shown`, which are places in `measures.ids`."""

    def __init__(self, measures: Measures, shown: Integers) -> None:
        log = measures.log
        row_of_fish = np.full(len(measures.ids), -1)
        row_of_fish[shown] = np.arange(len(shown))
        rows = row_of_fish[measures.fish_of_entry]
        self._rows, self._entries = rows[rows >= 0], log.entries[rows >= 0]
        self._distances = measures.entry_distances[rows >= 0]
        self._shape, self._bin_width = (len(shown), max(len(measures.group["time"]), 1)), log.bin_width
        self._names = [*(["seen"] if log.states == [UNKNOWN] else log.states), MOTIONLESS, OFF_BALANCE]
        self._tones = [*map(tone_of, log.states), "sign", tone_of(OFF_BALANCE)]
        self._kinds = _bridged(self._commonest_kinds(log.states), LONGEST_GAP / log.bin_width)

    def legend(self) -> dict[str, str]:
        """What each tone stands for."""
        names = defaultdict(list)
        for kind in np.unique(self._kinds[self._kinds != _UNSEEN]):
            names[self._tones[kind]].append(self._names[kind])
        return {tone: ", ".join(meanings) for tone, meanings in names.items()}

    def bands(self) -> Iterator[dict[str, str]]:
        """For each fish, path data of horizontal strokes, by tone."""
        return (bands(kinds, self._tones) for kinds in self._kinds)

    def speeds(self) -> Iterator[Curve]:
        """A curve for each fish, all to one scale."""
        fish, bins = self._shape
        step = max(-(-bins // _SPEED_POINTS), int(_SPEED_SECONDS / self._bin_width))
        sums = np.zeros((fish, -(-bins // step), 2))
        amounts = np.column_stack((self._distances, self._entries["seen"]))
        np.add.at(sums, (self._rows, self._entries["bin"] // step), amounts)
        speeds = ratio(sums[..., 0], sums[..., 1])
        top = np.quantile(known, 0.99) if len(known := speeds[np.isfinite(speeds)]) else None
        return (curve(row, top) for row in speeds)

    def _commonest_kinds(self, states: list[str]) -> Integers:
        """What each fish was for most of each bin. An illness outranks balance, and that a rest."""
        entries = self._entries
        is_quiet = np.array([state in (UNKNOWN, HEALTHY) for state in states], bool)[entries["state"]]
        kinds = np.where(is_quiet & (entries["motionless"] > 0), len(states), entries["state"])
        kinds[is_quiet & (entries["off_balance"] > 0)] = len(states) + 1
        votes = np.zeros((*self._shape, len(self._names)))
        np.add.at(votes, (self._rows, entries["bin"], kinds), entries["boxes"])
        return np.where(votes.any(axis=2), votes.argmax(axis=2), _UNSEEN)


def _bridged(kinds: Integers, longest: float) -> Integers:
    """Carry each kind over the gaps that are too short to interrupt a measure."""
    bins = np.arange(kinds.shape[1])
    before = np.maximum.accumulate(np.where(kinds == _UNSEEN, 0, bins), axis=1)
    after = np.minimum.accumulate(np.where(kinds == _UNSEEN, np.inf, bins)[:, ::-1], axis=1)[:, ::-1]
    return np.where(after - before <= longest, np.take_along_axis(kinds, before, axis=1), kinds)
