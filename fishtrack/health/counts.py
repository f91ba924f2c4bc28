"""How many fish are in trouble now. Each count takes in only what has lasted for some seconds."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fishtrack.health.immobility import REST, SPOT, follow_places
from fishtrack.health.states import HEALTHY, is_disease
from fishtrack.tracks import UNKNOWN, Tracks

DISEASE_PATIENCE = 4  # factor on `sustain`, since a disease's state lingers on a healthy fish after a swap
_LEEWAY = 1.7  # cap on a case's seconds, over those needed; under 2, so one fish never counts twice
_SUSPECT = 0.3  # of those needed, from which a case casts doubt on its tank
_REACH = 2.5  # body lengths from a case's place within which a fish is the same case
_DRIFT = 0.5  # body lengths a second at which that place follows: too slow to leave with a passing fish

_CHECKS_A_COUNT = 3  # frames that make one head count, by majority
_FALSELY_FULL = 0.07  # share of head counts in which a false positive may stand in for a missing fish
_LATELY = 60.0  # seconds for which a sign casts doubt on a tank, though it is too young for an alert
_LEAST_LATELY = 5.0  # the same, at least, where the tank has been watched for less

_LEAST_USUAL = 2  # fish; a lone one may well hide for minutes
_FEW = 0.5  # of the usual number, at or under which fish are missing. More may only be out of view
_LEARNING = 10.0  # seconds with fish in view, before their number is the usual one
_MEMORY = 86400.0  # seconds in which the usual number follows a lasting change

_SWIM = 1.0  # body lengths that a fish covers in `_SWIM_SECONDS` if it swims
_SWIM_SECONDS = 20.0


@dataclass(eq=False)
class _Case:
    id: int
    place: complex
    is_disease: bool
    seconds: float = 0.0
    shown: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))


def _centres_and_lengths(boxes: NDArray[np.float64]) -> tuple[NDArray[np.complex128], NDArray[np.float64]]:
    corners = np.ascontiguousarray(boxes).view(complex)
    return corners.mean(axis=1), np.abs(corners[:, 1] - corners[:, 0])


def count_apart(boxes: NDArray[np.float64], others: NDArray[np.float64]) -> int:
    """How many of the boxes have none of the others on their spot."""
    (centres, lengths), (places, _) = _centres_and_lengths(boxes), _centres_and_lengths(others)
    return int((np.abs(centres[:, None] - places) > SPOT * lengths[:, None]).all(axis=1).sum())


class AbnormalCount:
    """Fish whose state has been abnormal for `sustain` seconds, less the time that it was not.

    Dead and turned over add up, because a model that wavers between them still sees a fish in trouble.
    Such a fish hardly moves, and a passer-by often takes its id, so it is known by its place as well.
    """

    def __init__(self, sustain: float) -> None:
        self._sustain = sustain
        self._cases: list[_Case] = []  # oldest first

    def update(self, tracks: Tracks, states: NDArray[np.str_], seconds: float) -> dict[str, list[int]]:
        """Return the ids in each abnormal state. `states` has one for each track."""
        rows = np.flatnonzero((states != HEALTHY) & (states != UNKNOWN) & ~tracks.filled)
        met = self._meet(tracks.id[rows].tolist(), states[rows].tolist(), tracks.xyxy[rows], seconds)
        found = defaultdict(list)
        fading = math.exp(-seconds / self._sustain)
        for case in self._cases:
            needed = self._needed(case)
            case.seconds = min(case.seconds + (seconds if case in met else -seconds), _LEEWAY * needed)
            for state in case.shown:
                case.shown[state] *= fading
            if case.seconds >= needed:
                found[max(case.shown, key=case.shown.__getitem__)].append(case.id)
        self._cases = [case for case in self._cases if case.seconds > 0]
        return found

    @property
    def lately(self) -> Counter[str]:
        """How many fish have been in each state for a good part of the time that an alert needs."""
        cases = [case for case in self._cases if case.seconds >= _SUSPECT * self._needed(case)]
        return Counter(max(case.shown, key=case.shown.__getitem__) for case in cases)

    def _needed(self, case: _Case) -> float:
        return self._sustain * (DISEASE_PATIENCE if case.is_disease else 1)

    def _meet(
        self, ids: list[int], states: list[str], boxes: NDArray[np.float64], seconds: float
    ) -> set[_Case]:
        """Give each abnormal fish a case: by id and place, else by place, else by id, else a new one."""
        if not ids:
            return set()
        centres, lengths = _centres_and_lengths(boxes)
        is_ill, cases = np.array([is_disease(state) for state in states]), self._cases
        is_near = np.abs(centres[:, None] - [case.place for case in cases]) <= _REACH * lengths[:, None]
        fits = 2 * (is_near & ~is_ill[:, None]) + np.equal.outer(ids, [case.id for case in cases])
        fits *= np.equal.outer(is_ill, [case.is_disease for case in cases])
        case_of: dict[int, _Case] = {}
        met: set[_Case] = set()
        for column, row in sorted(np.argwhere(fits.T).tolist(), key=lambda pair: -fits[pair[1], pair[0]]):
            if row not in case_of and cases[column] not in met:
                case_of[row] = cases[column]
                met.add(cases[column])

        for row, (fish, state) in enumerate(zip(ids, states, strict=True)):
            if (case := case_of.get(row)) is None:
                cases.append(case := _Case(fish, centres[row], is_disease(state)))
                met.add(case)
            way = centres[row] - case.place
            case.id = fish
            case.place += way * min(_DRIFT * lengths[row] * seconds / (abs(way) or 1), 1)
            case.shown[state] += seconds
        return met


class MotionlessCount:
    """Places where a fish has rested for `patience` seconds. Ids play little part, as they can swap."""

    def __init__(self, patience: float) -> None:
        self._patience, self._clock = patience, 0.0
        self._rests = np.zeros(0, REST)  # oldest first

    def update(
        self,
        ids: NDArray[np.int64],
        boxes: NDArray[np.float64],
        seconds: float,
        carried: Sequence[int] = (),
        flexing: Sequence[int] = (),
    ) -> tuple[int, NDArray[np.bool_]]:
        """Return how many such places there are, and which of the boxes lie on one.

        `carried` and `flexing` are ids.
        """
        self._clock += seconds
        rests, rest_of = np.append(self._rests, np.zeros(len(ids), REST)), np.empty(len(ids), np.int64)
        boxes, is_carried, flexes = np.ascontiguousarray(boxes), np.isin(ids, carried), np.isin(ids, flexing)
        follow_places(rests, len(self._rests), ids, boxes, is_carried, flexes, self._clock, seconds, rest_of)
        rests["held"] = np.minimum(rests["held"], _LEEWAY * self._patience)
        self._rests, is_still = rests[rests["held"] > 0], rests["held"] >= self._patience
        return int(is_still.sum()), is_still[rest_of]

    @property
    def lately(self) -> int:
        """How many fish have rested for a minute, or for most of the time if that is shorter."""
        least = min(max(0.75 * self._clock, _LEAST_LATELY), _LATELY, self._patience)
        return int((self._rests["held"] >= least).sum())


class Swimming:
    """Whether any fish swims.

    Attributes:
        idle_for: seconds since one was seen to, or infinity.
    """

    def __init__(self) -> None:
        self.idle_for, self._clock = math.inf, 0.0
        self._starts: dict[int, tuple[complex, float]] = {}  # where each id was a while ago, and when

    def update(
        self, ids: list[int], boxes: NDArray[np.float64], seconds: float, carried: Sequence[int]
    ) -> None:
        self._clock, self.idle_for = self._clock + seconds, self.idle_for + seconds
        oldest = self._clock - _SWIM_SECONDS
        self._starts = {
            fish: start for fish, start in self._starts.items() if start[1] >= oldest and fish not in carried
        }
        for fish, centre, length in zip(ids, *_centres_and_lengths(boxes), strict=True):
            if abs(centre - self._starts.setdefault(fish, (centre, self._clock))[0]) > _SWIM * length:
                self.idle_for = 0.0
                del self._starts[fish]


class UsualCount(NamedTuple):
    """The mean number of `fish` in view, over so many `seconds` in which there were any."""

    fish: float = 0.0
    seconds: float = 0.0

    def after(self, present: int, seconds: float) -> "UsualCount":
        """A loss is learnt only over a day, so that it is told first. An empty tank never becomes usual."""
        if not present or not seconds:
            return self
        is_loss = self.seconds >= _LEARNING and present <= _FEW * self.fish
        span = self.seconds if is_loss else min(self.seconds + seconds, _MEMORY)
        return UsualCount(self.fish + (present - self.fish) * seconds / (_MEMORY if is_loss else span), span)


class MissingCount:
    """How many fish were absent from nearly every head count of the last `patience` seconds.

    With no `count`, the `usual` number is learnt, and fish are missing once half of them are.
    """

    def __init__(self, count: int | None, patience: float, usual: UsualCount | None = None) -> None:
        self._count, self._patience, self.usual = count, patience, usual or UsualCount()
        self._counts: deque[tuple[float, int]] = deque()  # when, and how many were present
        self._seen: Counter[int] = Counter()
        self._checks, self._clock, self._missing = 0, 0.0, 0

    @property
    def lately(self) -> int:
        """The same for the last minute, or for all of the time if that is shorter."""
        return self._absent_for(min(_LATELY, self._patience)) if self._clock >= _LEAST_LATELY else 0

    @property
    def are_fewer(self) -> bool:
        """Whether, with no `count`, even the fuller head counts are under the usual number."""
        is_known = not self._count and self._clock >= min(_LATELY, self._patience) and bool(self._counts)
        return is_known and self._present_for(self._patience) < round(self.usual.fish)

    def update(self, ids: list[int], seconds: float, unboxed: int = 0) -> int:
        """`unboxed` fish are known to be there, though they have no id."""
        self._seen.update(ids)
        self._checks, self._clock = self._checks + 1, self._clock + seconds
        if self._checks == _CHECKS_A_COUNT:
            # A majority forgives a miss, and cannot count a fish under both its old id and its new one.
            present = unboxed + sum(2 * checks > _CHECKS_A_COUNT for checks in self._seen.values())
            self.usual = self.usual.after(present, self._clock - (self._counts[-1][0] if self._counts else 0))
            self._counts.append((self._clock, present))
            self._seen, self._checks = Counter(), 0
            while self._counts[0][0] < self._clock - self._patience:
                self._counts.popleft()
            self._missing = self._absent_for(self._patience) if self._clock >= self._patience else 0
        return self._missing

    def _present_for(self, seconds: float) -> int:
        since = self._counts[-1][0] - seconds
        counts = sorted((fish for when, fish in self._counts if when >= since), reverse=True)
        return counts[int(_FALSELY_FULL * len(counts))]

    def _absent_for(self, seconds: float) -> int:
        if not self._counts:
            return 0
        present, usual = self._present_for(seconds), round(self.usual.fish)
        if self._count:
            return max(self._count - present, 0)
        is_known = self.usual.seconds >= _LEARNING and usual >= _LEAST_USUAL
        return usual - present if is_known and present <= _FEW * usual else 0
