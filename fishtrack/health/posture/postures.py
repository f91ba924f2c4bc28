"""Sample a tank's bodies a few times a second, and weigh the evidence that a fish is off balance."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from fishtrack.health.posture.flanks import ODD, Backs
from fishtrack.health.posture.marks import MARK, NO_MARKS
from fishtrack.health.posture.motion import HEADWAY, Motions
from fishtrack.health.posture.samples import SLENDER, sample_bodies
from fishtrack.health.posture.uprightness import Uprightness
from fishtrack.health.states import is_down
from fishtrack.kernels.records import Floats, Image, Records, Singles, record
from fishtrack.tracks import Tracks

_PERIOD = 0.3  # seconds between two sampled frames, at least
_MOST_A_SECOND = 200  # samples, past which the period grows
_MOST_WAITING = 4096  # samples

_LEVEL = 0.5  # mean cosine of twice the swimmers' heading, from which the view may be from the side
_CRUISING = 0.1  # body lengths a second along its axis, from which a fish's heading counts
_FEWEST_HEADINGS = 100  # samples, before the view can be known not to be from the side
_MEMORY = 20_000  # samples, over which that mean is taken

# Evidence is from -1 to 1, and is summed over seconds. It is what a score has beyond one of these.
_PLAINLY_INVERTED = 0.1
_PLAINLY_A_FISH = 0.3  # for a box that has never moved, and for a body on end: a stone or a stem may be so
_FLANK = 0.5  # the evidence of an odd body from above
_FADING = 6.0  # seconds in which the sum fades, so that faint evidence never adds up, however long it lasts
_PROOF, _PLAIN = 1.3, 2.2  # sums that make a mark, and that count towards an alert
_LOST = 10.0  # seconds out of sight, after which a fish's evidence is dropped
_LONGEST_RUN_UP = 20  # samples

# One sample, while it waits for a fit. `trust` is the weight of its evidence.
_WAITING = record(
    id=np.int64, mark=MARK, seconds=float, oddness=float, trust=float,
    **dict.fromkeys(("has_moved", "can_teach", "is_steep", "is_on_end", "is_clean"), bool),
)  # fmt: skip


@dataclass
class _Case:
    evidence: float = 0.0
    last_seen: float = 0.0
    unproven: deque[Records] = field(default_factory=lambda: deque(maxlen=_LONGEST_RUN_UP))


class Postures:
    """Give it every frame with `see`, and call `weigh` for the marks.

    A live camera weighs at once. A recording waits until it `is_full`, so that its first seconds are
    judged by what the later ones teach.

    Attributes:
        carried: the ids that a current carried in the latest sampled frame.
        flexing: those that hardly moved in it, but kept changing their posture.
    """

    def __init__(self) -> None:
        self.carried: list[int] = []
        self.flexing: list[int] = []
        self._motions, self._backs, self._uprightness = Motions(), Backs(), Uprightness()
        self._waiting: list[tuple[Records, Singles]] = []
        self._cases: dict[int, _Case] = {}
        self._due, self._count = -np.inf, 0
        self._level, self._swimmers = 0.0, 0

    @property
    def is_full(self) -> bool:
        return self._count >= _MOST_WAITING

    @property
    def is_from_side(self) -> bool:
        return self._level >= _LEVEL and self._uprightness.is_reliable

    @property
    def _may_be_from_side(self) -> bool:
        return bool(self._level >= _LEVEL or self._swimmers < _FEWEST_HEADINGS)

    @property
    def is_learnt(self) -> bool:
        """Whether some fish's balance can be judged."""
        return self.is_from_side or self._backs.is_learnt

    @property
    def off_balance(self) -> list[int]:
        """The ids that are plainly so, as of the latest `weigh`."""
        return [fish for fish, case in self._cases.items() if case.evidence >= _PLAIN]

    def see(self, frame: int, time: float, image: Image, tracks: Tracks) -> None:
        if time < self._due:
            return
        if not len(tracks):
            self.carried, self.flexing = [], []
            return
        period = max(_PERIOD, len(tracks) / _MOST_A_SECOND)
        self._due, rows = time + period, np.flatnonzero(~tracks.filled)
        boxes, may_be_from_side = np.column_stack((tracks.xyxy, tracks.score))[rows], self._may_be_from_side
        samples = sample_bodies(image, boxes, from_above=not self.is_from_side, from_side=may_be_from_side)
        is_shown = samples["length"] > 0
        rows, samples = rows[is_shown], samples[is_shown]
        ids, waiting = tracks.id[rows], np.zeros(len(rows), _WAITING)
        motions, marks = self._motions.update(ids, samples, time), waiting["mark"]
        self.carried, self.flexing = ids[motions["is_carried"]].tolist(), ids[motions["flexes"]].tolist()
        marks["frame"], marks["box"] = frame, tracks.xyxy[rows]
        marks["carried"], marks["flexing"] = motions["is_carried"], motions["flexes"]
        marks["seconds"] = 1.5 * np.maximum(motions["seconds"], period)  # until the next sample, with leeway
        marks["time"], waiting["id"], waiting["seconds"] = time, ids, motions["seconds"]
        # A box that the detector doubts more than the others is often on a fin, or on two fish.
        waiting["trust"] = (boxes[is_shown, 4] / max(np.median(tracks.score), 1e-9)).clip(0, 1)
        waiting["has_moved"], waiting["is_steep"] = motions["has_moved"], samples["steep"]
        is_suspect = motions["is_carried"] | is_down(tracks.state[rows]) | samples["steep"]
        waiting["can_teach"] = may_be_from_side & ~is_suspect
        waiting["is_on_end"] = samples["steep"] & samples["whole"] & (motions["headway"] < HEADWAY)
        is_clean = waiting["is_clean"] = samples["clean"] & motions["has_moved"]
        if not self.is_from_side:
            waiting["oddness"][is_clean] = self._backs.judge(ids[is_clean], samples[is_clean], time)
        self._note_headings(
            samples["heading"][(motions["headway"] >= _CRUISING) & (samples["elongation"] >= SLENDER)]
        )
        self._waiting.append((waiting, samples["descriptor"]))
        self._count += len(waiting) + 1

    def weigh(self) -> Records:
        """Judge the samples that wait. Returns the MARKs of those that show any sign."""
        if not self._waiting:
            return NO_MARKS
        waiting, descriptors = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting, self._count = [], 0
        evidence = self._evidence_from_side(waiting, descriptors) if self._level >= _LEVEL else None
        if evidence is None:
            evidence = np.where(waiting["oddness"] >= ODD, _FLANK, -1.0 * waiting["is_clean"])
        proven = np.array([*self._sum_up(waiting, evidence)], MARK)
        proven["off_balance"], proven["carried"], proven["flexing"] = True, False, False
        marks = waiting["mark"]
        return np.concatenate((marks[marks["carried"] | marks["flexing"]], proven))

    def _note_headings(self, headings: Floats) -> None:
        if count := len(headings):
            self._swimmers = max(min(self._swimmers + count, _MEMORY), count)
            self._level += (np.cos(2 * headings).mean() - self._level) * count / self._swimmers

    def _evidence_from_side(self, waiting: Records, descriptors: Singles) -> Floats | None:
        model, ids, is_example = self._uprightness, waiting["id"], waiting["can_teach"]
        if was_reliable := model.is_reliable:
            is_example = is_example & ((scores := model.score(descriptors)) > -_PLAINLY_A_FISH)
        model.learn(ids[is_example], waiting["mark"]["time"][is_example], descriptors[is_example])
        model.fit_if_due()
        if not model.is_reliable:
            return None
        scores = scores if was_reliable else model.score(descriptors)
        has_moved = np.isin(ids, ids[waiting["has_moved"]])
        inverted = -scores - np.where(has_moved, _PLAINLY_INVERTED, _PLAINLY_A_FISH)
        # Head-on, a fish is tall too, but only one on end has a back to one side and a belly to the other.
        on_end = np.abs(scores) * waiting["is_on_end"] - _PLAINLY_A_FISH
        return np.where(waiting["is_steep"], on_end, inverted)

    def _sum_up(self, waiting: Records, evidence: Floats) -> Iterator[Records]:
        """A cumulative sum for each fish. Once it is proof, yields the marks since it began to rise."""
        gains = evidence * waiting["trust"] * waiting["seconds"]
        fadings = np.exp(-waiting["seconds"] / _FADING)
        ids, times = waiting["id"].tolist(), waiting["mark"]["time"].tolist()
        for row, (fish, time, gain) in enumerate(zip(ids, times, gains.tolist(), strict=True)):
            case = self._cases.pop(fish, None)
            if case is None or time - case.last_seen > _LOST:
                case = _Case()
            case.evidence, case.last_seen = case.evidence * fadings[row] + gain, time
            if case.evidence > 0:
                self._cases[fish] = case
                case.unproven.append(waiting["mark"][row].copy())
                while case.evidence >= _PROOF and gain > 0 and case.unproven:
                    yield case.unproven.popleft()
        self._cases = {
            fish: case for fish, case in self._cases.items() if self._due - case.last_seen <= _LOST
        }
