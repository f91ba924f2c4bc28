"""Stitch tracklets across the gaps in which a fish was hidden, by the cost that live tracking uses."""

from typing import NamedTuple

import numpy as np

from fishtrack.kernels.assignment import assign
from fishtrack.kernels.boxes import BOX
from fishtrack.kernels.jit import entry, loop
from fishtrack.kernels.neighbours import touching_pairs
from fishtrack.kernels.records import Floats, Integers, Record, Records, signed
from fishtrack.methods.fish import motion, tracklet
from fishtrack.methods.fish.ids import SETTLED
from fishtrack.methods.fish.links import BARRED, SEARCH_RADIUS, leaves_view, link_gain
from fishtrack.methods.fish.scene_model import count_arrivals
from fishtrack.refine.relinking import END, RUN_UP
from fishtrack.refine.tracklets import (
    EARLIER,
    LATER,
    NONE,
    Detections,
    gap_between,
    measure_at,
    strides_between,
)

_STEADY = 0.45  # a steady number of fish has less than this share of the variance that chance would give
_STEADY_WORTH = 60.0  # log odds that a link then gains, which few can lack
_USUAL_WEIGHT = 1 - 1 / np.e  # the mean weight of arrivals, if they are real and leave at random


class Ends(NamedTuple):
    """For each tracklet, an END filtered towards its last detection, and one filtered back to its first."""

    last: Records
    first: Records


def note_arrivals(first_frames: Integers, stays: Floats, links: Records, model: Record) -> None:
    """Tell the model how many new fish arrive, given when each was first seen, and for how long."""
    # A brief track counts for less, so that scraps of false ones do not make a closed tank seem open.
    weights = np.minimum(stays * len(stays) / max(stays.sum(), 1e-9), 1)
    late = weights[first_frames * model.frame_time > SETTLED].sum()
    # Those that make up the most fish in view replace nobody. One more must not be the evidence for itself.
    most_in_view = np.bincount(links["frame"][links["reported"]], minlength=1).max()
    arrivals = max(min(late, weights.sum() - most_in_view) - 1, 0) / _USUAL_WEIGHT
    count_arrivals(model, float(arrivals), int(np.count_nonzero(links["reported"])) * model.frame_time)


def stitch(recorded: Detections, links: Records, tracklets: Records, models: Records) -> None:
    """Add links from the end of one tracklet to the start of another."""
    ends = filter_ends(recorded, links, tracklets, models)
    for _ in range(3):  # the more fish are new, the less is stitched, which makes more of them new
        sequels = _choose_sequels(recorded, links, ends, models, False)
        stays, is_first = tracklets["strength"].copy(), ~np.isin(np.arange(len(sequels)), sequels)
        for k in np.flatnonzero(sequels >= 0)[::-1]:
            stays[k] += stays[sequels[k]]
        note_arrivals(tracklets["first_frame"][is_first], stays[is_first], links, models[0])
    _join(links, tracklets, sequels)
    _take_in_skipped(links)


def stitch_if_steady(recorded: Detections, links: Records, tracklets: Records, models: Records) -> bool:
    """Where the number of fish in view stays steady, a new tracklet is a fish that was lost, however badly
    the two ends fit. Returns whether any were joined.
    """
    frames = len(recorded.times)
    changes = np.bincount(tracklets["first_frame"], minlength=frames + 1)
    in_view = (changes - np.bincount(tracklets["last_frame"] + 1, minlength=frames + 1)).cumsum()[:frames]
    usual, turnover = in_view.mean(), len(tracklets) - in_view.mean()
    # If fish came and went by chance, their number would be a random walk at first, and Poisson in the end.
    if in_view.var() * (3 * usual + turnover) >= _STEADY * usual * turnover:
        return False
    sequels = _choose_sequels(recorded, links, filter_ends(recorded, links, tracklets, models), models, True)
    if 3 * np.count_nonzero(sequels >= 0) < turnover:  # a steady stream of passers-by
        return False
    _join(links, tracklets, sequels)
    models[0].closedness = 1.0
    return True


def _join(links: Records, tracklets: Records, sequels: Integers) -> None:
    lasts, firsts = tracklets["last"][sequels >= 0], tracklets["first"][sequels[sequels >= 0]]
    links["neighbours"][lasts, LATER], links["neighbours"][firsts, EARLIER] = firsts, lasts


@entry
def _take_in_skipped(links: Records) -> None:
    """Where a link jumps over boxes that live tracking gave this fish, and no other has them, go by them."""
    for d, link in enumerate(links):
        head, following = link.live_next, link.neighbours[LATER]
        if head == NONE or following == NONE or links[head].neighbours[EARLIER] != NONE:
            continue
        tail = head
        while links[tail].neighbours[LATER] != NONE and tail < following:
            tail = links[tail].neighbours[LATER]
        if links[tail].frame < links[following].frame:
            link.neighbours[LATER], links[head].neighbours[EARLIER], links[head].dropped = head, d, False
            links[tail].neighbours[LATER], links[following].neighbours[EARLIER] = following, tail


def filter_ends(recorded: Detections, links: Records, tracklets: Records, models: Records) -> Ends:
    return Ends(
        *(
            _filter_to(recorded, links, tracklets[end].copy(), way, models)
            for end, way in (("last", LATER), ("first", EARLIER))
        )
    )


@entry
def _filter_to(
    recorded: Detections, links: Records, goals: Integers, direction: int, models: Records
) -> Records:
    ends, measured = np.empty(len(goals), END), np.empty(1, motion.MEASUREMENT)
    for k, goal in enumerate(goals):
        ends[k].detection = goal
        _filter(recorded, links, ends[k], direction, measured[0], models[0])
    return ends


@loop
def _filter(
    recorded: Detections, links: Records, end: Record, direction: int, seen: Record, model: Record
) -> None:
    d, before, state = end.detection, NONE, end.tracklet
    while links[d].neighbours[1 - direction] != NONE and gap_between(links, d, end.detection, model) < RUN_UP:
        d = signed(links[d].neighbours[1 - direction])
    while before != end.detection:
        measure_at(seen, recorded, links, d, model)
        if before == NONE:
            tracklet.begin(state, recorded.boxes[d], seen, model)
        else:
            steps = strides_between(recorded, signed(links[before].frame), signed(links[d].frame), model)
            motion.predict(state.motion, steps, model)
            tracklet.follow(state, seen, seen, model, False)
        tracklet.count_box(state, recorded.boxes[d], seen, model, True)
        before, d = d, signed(links[d].neighbours[direction])


@entry
def _choose_sequels(
    recorded: Detections, links: Records, ends: Ends, models: Records, is_steady: bool
) -> Integers:
    """The tracklet that continues each, or UNMATCHED."""
    count, scratch = len(ends.last), np.empty(2, END)
    radius = SEARCH_RADIUS * (1 + is_steady)
    # Candidates are found as boxes in a plane of x and frame numbers.
    gates, starts = np.empty(count, BOX), np.empty(count, BOX)
    for k in range(count):
        last, frame, gate = ends.last[k].tracklet.motion, links[ends.last[k].detection].frame, gates[k]
        gate.x1, gate.x2 = last.x.value - radius * last.body, last.x.value + radius * last.body
        gate.y1, gate.y2 = frame + 1, frame + 1 + models[0].memory / models[0].frame_time
        starts[k].x1 = starts[k].x2 = ends.first[k].tracklet.motion.x.value
        starts[k].y1 = starts[k].y2 = links[ends.first[k].detection].frame
    pairs, _ = touching_pairs(gates, starts)
    for pair in pairs:
        last, first = ends.last[pair.row], ends.first[pair.column]
        state, pair.gain = last.tracklet.motion, BARRED
        if abs(state.y.value - first.tracklet.motion.y.value) <= radius * state.body:
            pair.gain = _return_gain(recorded, links, last, first, models[0], scratch)
            # One fish may well swim out over an edge as another swims in.
            if (
                is_steady
                and min(leaves_view(last.tracklet, models[0]), leaves_view(first.tracklet, models[0])) < 0.5
            ):
                pair.gain += _STEADY_WORTH
    rows, _ = assign(pairs, count, count)
    sequels = np.empty(count, np.int64)
    for k, row in enumerate(rows):
        sequels[k] = row.column
    return sequels


@entry
def return_gains(recorded: Detections, links: Records, ends: Ends, models: Records) -> Floats:
    """The gain of joining each of the `first` ends to each of the `last`."""
    gains, scratch = np.empty((len(ends.first), len(ends.last))), np.empty(2, END)
    for i, first in enumerate(ends.first):
        for j, last in enumerate(ends.last):
            gains[i, j] = _return_gain(recorded, links, last, first, models[0], scratch)
    return gains


@loop
def _return_gain(
    recorded: Detections, links: Records, last: Record, first: Record, model: Record, scratch: Records
) -> float:
    """Both ends are predicted to the middle of the gap."""
    seconds = recorded.times[links[first.detection].frame] - recorded.times[links[last.detection].frame]
    steps = motion.strides(motion.usable_step(seconds / 2), model)
    scratch[0], scratch[1] = last, first
    for end in scratch:
        motion.predict(end.tracklet.motion, steps, model)
    gap = min(gap_between(links, last.detection, first.detection, model), model.memory + model.frame_time)
    return link_gain(scratch[0].tracklet, scratch[1].tracklet, gap, model)
