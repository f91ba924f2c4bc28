"""From tracks to episodes: the stretches of time in which some fish are in trouble.

An episode is a number of fish, not an id. So a fish that changes its id, or is met again after a
restart, leaves the number as it was, and only a rise is news.
"""

import math
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fishtrack.common.options import Options, option
from fishtrack.health.counts import (
    DISEASE_PATIENCE,
    AbnormalCount,
    MissingCount,
    MotionlessCount,
    Swimming,
    UsualCount,
    count_apart,
)
from fishtrack.health.posture.postures import Postures
from fishtrack.health.signs import MOTIONLESS, OFF_BALANCE
from fishtrack.health.states import DEAD, HEALTHY, TURNED_OVER, is_disease, is_down
from fishtrack.kernels.records import Image
from fishtrack.tracks import UNKNOWN, Tracks

MISSING, TOO_MANY = "missing", "too many"

_CHECKS = 30  # most checks in `sustain` seconds: states change slowly, so more would only cost time
_FEWEST_CHECKS = 5  # checks that an alert needs, however far apart the frames are
_GATHERING = 0.15  # of `sustain`: the wait for other fish to join the same alert
_ELSEWHERE = 3  # body lengths from earlier dead fish, beyond which a dead fish is another one


@dataclass(frozen=True)
class AlertRules(Options):
    """How long something must last, in seconds of a usable picture."""

    sustain: float = option(14.0, 0.1, 86400)
    """Dead, turned over or off balance. A disease needs eight times as long."""
    motionless_after: float = option(300.0, 0.1, 86400)
    missing_after: float = option(300.0, 0.1, 86400)
    clear_after: float = option(600.0, 0.1, 86400)
    """Without the sign, before its episode is over and a new one can begin."""
    too_many: int | None = option(None, 1)
    """This many fish with any sign but absence, all at once, are an episode of their own."""


class Change(NamedTuple):
    """An episode's `level` rose, which is an alert, or fell. Of its `count` fish, `ids` are known.

    A rise is no alert if it `is_told` already, under another kind.
    """

    kind: str
    level: int
    is_alert: bool
    count: int = 0  # type: ignore[assignment]
    ids: Sequence[int] = ()
    is_told: bool = False


class Episode:
    """A `level` that follows a count up after `rise` seconds, and down after `fall` seconds in a row."""

    def __init__(self, rise: float, fall: float, level: int = 0) -> None:
        self.level, self.seconds_below = level, 0.0
        self._rise, self._fall = rise, fall
        self._seconds_above, self._peak = 0.0, 0

    def update(self, count: int, seconds: float) -> int:
        """Return by how much the level changed."""
        before = self.level
        self._seconds_above = max(self._seconds_above + (seconds if count > before else -seconds), 0.0)
        self.seconds_below = self.seconds_below + seconds if count < before else 0.0
        self._peak = max(self._peak, count) if count < before else 0
        if count > before and self._seconds_above >= self._rise:
            self.level, self._seconds_above = count, 0.0
        elif self.seconds_below >= self._fall:
            self.level, self.seconds_below, self._peak = self._peak, 0.0, 0
        return self.level - before


def sees_every_fish(states: Collection[str]) -> bool:
    """False for a detector that boxes only fish in trouble. `states` are its classes'."""
    return not states or HEALTHY in states or UNKNOWN in states


class Episodes:
    """Follows one tank. Give it only frames in which the fish can be seen: time stands still between them.

    Args:
        states: The health state of each of the detector's classes.
        count: The number of fish, if a single missing one is to be noticed.
        ignore: Kinds that raise no alert of their own.
        levels: The episodes that were open when an earlier run ended.
        usual: The number of fish that it had learnt.
        has_pictures: Whether `update` will get them, so that postures can be judged.

    Attributes:
        unwell: How many fish are dead, diseased, turned over, off balance or motionless now.
        still: The boxes of the motionless ones, at the latest check.
        found_again: The boxes of other fish that were motionless and are still there. The caller sets it.
    """

    def __init__(
        self,
        rules: AlertRules,
        states: Collection[str] = (),
        *,
        count: int | None = None,
        ignore: Collection[str] = (),
        levels: Mapping[str, int] | None = None,
        usual: UsualCount | None = None,
        has_pictures: bool = False,
    ) -> None:
        self._rules, self._count, self._ignore = rules, count, ignore
        waits = {
            state: rules.sustain * (DISEASE_PATIENCE if is_disease(state) else 1)
            for state in states
            if state not in (HEALTHY, UNKNOWN)
        }
        if sees_every_fish(states) and MOTIONLESS not in ignore:
            waits[MOTIONLESS] = rules.motionless_after
        self._sees_postures = has_pictures and sees_every_fish(states)
        if self._sees_postures and OFF_BALANCE not in ignore:
            waits[OFF_BALANCE] = rules.sustain
        if rules.too_many:
            waits[TOO_MANY] = max(waits.values(), default=0)
        if sees_every_fish(states):
            waits[MISSING] = rules.missing_after
        # A disease is briefly counted twice when its fish swaps ids, so that number must hold for longer.
        rises = {state: waits[state] for state in states if is_disease(state)}
        gathering, levels = _GATHERING * rules.sustain, levels or {}
        # After a restart a count needs its wait to build up again, and the episode must outlast that.
        self.by_kind = {
            kind: Episode(rises.get(kind, gathering), wait + rules.clear_after, levels.get(kind, 0))
            for kind, wait in waits.items()
            if kind not in ignore
        }
        self._time, self._swimming = -math.inf, Swimming()
        self._missing_count = MissingCount(count, rules.missing_after, usual)
        self.forget()

    @property
    def usual(self) -> UsualCount:
        return self._missing_count.usual

    @property
    def have_swum(self) -> bool:
        """Whether some fish swam within `motionless_after`, or ever if these fish are allowed to rest."""
        return self._swimming.idle_for < (
            self._rules.motionless_after if MOTIONLESS in self.by_kind else math.inf
        )

    @property
    def are_fewer(self) -> bool:
        """Whether fewer fish than usual are seen, though not so few that they count as missing."""
        episode = self.by_kind.get(MISSING)
        return episode is not None and not episode.level and self._missing_count.are_fewer

    @property
    def suspected(self) -> dict[str, int]:
        """How many fish show each sign that has no episode, as it has not lasted long enough."""
        counts = {MOTIONLESS: self._motionless.lately, MISSING: self._missing_count.lately}
        counts |= {OFF_BALANCE: self._off_balance.lately.total(), **self._abnormal.lately}
        counts = {kind: count for kind, count in counts.items() if count and kind in self.by_kind}
        return {kind: count for kind, count in counts.items() if not self.by_kind[kind].level}

    @property
    def knows_balance(self) -> bool:
        """Whether it has learnt how these fish hold themselves."""
        return self._postures.is_learnt

    def forget(self) -> None:
        """Drop the evidence, as for a new view or a new day. Open episodes stay open."""
        self._abnormal = AbnormalCount(self._rules.sustain)
        self._postures, self._off_balance = Postures(), AbnormalCount(self._rules.sustain)
        self._motionless = MotionlessCount(self._rules.motionless_after)
        self._missing_count = MissingCount(self._count, self._rules.missing_after, self.usual)
        self._dead: deque[NDArray[np.float64]] = deque(maxlen=_CHECKS)  # where they lay lately
        self.unwell, self.still, self.found_again = 0, np.empty((0, 4)), np.empty((0, 4))

    def update(self, tracks: Tracks, time: float, image: Image | None = None) -> list[Change]:
        """Take in a frame's tracks, at `time` seconds."""
        if self._sees_postures and image is not None:
            self._postures.see(0, time, image, tracks)
            self._postures.weigh()
        if time - self._time < self._rules.sustain / _CHECKS:
            return []
        seconds, self._time = min(time - self._time, self._rules.sustain / _FEWEST_CHECKS), time
        changes = []
        for kind, count, ids in self._counts(tracks, seconds):
            if episode := self.by_kind.get(kind):
                if kind == DEAD:
                    self._notice_another_death(episode, tracks.xyxy[np.isin(tracks.id, ids)])
                level = count >= (self._rules.too_many or math.inf) if kind == TOO_MANY else count
                if step := episode.update(int(level), seconds):
                    is_told = step > 0 and kind == MOTIONLESS and self._were_told(count, ids)
                    changes.append(Change(kind, episode.level, step > 0 and not is_told, count, ids, is_told))
        return changes

    def _were_told(self, count: int, still: list[int]) -> bool:
        """Whether the motionless fish are those of an alert for their balance. A death gives one alert."""
        told = self.by_kind[OFF_BALANCE].level if OFF_BALANCE in self.by_kind else 0
        return count <= min(told, len({*still} & {*self._postures.off_balance}))

    def _counts(self, tracks: Tracks, seconds: float) -> Iterator[tuple[str, int, list[int]]]:
        """Each kind, the number of fish, and the ids that are known."""
        suspects, is_seen = self._abnormal.update(tracks, tracks.state, seconds), ~tracks.filled
        could_swim, carried = is_seen & ~is_down(tracks.state), self._postures.carried
        if OFF_BALANCE in self.by_kind:
            is_off = could_swim & np.isin(tracks.id, self._postures.off_balance)
            found = self._off_balance.update(tracks, np.where(is_off, TURNED_OVER, UNKNOWN), seconds)
            suspects[OFF_BALANCE] = found.get(TURNED_OVER, [])
        for state in self.by_kind:
            if state not in (MOTIONLESS, MISSING, TOO_MANY):
                yield state, len(suspects.get(state, ())), suspects.get(state, [])
        unwell = {fish for ids in suspects.values() for fish in ids}
        self._swimming.update(tracks.id[is_seen].tolist(), tracks.xyxy[is_seen], seconds, carried)
        out_of_view = 0
        if MOTIONLESS in self.by_kind:
            count, is_still = self._motionless.update(
                tracks.id[could_swim], tracks.xyxy[could_swim], seconds, carried, self._postures.flexing
            )
            still = tracks.id[could_swim][is_still].tolist()
            self.still = tracks.xyxy[could_swim][is_still]
            counted = np.concatenate((self.still, tracks.xyxy[is_seen & ~could_swim]))
            count = max(count, len(still) + count_apart(self.found_again, counted))
            yield MOTIONLESS, count, still
            unwell.update(still)
            out_of_view = max(count - len(still), 0)
        self.unwell = len(unwell) + out_of_view
        yield TOO_MANY, self.unwell, sorted(unwell)
        if episode := self.by_kind.get(MISSING):
            unboxed = count_apart(self.found_again, tracks.xyxy[is_seen])
            missing = self._missing_count.update(tracks.id[is_seen].tolist(), seconds, unboxed)
            # A learnt number is too rough to tell of each further fish.
            yield MISSING, episode.level if missing and episode.level and not self._count else missing, []

    def _notice_another_death(self, episode: Episode, boxes: NDArray[np.float64]) -> None:
        """A dead fish was taken out, and one turns up elsewhere: the number is the same, the fish not."""
        if len(boxes) < max(episode.level, 1):
            return
        if self._dead and episode.seconds_below > 2 * self._rules.sustain:
            gaps = np.linalg.norm(boxes[:, None, :2] - np.concatenate(self._dead)[:, :2], axis=2).min(axis=1)
            lengths = np.linalg.norm(boxes[:, 2:] - boxes[:, :2], axis=1)
            episode.level = min(episode.level, int((gaps <= _ELSEWHERE * lengths).sum()))
        self._dead.append(boxes)
