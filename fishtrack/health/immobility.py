"""The one rule for immobility, which the report applies to each id and the watch to each place.

A fish rests until it swims: it leaves its spot, or turns on it. The spot drifts and turns with the fish, as
slowly as a gentle current carries a dead one, and at any pace while the picture shows that the body is
carried. While it shows that the body flexes, the spot is smaller and slower, so a fish that holds its station
soon leaves it. Flexing alone ends no rest, since ripples and passers-by change a dead fish's picture too.
Lengths are in body lengths, and times in seconds.
"""

import math

from fishtrack.kernels.jit import entry, loop
from fishtrack.kernels.records import Floats, Integers, Record, Records, record

SPOT = 0.5  # radius
_DRIFT = 0.03  # a second, along the body's axis, at which the spot follows. Sideways it follows faster
_FLEXING_SPOT, _FLEXING_DRIFT = 0.2, 0.015  # those two, for a body that flexes
_TURN, _SPIN = 0.4, 0.03  # radians that make another posture, and radians a second that the spot follows
_SAME_LENGTH = 0.2  # a box whose diagonal changes by more is part of a fish, or two, unless the body flexes
_SAME_PLACE = 0.1  # from the spot's centre, within which a fish under a new id is the one that rested
_DISTURBANCE = 2.0  # a fish that swims over a motionless one can drag its box away for this long
_CARRIED_SPIN = 0.08  # radians a second more, while the fish is carried
_CARRIED_OFF = 2.5  # from its spot, within which a carried fish is found again after a disturbance
_HIDDEN_COST = 3  # seconds lost for each that a spot is empty, so it must be taken 3/4 of the time

# `slant` is the angle of the box's diagonal. The rest began at `since` and was seen for `held` seconds.
# The fish, whose id was `id`, was last on the spot at `inside_at`, and `has_left` if that id swam since.
REST = record(
    **dict.fromkeys(("id", "has_left", "was_carried"), int),
    **dict.fromkeys(("x", "y", "length", "slant", "since", "inside_at", "held"), float),
)


@loop
def begin_rest(rest: Record, box: Floats, time: float) -> None:
    rest.x, rest.y, rest.length, rest.slant = _posture(box)
    rest.since, rest.inside_at, rest.held, rest.has_left = time, time, 0.0, 0
    rest.was_carried = 0


@loop
def carry_rest(rest: Record, box: Floats, seconds: float) -> None:
    """Take the spot along with a fish that a current carries. A passer-by may turn the box, so that lags."""
    rest.x, rest.y, _, slant = _posture(box)
    rest.slant += min(max(slant - rest.slant, -_CARRIED_SPIN * seconds), _CARRIED_SPIN * seconds)
    rest.has_left, rest.was_carried = 0, 1


@loop
def is_on_spot(rest: Record, box: Floats, flexes: bool) -> bool:
    x, y, length, slant = _posture(box)
    has_turned = abs(slant - rest.slant) > _TURN if _is_as_long(rest, length) else flexes
    radius = _FLEXING_SPOT if flexes else SPOT
    return math.hypot(x - rest.x, y - rest.y) <= radius * rest.length and not has_turned


@loop
def hold_rest(rest: Record, box: Floats, flexes: bool, time: float, seconds: float) -> None:
    """Lengthen the rest of a fish that is on its spot, and let the spot follow it."""
    x, y, length, slant = _posture(box)
    # A box does not tell which diagonal the body lies on, so the one nearer to the way is taken.
    along = abs(x - rest.x) * math.cos(rest.slant) + abs(y - rest.y) * math.sin(rest.slant)
    reach = (_FLEXING_DRIFT if flexes else _DRIFT) * rest.length * seconds
    share = reach / along if along > reach else 1.0
    rest.x, rest.y = rest.x + share * (x - rest.x), rest.y + share * (y - rest.y)
    rest.length += min(max(length - rest.length, -reach), reach)
    rest.slant += min(max(slant - rest.slant, -_SPIN * seconds), _SPIN * seconds)
    rest.inside_at, rest.held = time, rest.held + seconds


@loop
def has_swum(rest: Record, time: float) -> bool:
    """Whether a fish that is seen off its spot has been away for too long to have been only disturbed."""
    return time - rest.inside_at > min(_DISTURBANCE, rest.held)


@entry
def follow_places(
    rests: Records,
    known: int,
    ids: Integers,
    boxes: Floats,
    is_carried: Records,
    flexes: Records,
    time: float,
    seconds: float,
    rest_of: Integers,
) -> None:
    """Give one frame's boxes to the `known` first rests, the oldest first. An id may change.

    The other rests are room for one new rest a box. One that has ended is left with no seconds `held`.
    `rest_of` is filled with each box's rest.
    """
    rest_of[:] = -1
    for place in range(known):
        rest, nearest, least, is_in_view = rests[place], -1, math.inf, False
        for row in range(len(ids)):
            is_in_view |= ids[row] == rest.id
            x, y = (boxes[row, 0] + boxes[row, 2]) / 2, (boxes[row, 1] + boxes[row, 3]) / 2
            gap = (x - rest.x) ** 2 + (y - rest.y) ** 2
            is_free = rest_of[row] < 0 and gap < least and is_on_spot(rest, boxes[row], flexes[row])
            if is_free and (ids[row] == rest.id or _is_same_pose(rest, boxes[row])):
                nearest, least = row, gap
        if nearest < 0:
            nearest = _carried_off(rest, ids, boxes, is_carried, rest_of)
        if nearest >= 0:
            rest_of[nearest] = place
            if is_carried[nearest]:
                carry_rest(rest, boxes[nearest], seconds)
            # Under another id it may be a fish that never left, whose id a passer-by took.
            if rest.has_left and ids[nearest] == rest.id:
                begin_rest(rest, boxes[nearest], time)
            rest.id, rest.has_left = ids[nearest], 0
            hold_rest(rest, boxes[nearest], flexes[nearest], time, seconds)
        else:
            rest.has_left |= is_in_view and has_swum(rest, time - seconds / 2)  # it left between two frames
            rest.held -= _HIDDEN_COST * seconds
    for row in range(len(ids)):
        if rest_of[row] < 0:
            rest_of[row], rest = known + row, rests[known + row]
            begin_rest(rest, boxes[row], time)
            rest.id, rest.held = ids[row], seconds


@loop
def _carried_off(rest: Record, ids: Integers, boxes: Floats, is_carried: Records, rest_of: Integers) -> int:
    """The nearest free box that a current may have taken off the spot, or -1."""
    nearest, least = -1, _CARRIED_OFF * rest.length
    for row in range(len(ids)):
        x, y, _, _ = _posture(boxes[row])
        gap = math.hypot(x - rest.x, y - rest.y)
        may_be_own = rest.was_carried > 0 or ids[row] == rest.id
        if is_carried[row] and may_be_own and rest_of[row] < 0 and gap < least:
            nearest, least = row, gap
    return nearest


@loop
def _is_same_pose(rest: Record, box: Floats) -> bool:
    """Whether a box of another id is the resting fish. Fish that take turns at a corner lie less exactly."""
    x, y, length, slant = _posture(box)
    is_there = math.hypot(x - rest.x, y - rest.y) <= _SAME_PLACE * rest.length
    return is_there and _is_as_long(rest, length) and abs(slant - rest.slant) < _TURN / 2


@loop
def _is_as_long(rest: Record, length: float) -> bool:
    return abs(length - rest.length) < _SAME_LENGTH * rest.length


@loop
def _posture(box: Floats) -> tuple[float, float, float, float]:
    width, height = box[2] - box[0], box[3] - box[1]
    return box[0] + width / 2, box[1] + height / 2, math.hypot(width, height), math.atan2(height, width)
