"""Refinement: from a recording's detections and live ids to better ids, and the crossings left in doubt."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fishtrack.kernels.records import Floats, Integers, Records
from fishtrack.refine import count_constraint
from fishtrack.refine.false_positives import drop_false_positives, is_fleeting, note_duplicates
from fishtrack.refine.relinking import DOUBT, relink
from fishtrack.refine.stitching import note_arrivals, stitch, stitch_if_steady
from fishtrack.refine.tracklets import Detections, link_by_id, list_tracklets

FrameProgress = Callable[[int, int], None]  # the frames done, and the total

SAME_CROSSING = 1.0  # seconds
ODDS_TEMPER = 2.5  # the model takes its errors to be independent, and so is too sure by about this factor


class Crossing(NamedTuple):
    """Two fish that may have been swapped. `confidence` that they were not runs from 0.5 to 1."""

    frame: int
    time: float
    ids: tuple[int, int]
    confidence: float


class Linked(NamedTuple):
    ids: Integers  # for each detection; 0 for one that is no fish
    links: Records
    doubts: Records


def link_again(
    recorded: Detections,
    live: Records,
    models: Records,
    count: int | None,
    least_score: float = -math.inf,
    progress: FrameProgress | None = None,
) -> Linked:
    """`models` holds one scene model, which learns from the recording."""
    links, frames = link_by_id(recorded, live, least_score, models), len(recorded.times)
    note_duplicates(recorded, links, models)
    given, firsts, stays = np.unique(live["id"], return_index=True, return_counts=True)
    note_arrivals(links["frame"][firsts[given > 0]], stays[given > 0].astype(float), links, models[0])
    doubts = [np.zeros(0, DOUBT)]
    for done, found in relink(recorded, links, models):
        doubts.append(found)
        if progress is not None:
            progress(done, frames)
    drop_false_positives(links, list_tracklets(recorded, links)[0], recorded.times, models, count is not None)
    stitch(recorded, links, list_tracklets(recorded, links)[0], models)
    if count is not None:
        count_constraint.drop_surplus(recorded, links, count, models)
        tracklets, tracklet_of = list_tracklets(recorded, links)
        ids = count_constraint.share_ids(recorded, links, tracklets, count, models)
    else:
        tracklets, tracklet_of = list_tracklets(recorded, links)
        if stitch_if_steady(recorded, links, tracklets, models):
            tracklets, tracklet_of = list_tracklets(recorded, links)
        is_fish = ~is_fleeting(tracklets, tracklet_of[links["followed"]], frames, models[0])
        ids = is_fish.cumsum() * is_fish
    return Linked(np.append(ids, 0)[tracklet_of], links, np.concatenate(doubts))


def confidence_of(margins: Any) -> Floats:
    """The probability that two links are right, from the log odds by which they beat the crosswise ones."""
    return 1 / (1 + np.exp(-np.maximum(margins, 0) / ODDS_TEMPER))


def list_crossings(linked: Linked, times: Floats) -> list[Crossing]:
    """One crossing for each run of doubts about two fish, the least sure first."""
    ids, links, doubts = linked
    pairs = np.sort(np.column_stack([ids[doubts["one"]], ids[doubts["other"]]]), axis=1)
    frames = np.minimum(links["frame"][doubts["one"]], links["frame"][doubts["other"]])
    order = np.lexsort((frames, pairs[:, 1], pairs[:, 0]))
    order = order[(pairs[order, 0] > 0) & (pairs[order, 0] != pairs[order, 1])]
    pairs, frames, margins = pairs[order], frames[order], doubts["margin"][order].clip(0)

    is_first = np.ones(len(order), bool)
    is_first[1:] = np.diff(pairs, axis=0).any(axis=1) | (np.diff(times[frames]) > SAME_CROSSING)
    by_margin = np.argsort(margins, kind="stable")
    least = by_margin[np.sort(np.unique(np.cumsum(is_first)[by_margin], return_index=True)[1])]
    return [
        Crossing(frame, float(times[frame]), (one, other), float(confidence_of(margin)))
        for frame, (one, other), margin in zip(
            frames[least].tolist(), pairs[least].tolist(), margins[least].tolist(), strict=True
        )
    ]
