"""How each fish moves from one detected box to the next, in a way that measurement noise cannot add to."""

import math

import numpy as np

from fishtrack.health.immobility import REST, begin_rest, carry_rest, has_swum, hold_rest, is_on_spot
from fishtrack.health.immobility import SPOT as SPOT
from fishtrack.kernels.boxes import BOX, centre, moved_by, place, size
from fishtrack.kernels.jit import entry, loop
from fishtrack.kernels.records import Floats, Integers, Record, Records, record

# Lengths are in body lengths, and times in seconds.
STRIDE, STILL_AFTER = 0.25, 1.0
MOTIONLESS_AFTER = 20.0
_ROUNDING = 1e-4  # of a sum of frame times

# A fish's stay in a circle: `held` seconds so far, of which `counted` have been reported.
_STAY = record(x=float, y=float, held=float, counted=float)
SWIMMER = record(
    id=np.int64,
    **dict.fromkeys(
        ("last_seen", "boxes", "length", "heading", "carried_until", "flexing_until", "off_balance_until"),
        float,
    ),
    moved=np.int64,
    first=BOX,
    stride=_STAY,
    rest=REST,
)
# What one box adds. `heading` is NaN unless the fish is swimming, `resting_since` unless it is motionless.
# `moved` is whether it has ever left its first box, and `is_still` whether its stay counts as still by now.
MOVE = record(
    **dict.fromkeys(("length", "seen", "distance", "still", "heading", "resting_since"), float),
    moved=np.int64,
    is_still=np.int64,
    off_balance=np.int64,
)


@entry
def follow_boxes(
    swimmers: Records,
    places: Integers,
    times: Floats,
    boxes: Floats,
    holds: Records,
    longest_gap: float,
    moves: Records,
) -> None:
    """Fill `moves` for boxes in order of frame. Each box's fish is `swimmers[places[row]]`.

    `holds` has a HOLD for each box: what the picture showed of its body.
    """
    for row in range(len(places)):
        fish, time, hold = swimmers[places[row]], times[row], holds[row]
        fish.carried_until = max(fish.carried_until, time + hold.carried)
        fish.flexing_until = max(fish.flexing_until, time + hold.flexing)
        fish.off_balance_until = max(fish.off_balance_until, time + hold.off_balance)
        moves[row].off_balance = time < fish.off_balance_until
        _advance(fish, time, boxes[row], longest_gap, moves[row])


@entry
def find_nearest(frames: Integers, x: Floats, y: Floats, nearest: Floats) -> None:
    """Each point's distance to the closest in its frame, or infinity. They are sorted by frame, then x."""
    for row in range(len(frames)):
        least = math.inf
        for step in (-1, 1):
            other = row + step
            while 0 <= other < len(frames) and frames[other] == frames[row]:
                across = (x[other] - x[row]) ** 2
                if across >= least:
                    break
                least = min(least, across + (y[other] - y[row]) ** 2)
                other += step
        nearest[row] = math.sqrt(least)


@loop
def _advance(fish: Record, time: float, box: Floats, longest_gap: float, move: Record) -> None:
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    # The box round an ellipse has the same diagonal at every heading.
    fish.boxes += 1
    fish.length += (math.hypot(box[2] - box[0], box[3] - box[1]) - fish.length) / fish.boxes
    stride, rest = fish.stride, fish.rest
    if fish.boxes == 1:
        begin_rest(rest, box, time)
        place(fish.first, x, y, box[2] - box[0], box[3] - box[1])
    elif not fish.moved:
        first_x, first_y = centre(fish.first)
        now = (box[2] - box[0], box[3] - box[1])
        fish.moved = moved_by(x - first_x, y - first_y, now, size(fish.first)) >= 1
    if fish.boxes > 1 and time - fish.last_seen <= longest_gap:
        move.seen = time - fish.last_seen
    else:
        _settle(stride, x, y)
        fish.heading = math.nan
    fish.last_seen = time

    # Distance is summed in whole strides, so that box noise inside one stride adds nothing.
    reach = math.hypot(x - stride.x, y - stride.y)
    if reach > STRIDE * fish.length:
        move.distance, fish.heading = reach, math.atan2(y - stride.y, x - stride.x)
        _settle(stride, x, y)
    else:
        move.still = _hold(stride, move.seen)

    is_carried, flexes = time < fish.carried_until, time < fish.flexing_until
    if is_carried:
        carry_rest(rest, box, move.seen)
    if is_carried or is_on_spot(rest, box, flexes):
        hold_rest(rest, box, flexes, time, move.seen)
    elif has_swum(rest, time):
        begin_rest(rest, box, time)

    move.length, move.moved, move.is_still = fish.length, fish.moved, stride.counted > 0
    move.heading = math.nan if stride.counted else fish.heading
    is_motionless = rest.held >= MOTIONLESS_AFTER - _ROUNDING and rest.inside_at == time
    move.resting_since = rest.since if is_motionless else math.nan


@loop
def _settle(stay: Record, x: float, y: float) -> None:
    stay.x, stay.y, stay.held, stay.counted = x, y, 0.0, 0.0


@loop
def _hold(stay: Record, seen: float) -> float:
    """Lengthen a stay. Once it counts as still, return the seconds that are not yet counted."""
    stay.held += seen
    if stay.held < STILL_AFTER - _ROUNDING:
        return 0.0
    fresh, stay.counted = stay.held - stay.counted, stay.held
    return fresh
