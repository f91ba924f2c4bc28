"""The portrait that a gallery keeps of each fish, and how like it a look is."""

import math

import numpy as np

from fishtrack.kernels.jit import kernel, loop
from fishtrack.kernels.looks import LENGTH, LOOK, distance
from fishtrack.kernels.records import Floats, Record, Records, record

MAX_VIEWS = 8
CLEARLY = 0.7  # a distance beats another if it is below this share of it
DISTINCT = 0.18  # portraits closer than this are never told apart
DISTINCT_TONE = 0.15  # nor are those whose tones are
_MOST_DOUBT = 8.0

PORTRAIT = record(
    id=int,
    last_seen=float,
    views=(np.float32, (MAX_VIEWS, LENGTH)),
    stored=int,  # how many of the views are in use
    complete=bool,
    tone=(np.float32, (3,)),
    usual=float,  # the fish's mean distance from its own portrait
    deviation=float,
    limit=float,  # further than this is not like the fish
    judged=int,  # looks so far
    misses=int,  # looks in a row that were past the limit
    recent=LOOK,  # the mean of the last few
    pending=LOOK,  # the mean of the `batch` looks that are yet to be judged
    batch=int,
    batches=int,
    born=int,  # these four are frame numbers
    batch_start=int,
    verified=int,
    last_frame=int,
)


@loop
def distance_to(portrait: Record, roots: Floats) -> float:
    """The mean distance to a portrait's views."""
    views, total = portrait.stored, 0.0
    for k in range(views):
        total += distance(portrait.views[k], roots)
    return total / views


@loop
def are_distinct(one: Record, other: Record) -> bool:
    """Whether two fish differ by more than each differs from itself, and not just by the light on them."""
    tones = (
        abs(one.tone[0] - other.tone[0]),
        abs(one.tone[1] - other.tone[1]),
        abs(one.tone[2] - other.tone[2]),
    )
    if max(tones) < DISTINCT_TONE:
        return False
    views, total = other.stored, 0.0
    for k in range(views):
        total += distance_to(one, other.views[k])
    return total / views > max(DISTINCT, one.limit, other.limit)


@loop
def _find_portrait(portraits: Records, track_id: int) -> int:
    """The place of a complete portrait among some that are sorted by id, or -1."""
    low, high = 0, len(portraits)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if portraits[middle].id < track_id else (low, middle)
    return low if low < len(portraits) and portraits[low].id == track_id and portraits[low].complete else -1


@loop
def _doubt(portrait: Record, own: float, rival: Record, rivals: float) -> float:
    """The log odds against a fish, when a look is at distance `own` from it and nearer to a rival."""
    if own <= portrait.limit or rivals > CLEARLY * own or not are_distinct(portrait, rival):
        return 0.0
    return min((own - rivals) / (portrait.deviation + rival.deviation + 0.02), _MOST_DOUBT)


@kernel
def weigh_looks(
    pairs: Records, tracks: Records, detections: Records, looks: Records, portraits: Records
) -> None:
    """Count against a pair if the box looks clearly more like a rival. That never rules a pair out."""
    likest, nearest = np.full(len(detections), -1), np.full(len(detections), math.inf)
    for is_second_pass in (False, True):
        for pair in pairs:
            j, own = pair.column, _find_portrait(portraits, tracks[pair.row].id)
            look = looks[detections[j].index]
            if pair.gain <= 0 or not look.visible or own < 0 or own == likest[j]:
                continue
            away = distance_to(portraits[own], look.roots)
            if is_second_pass:
                doubt = _doubt(portraits[own], away, portraits[likest[j]], nearest[j])
                pair.gain = max(pair.gain - doubt, 1e-6)
            elif away < nearest[j]:
                likest[j], nearest[j] = own, away
