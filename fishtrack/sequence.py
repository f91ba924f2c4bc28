"""Track a whole recording."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from fishtrack.tracker import Tracker
from fishtrack.tracks import Tracks


class Crossing(NamedTuple):
    frame: int
    time: float
    ids: tuple[int, int]
    confidence: float


class Results(list[Tracks]):
    crossings: list[Crossing]


class Recording(Tracker):
    def refine(self, progress: Any = None) -> Results:
        raise NotImplementedError


def track_sequence(dets_per_frame: Iterable[Any], method: str = "fish", **options: Any) -> list[Tracks]:
    tracker = Tracker(method, **options)
    return [tracker.update(dets) for dets in dets_per_frame]
