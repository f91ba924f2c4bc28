"""A batch's table by treatment: each measure's mean over the fish of a group, in each bin."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

# Columns of a fish's row that say whose it is and when, and measure nothing.
_LABELS = ("arena", "id", "status", "bin_start", "bin_end")


@dataclass
class _Mean:
    """By Welford's method, so that memory does not grow with the fish."""

    n: int = 0
    mean: float = 0.0
    squares: float = 0.0  # of the distances from the mean

    def add(self, value: float) -> None:
        self.n += 1
        step = value - self.mean
        self.mean += step / self.n
        self.squares += step * (value - self.mean)

    @property
    def sd(self) -> float:
        return math.sqrt(self.squares / (self.n - 1)) if self.n > 1 else math.nan


class GroupMeans:
    """Groups and measures keep the order in which they came."""

    def __init__(self) -> None:
        self._means: dict[str, dict[tuple[float, str], _Mean]] = defaultdict(lambda: defaultdict(_Mean))

    def add(self, group: str, row: Mapping[str, float]) -> None:
        """One fish in one bin. A measure that it lacks is NaN, and does not count."""
        for measure, value in row.items():
            if measure not in _LABELS and not math.isnan(value):
                self._means[group][row["bin_start"], measure].add(value)

    def rows(self) -> list[tuple[str, float, str, int, float, float]]:
        """Group, bin_start, measure, n, mean and the sample's standard deviation."""
        return [
            (group, start, measure, each.n, each.mean, each.sd)
            for group, means in self._means.items()
            for (start, measure), each in sorted(means.items(), key=lambda item: item[0][0])
        ]
