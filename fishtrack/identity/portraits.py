"""Keep each fish's portrait, and notice when a track stops looking like it."""

import math
from typing import NamedTuple

import numpy as np

from fishtrack.kernels.jit import entry, loop
from fishtrack.kernels.looks import LENGTH, MAX_VIEWS, are_distinct, distance_to
from fishtrack.kernels.records import Floats, Integers, Record, Records


class Rules(NamedTuple):
    """The guppy paper's parameters, which an adaptive gallery takes as its starting point."""

    adaptive: bool = True
    gallery_frames: int = 20  # m
    gallery_size: int = 5  # lambda
    histogram_thresh: float = 0.14  # t_H
    wrong_frames: int = 4  # f_H
    check_period: int = 10  # p


DEVIATIONS = 3.0  # from a fish's usual distance to its limit, in mean absolute deviations
SPREAD_MEMORY = 150  # looks
REFRESH = 1.5  # seconds between new views
RESIGNATION = 45  # misses in a row that no other fish explains: the fish or the light has changed


@entry
def study(
    portraits: Records,
    places: Integers,
    indices: Integers,
    looks: Records,
    frame: int,
    time: float,
    rules: Rules,
) -> None:
    """Show each track's portrait the look of its detection, `looks[indices[k]]`."""
    for k, index in enumerate(indices):
        portrait = portraits[places[k]]
        if portrait.stored == 0 and portrait.last_frame == 0:
            portrait.born = portrait.verified = frame
        portrait.last_seen, portrait.last_frame = time, frame
        if index < 0:
            continue
        look = looks[index]
        is_forming = not portrait.complete
        if portrait.stored and (look.clean or (look.visible and not rules.adaptive and not is_forming)):
            _judge(portrait, look.roots, frame, rules)
        if not look.clean:
            continue
        if is_forming:
            if portrait.judged >= portrait.stored * max(rules.gallery_frames // rules.gallery_size, 1):
                _store(portrait, look.roots, time)
                portrait.complete = portrait.stored >= rules.gallery_size
        elif rules.adaptive and (portrait.misses == 0 or portrait.misses > RESIGNATION):
            if time - portrait.stored_at >= (REFRESH if portrait.misses == 0 else REFRESH / 10):
                _store(portrait, look.roots, time)


@loop
def _store(portrait: Record, roots: Floats, time: float) -> None:
    for k in range(LENGTH):
        portrait.views[portrait.stored % MAX_VIEWS, k] = roots[k]
    portrait.stored, portrait.stored_at = portrait.stored + 1, time


@loop
def _judge(portrait: Record, roots: Floats, frame: int, rules: Rules) -> None:
    away = distance_to(portrait, roots)
    is_miss = portrait.complete and away > portrait.limit
    portrait.judged += 1
    portrait.misses = portrait.misses + 1 if is_miss else 0
    if portrait.misses == 1:
        portrait.doubted = frame
    if not is_miss:
        portrait.verified = frame
    _mix(portrait.recent, roots, 1 / min(portrait.misses if is_miss else portrait.judged, rules.wrong_frames))

    # A look that may be another fish's widens the spread only a little.
    counted, rate = min(away, portrait.limit) if is_miss else away, 1 / min(portrait.judged, SPREAD_MEMORY)
    portrait.usual += rate * (counted - portrait.usual)
    portrait.deviation += rate * (abs(counted - portrait.usual) - portrait.deviation)
    learnt = portrait.usual + DEVIATIONS * portrait.deviation if rules.adaptive else 0.0
    portrait.limit = max(rules.histogram_thresh, learnt)


@loop
def _mix(mean: Floats, roots: Floats, share: float) -> None:
    for k in range(LENGTH):
        mean[k] = math.sqrt((1 - share) * mean[k] ** 2 + share * roots[k] ** 2)


@entry
def cross_distances(tracks: Records, portraits: Records) -> Floats:
    """From each track's recent look to each portrait."""
    distances = np.empty((len(tracks), len(portraits)))
    for i, track in enumerate(tracks):
        for j, portrait in enumerate(portraits):
            distances[i, j] = distance_to(portrait, track.recent)
    return distances


@entry
def pairwise_distinct(ones: Records, others: Records) -> Records:
    distinct = np.empty(len(ones), np.bool_)
    for k, one in enumerate(ones):
        distinct[k] = are_distinct(one, others[k])
    return distinct
