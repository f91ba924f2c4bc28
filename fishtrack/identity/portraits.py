"""Keep each fish's portrait, and notice when a track stops looking like it."""

import math
from typing import NamedTuple

import numpy as np

from fishtrack.kernels.jit import Direct, entry, loop
from fishtrack.kernels.likeness import are_distinct, distance_to
from fishtrack.kernels.looks import LENGTH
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
MEMORY = 25  # batches, for the portrait and for its spread
RESIGNATION = 45  # misses in a row that no other fish explains: the fish or the light has changed
STRETCH = 1.3  # a batch that may be another fish's counts as no further than this many limits


@Direct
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
        if portrait.last_frame == 0:
            portrait.born, portrait.limit = frame, rules.histogram_thresh
        portrait.last_seen, portrait.last_frame = time, frame
        if not rules.adaptive:
            if index >= 0 and looks[index].visible:
                _study_as_the_paper(portrait, looks[index], rules)
            continue
        if index >= 0 and looks[index].clean:
            portrait.batch_start = portrait.batch_start if portrait.batch else frame
            portrait.batch += 1
            _mix(portrait.pending, looks[index], 1 / portrait.batch)
        if frame % rules.check_period == 0 and portrait.batch >= rules.wrong_frames:
            _study_batch(portrait, rules)


@loop
def _study_as_the_paper(portrait: Record, look: Record, rules: Rules) -> None:
    """A fixed set of views, a fixed threshold, and a count of the frames in a row that are past it."""
    if not (portrait.complete or look.clean):
        return
    is_miss = portrait.complete and distance_to(portrait, look.roots) > portrait.limit
    portrait.misses = portrait.misses + 1 if is_miss else 0
    spacing = max(rules.gallery_frames // rules.gallery_size, 1)
    if not portrait.complete and portrait.judged % spacing == 0:
        for k in range(LENGTH):
            portrait.views[portrait.stored, k] = look.roots[k]
        portrait.stored += 1
        portrait.complete = portrait.stored == rules.gallery_size
    portrait.judged += 1
    _mix(portrait.recent, look, 1 / min(portrait.misses if is_miss else portrait.judged, rules.wrong_frames))


@loop
def _study_batch(portrait: Record, rules: Rules) -> None:
    """Judge the mean look since the last check against a running mean, by the fish's own spread.

    Single looks at a real fish differ almost as much as two fish do. Their means differ far less.
    """
    looks, portrait.batch, portrait.recent = portrait.batch, 0, portrait.pending
    is_miss = False
    if portrait.stored:
        away = distance_to(portrait, portrait.recent.roots)
        is_miss = portrait.complete and away > portrait.limit
        counted = min(away, STRETCH * portrait.limit) if is_miss else away
        rate = 1 / min(portrait.batches, MEMORY)
        portrait.usual += rate * (counted - portrait.usual)
        portrait.deviation += rate * (abs(counted - portrait.usual) - portrait.deviation)
        portrait.limit = max(rules.histogram_thresh, portrait.usual + DEVIATIONS * portrait.deviation)
    portrait.batches, portrait.judged = portrait.batches + 1, portrait.judged + looks
    portrait.misses = portrait.misses + looks if is_miss else 0
    if is_miss and portrait.misses <= RESIGNATION:
        return

    absorb(portrait, portrait.recent, 0.5 if is_miss else 1 / min(portrait.batches, MEMORY))
    portrait.verified = portrait.batch_start
    portrait.complete = portrait.judged > rules.gallery_frames - rules.wrong_frames


@loop
def absorb(portrait: Record, look: Record, share: float) -> None:
    """Move a portrait of one view this share of the way to a look."""
    _mix_roots(portrait.views[0], look.roots, share)
    _mix_tone(portrait.tone, look.tone, share)
    portrait.stored = 1


@loop
def _mix(mean: Record, look: Record, share: float) -> None:
    _mix_roots(mean.roots, look.roots, share)
    _mix_tone(mean.tone, look.tone, share)


@loop
def _mix_tone(mean: Floats, tone: Floats, share: float) -> None:
    for k in range(3):
        mean[k] += share * (tone[k] - mean[k])


@loop
def _mix_roots(mean: Floats, roots: Floats, share: float) -> None:
    for k in range(LENGTH):
        mean[k] = math.sqrt((1 - share) * mean[k] ** 2 + share * roots[k] ** 2)


@entry
def cross_distances(tracks: Records, portraits: Records) -> Floats:
    """From each track's recent look to each portrait."""
    distances = np.empty((len(tracks), len(portraits)))
    for i, track in enumerate(tracks):
        for j, portrait in enumerate(portraits):
            distances[i, j] = distance_to(portrait, track.recent.roots)
    return distances


@entry
def pairwise_distinct(ones: Records, others: Records) -> Records:
    distinct = np.empty(len(ones), np.bool_)
    for k, one in enumerate(ones):
        distinct[k] = are_distinct(one, others[k])
    return distinct
