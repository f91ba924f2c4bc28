"""What deserves a look: states from the detector, and behaviour that needs no classifier."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fishtrack.health.measures import Measures, ratio
from fishtrack.health.movement import MOTIONLESS_AFTER
from fishtrack.health.states import DEAD, HEALTHY, TURNED_OVER, by_priority
from fishtrack.kernels.records import Floats, Integers, Records
from fishtrack.tracks import UNKNOWN

OFF_BALANCE, MOTIONLESS, SLOWED = "off balance", "motionless", "slowed"
LEAST_STATE = 1.0  # seconds in a state, or half of a shorter recording
WINDOW = 32.0  # seconds over which activity is compared; a power of two, as the bins are
FAR_BELOW = 0.3
_LEAST_ACTIVE = 0.2  # body lengths a second; a slower fish or group gives nothing to compare with


class Sign(NamedTuple):
    """One thing that was seen of one fish, however often.

    Attributes:
        kind: a health state, `OFF_BALANCE`, `MOTIONLESS` or `SLOWED`.
        is_state: whether the detector's classes gave it.
        start, end: when it was first and last seen.
        seconds: how long it lasted in all.
        frame, time, box: a moment that shows it.
    """

    id: int
    kind: str
    is_state: bool
    start: float
    end: float
    seconds: float
    frame: int
    time: float
    box: Floats


def find_signs(measures: Measures) -> list[Sign]:
    """The gravest first, and of one kind the longest first."""
    entries, states = measures.log.entries, measures.log.states
    signs = []
    for state in reversed(by_priority(states)):
        if state not in (UNKNOWN, HEALTHY):
            found = _for_each_fish(entries[entries["state"] == states.index(state)], state, is_state=True)
            signs += [sign for sign in found if sign.seconds >= min(LEAST_STATE, measures.log.duration / 2)]
    classed = [sign.id for sign in signs if sign.kind in (DEAD, TURNED_OVER)]
    signs += _for_each_fish(
        entries[(entries["off_balance"] > 0) & ~np.isin(entries["id"], classed)], OFF_BALANCE
    )
    resting = _for_each_fish(entries[entries["motionless"] > 0], MOTIONLESS)
    slowed = _for_each_fish(entries[_is_slow(measures)], SLOWED)
    # A fish that has stopped has also slowed, and is listed once.
    stopped = {sign.id: sign.seconds for sign in resting}
    return [*signs, *resting, *(sign for sign in slowed if sign.seconds > 2 * stopped.get(sign.id, 0))]


def _for_each_fish(entries: Records, kind: str, *, is_state: bool = False) -> list[Sign]:
    signs = []
    for own in split_by_id(entries):
        start, seconds = own["time"].min(), own["seen"].sum()
        if kind == MOTIONLESS and not is_state:  # each rest was under way before it counted as one
            start = own["start"].min()
            seconds += MOTIONLESS_AFTER * len(np.unique(own["start"]))
            seconds = min(seconds, own["end"].max() - start)
        shown = own[min(1, len(own) - 1)]  # just after the onset, when a change of state is complete
        moment = int(shown["frame"]), float(shown["time"]), shown["box"]
        signs.append(Sign(int(shown["id"]), kind, is_state, start, own["end"].max(), seconds, *moment))
    return sorted(signs, key=lambda sign: -sign.seconds)


def split_by_id(records: Records) -> Iterator[Records]:
    """The records of each fish in turn, from records that are sorted by id."""
    return filter(len, np.split(records, np.flatnonzero(np.diff(records["id"])) + 1))


def _is_slow(measures: Measures) -> Integers:
    """The entries of windows in which a fish was far slower than it had been, and than the others were."""
    log = measures.log
    width = max(WINDOW, log.bin_width)
    window_of_entry = log.entries["bin"] // round(width / log.bin_width)
    windows = window_of_entry.max(initial=0) + 1
    keys, key_of_entry = np.unique(measures.fish_of_entry * windows + window_of_entry, return_inverse=True)
    fish, window = np.divmod(keys, windows)
    seen = np.bincount(key_of_entry, log.entries["seen"])
    distance = np.bincount(key_of_entry, log.entries["distance"]) / measures.body_lengths[fish]
    others_seen = np.bincount(window, seen)[window] - seen
    others = ratio(
        np.bincount(window, distance)[window] - distance, others_seen * (others_seen >= WINDOW / 2)
    )

    is_slow = np.zeros(len(keys), bool)
    usual_distance, usual_seen = np.zeros((2, len(measures.ids)))
    for now in range(windows):
        rows = np.flatnonzero((window == now) & (seen >= WINDOW / 2))
        expected = np.minimum(ratio(usual_distance[fish[rows]], usual_seen[fish[rows]]), others[rows])
        is_slow[rows] = (expected >= _LEAST_ACTIVE) & (distance[rows] < FAR_BELOW * expected * seen[rows])
        rows = rows[~is_slow[rows]]  # a slow spell must not become the fish's usual pace
        usual_distance[fish[rows]] += distance[rows]
        usual_seen[fish[rows]] += seen[rows]
    return np.flatnonzero(is_slow[key_of_entry])
