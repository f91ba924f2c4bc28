"""A fish's state over time: the guppy paper's OR, and our weighing of evidence over seconds."""

from typing import NamedTuple

import numpy as np

from fishtrack.health.states import HEALTHY, MAX_STATES, is_disease
from fishtrack.kernels.jit import entry, loop
from fishtrack.kernels.records import Floats, Integers, Record, Records, record

# How often a fish's box has its true state, and each other one. A disease shows only from some
# angles, so a diseased fish often passes for a normal one.
RIGHT, WRONG = 0.8, 0.07
DISEASE_SHOWS, DISEASE_HIDES = 0.35, 0.55

# Beliefs are log likelihoods in which a second counts as one observation, since errors come in bursts.
LONGEST_LOOK = 0.5  # seconds that one box can count for
DEEPEST = 3.0  # no state falls further behind, so a second and a half of contrary boxes turn the lead
DEEPEST_DISEASED = 15.0  # but a disease that is out of sight has not healed
LEAD = 0.7  # that an abnormal state needs before it is reported
UNPROVEN = 4.0  # the head start of "unknown" when every class is abnormal, so that any box is an accusation

CHART = record(
    id=int, last_seen=float, looks=int, state=int,
    beliefs=(float, (MAX_STATES,)), last_shown=(int, (MAX_STATES,)),
)  # fmt: skip


class Weights(NamedTuple):
    log_likelihoods: Floats  # [true state, state of the box]
    priors: Floats
    depths: Floats  # how far the others may fall behind each state
    normal: int


def weights_for(states: list[str], has_unknown_class: bool) -> Weights:
    """`states` are in order of priority, and so start with unknown."""
    normal = states.index(HEALTHY) if HEALTHY in states else 0
    diseases = np.flatnonzero([is_disease(state) for state in states])
    likelihoods = np.where(np.eye(len(states), dtype=bool), RIGHT, WRONG)
    likelihoods[diseases, diseases], likelihoods[diseases, normal] = DISEASE_SHOWS, DISEASE_HIDES
    priors, depths = np.zeros(len(states)), np.full(len(states), DEEPEST)
    depths[diseases] = DEEPEST_DISEASED
    if normal == 0 and not has_unknown_class:
        priors[1:] = -UNPROVEN
    return Weights(np.log(likelihoods), priors, depths, normal)


@loop
def _update(chart: Record, scores: Floats, seconds: float, weights: Weights) -> None:
    """Add a box's evidence. The fourth power of its scores lets a clear winner speak for the frame."""
    total, best = 0.0, -np.inf
    for score in scores:
        total += score**4
    for state in range(len(scores)):
        for shown, score in enumerate(scores):
            share = score**4 / total
            chart.beliefs[state] += min(seconds, LONGEST_LOOK) * share * weights.log_likelihoods[state, shown]
        best = max(best, chart.beliefs[state])
    for state in range(len(scores)):
        depth = weights.depths[chart.state] if state == weights.normal else DEEPEST
        chart.beliefs[state] = max(chart.beliefs[state] - best, -depth)


@loop
def _observe(chart: Record, scores: Floats, seconds: float, weights: Weights) -> None:
    if chart.looks == 0:
        for state, prior in enumerate(weights.priors):
            chart.beliefs[state] = prior
    chart.looks += 1
    _update(chart, scores, seconds, weights)
    leader = 0
    for state in range(len(scores)):
        leader = state if chart.beliefs[state] > chart.beliefs[leader] else leader
    lead = -max(
        chart.beliefs[chart.state], chart.beliefs[weights.normal] if leader != weights.normal else -np.inf
    )
    if lead >= LEAD or (leader == weights.normal and chart.state == 0):
        chart.state = leader


@entry
def weigh(
    charts: Records,
    places: Integers,
    indices: Integers,
    scores: Floats,
    time: float,
    seconds: float,
    weights: Weights,
) -> Integers:
    """Return each track's state, after showing its chart `scores[indices[k]]`."""
    states = np.empty(len(places), np.int64)
    for k, index in enumerate(indices):
        chart = charts[places[k]]
        chart.last_seen = time
        if index >= 0:
            _observe(chart, scores[index], seconds, weights)
        states[k] = chart.state
    return states


@entry
def gravest_in_window(
    charts: Records, places: Integers, shown: Integers, time: float, frame: int, window: int
) -> Integers:
    """The guppy paper's OR: the gravest state `shown` since `window` frames ago. Frames count from 1."""
    states = np.empty(len(places), np.int64)
    for k, place in enumerate(places):
        chart = charts[place]
        chart.last_seen = time
        if shown[k] >= 0:
            chart.last_shown[shown[k]] = frame
        for state in range(MAX_STATES):
            if chart.last_shown[state] >= max(frame - window, 1):
                chart.state = state
        states[k] = chart.state
    return states


@entry
def weigh_with_hindsight(
    ids: Integers, detections: Integers, scores: Floats, seconds: float, weights: Weights
) -> Records:
    """Return the state of each row of a whole recording, from the evidence before it and after it."""
    states, count = np.empty(len(ids), np.uint8), scores.shape[1]
    later = np.empty((len(ids), count), np.float32)
    charts = np.zeros(ids.max() + 1 if len(ids) else 0, CHART)
    for k in range(len(ids) - 1, -1, -1):
        chart = charts[ids[k]]
        chart.looks = 1  # the prior counts once, on the way forward
        for state in range(count):
            later[k, state] = chart.beliefs[state]
        if detections[k] >= 0:
            _observe(chart, scores[detections[k]], seconds, weights)

    charts = np.zeros(len(charts), CHART)
    for k in range(len(ids)):
        chart = charts[ids[k]]
        if detections[k] >= 0:
            _observe(chart, scores[detections[k]], seconds, weights)
        best, best_belief = 0, -np.inf
        for state in range(count):
            belief = chart.beliefs[state] + later[k, state]
            if belief > best_belief:
                best, best_belief = state, belief
        lead = best_belief - chart.beliefs[weights.normal] - later[k, weights.normal]
        states[k] = best if best == weights.normal or lead >= LEAD else 0
    return states
