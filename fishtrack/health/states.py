"""Which health state each of a detector's classes stands for."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fishtrack.common.inputs import ClassNames, class_list
from fishtrack.common.options import OptionError, check_choice
from fishtrack.tracks import UNKNOWN

HEALTHY, ROTTEN_TAIL, TURNED_OVER, DEAD = "healthy", "rotten tail", "turned over", "dead"
MAX_STATES = 16

_SPELLINGS = {
    HEALTHY: ("healthy", "health", "normal", "alive", "live", "living"),
    ROTTEN_TAIL: ("rottentail", "tailrot", "finrot"),
    "diseased": ("diseased", "disease", "sick", "ill", "unhealthy", "abnormal"),
    TURNED_OVER: ("turnedover", "turnover", "overturned", "upsidedown", "bellyup", "flipped"),
    DEAD: ("dead", "death"),
}
_STATE_OF = {spelling: state for state, spellings in _SPELLINGS.items() for spelling in spellings}


def _usual_state(name: str) -> str | None:
    """Read "Dead_Fish", "rotten-tail" or "aliveGuppy" as labelling tools have them."""
    letters = re.sub(r"[\W_]+", "", name.casefold())
    return _STATE_OF.get(re.sub("(?:gold|zebra)?fish(?:es)?|guppy|guppies", "", letters))


def states_of(classes: ClassNames | None, states: Mapping[str, str] | None) -> list[str]:
    """Return each class's state. `states` gives it where the usual reading of a name will not do."""
    if (classes := class_list(classes)) is None:
        if states:
            raise OptionError(
                "states= maps class names to states, so it needs classes=, the detector's names"
            )
        return []
    given = dict(states or {})
    for name, state in given.items():
        check_choice("class", name, classes)
        if not isinstance(state, str) or not state.strip():
            raise OptionError(f"The state of {name!r} must be a name such as 'dead', not {state!r}")
        given[name] = state.strip()
    found = [
        _usual_state(given[name]) or given[name] if name in given else _usual_state(name) or UNKNOWN
        for name in classes
    ]
    if len({UNKNOWN, *found}) > MAX_STATES:
        raise OptionError(
            f"The classes have {len(set(found))} health states, and the limit is {MAX_STATES - 1}"
        )
    return found


def by_priority(states: Sequence[str]) -> list[str]:
    """The distinct states, from unknown up to the gravest. A user's own states rank with rotten tail."""
    rank = {UNKNOWN: 0, HEALTHY: 1, TURNED_OVER: 3, DEAD: 4}
    return sorted(dict.fromkeys([UNKNOWN, *states]), key=lambda state: rank.get(state, 2))


def is_down(states: NDArray[np.str_]) -> NDArray[np.bool_]:
    """Whether each fish is classed as one that cannot swim."""
    return (states == DEAD) | (states == TURNED_OVER)


def is_disease(state: str) -> bool:
    return state not in (UNKNOWN, HEALTHY, TURNED_OVER, DEAD)
