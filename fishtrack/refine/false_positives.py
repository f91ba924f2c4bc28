"""Drop the tracklets, and the stretches of tracklets, that `track_quality` takes for false positives."""

import numpy as np

from fishtrack.kernels.boxes import iou
from fishtrack.kernels.jit import entry, loop
from fishtrack.kernels.neighbours import touching_pairs
from fishtrack.kernels.records import Floats, Integers, Record, Records, Singles
from fishtrack.methods.fish.track_quality import duplication, evidence_rate, frame_weight, may_lie_still
from fishtrack.refine.tracklets import EARLIER, LATER, NONE, Detections

_FLEETING = 2.0  # seconds
SAME_FISH = 0.7  # IoU with a reported box from which an unreported one is no rival, but what NMS left over


@entry
def note_duplicates(recorded: Detections, links: Records, models: Records) -> None:
    """Set each detection's `duplication` of the box that has more right to its place."""
    boxes, starts = recorded.boxes, recorded.starts
    for frame in range(len(recorded.times)):
        start, stop = starts[frame], starts[frame + 1]
        pairs, _ = touching_pairs(boxes[start:stop], boxes[start:stop])
        _note_duplicates(pairs, boxes[start:stop], links[start:stop], models[0])


@loop
def _note_duplicates(pairs: Records, boxes: Records, links: Records, model: Record) -> None:
    for pair in pairs:
        link, other = links[pair.row], links[pair.column]
        if not link.reported and (
            other.reported or (other.strength, pair.column) > (link.strength, pair.row)
        ):
            box, rival = boxes[pair.row], boxes[pair.column]
            link.duplicate = max(link.duplicate, duplication(box, rival, model))
            link.dropped |= other.reported and iou(box, rival, 0.0) > SAME_FISH


@entry
def drop_false_positives(
    links: Records, tracklets: Records, times: Floats, models: Records, is_counted: bool
) -> None:
    """Keep each detection that the evidence before it and after it, taken together, speaks for.

    A moving fish that live tracking followed is never lost.
    """
    before = np.empty(len(links), np.float32)
    for tracklet in tracklets:
        is_excused = is_counted or may_lie_still(tracklet.votes.classes[0], models[0])
        _judge(tracklet, links, times, 1.0 if is_excused else tracklet.moved, models[0], before)


def is_fleeting(tracklets: Records, followed: Integers, frames: int, model: Record) -> Records:
    """Whether each came and went in a closed tank and never moved, as neither a live nor a dead fish does.

    Live tracking saw the `followed` ones move.
    """
    first, last = tracklets["first_frame"], tracklets["last_frame"]
    is_brief = (
        (last - first < min(_FLEETING / model.frame_time, frames / 5)) & (first > 0) & (last < frames - 1)
    )
    is_false = is_brief & (tracklets["moved"] < 1) & (model.closedness > 0.5)
    is_false[followed[followed != NONE]] = False
    for k in np.flatnonzero(is_false):
        is_false[k] = not may_lie_still(tracklets["votes"]["classes"][k, 0], model)
    return is_false


@loop
def _first_lead(times: Floats, frame: int, beyond: int, model: Record) -> float:
    """A tracklet's end must pay for a fish appearing, unless the recording ends or breaks off there."""
    is_cut_off = (
        not 0 <= beyond < len(times) or abs(times[beyond] - times[frame]) > model.frame_time + model.coasting
    )
    return 0.0 if is_cut_off else -model.certain / 2


@loop
def _evidence(link: Record, missed: int, moved: float, model: Record) -> float:
    """Of a detection, with the frames that were missed before it."""
    rate = evidence_rate(link.strength, link.duplicate, moved, model) - model.miss_cost * missed
    return frame_weight(model) * rate


@loop
def _judge(
    tracklet: Record, links: Records, times: Floats, moved: float, model: Record, before: Singles
) -> None:
    """The Viterbi path of two states, fish and clutter, where a change of state has a price."""
    price = model.certain
    d, frame = tracklet.first, tracklet.first_frame - 1
    lead = _first_lead(times, tracklet.first_frame, frame, model)
    while d != NONE:
        before[d] = lead
        lead = min(max(lead + _evidence(links[d], links[d].frame - frame - 1, moved, model), -price), price)
        frame, d = links[d].frame, links[d].neighbours[LATER]

    d, later = tracklet.last, NONE
    lead = _first_lead(times, tracklet.last_frame, tracklet.last_frame + 1, model)
    while d != NONE:
        link, earlier = links[d], links[d].neighbours[EARLIER]
        lead += _evidence(link, 0 if earlier == NONE else link.frame - links[earlier].frame - 1, moved, model)
        link.dropped = before[d] + lead <= 0 and not link.followed
        lead = min(max(lead, -price), price)
        link.neighbours[EARLIER] = link.neighbours[LATER] = NONE
        if later != NONE and not link.dropped:
            link.neighbours[LATER], links[later].neighbours[EARLIER] = later, d
        later, d = NONE if link.dropped else d, earlier
