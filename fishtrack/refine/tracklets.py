"""A recording's detections, linked from frame to frame into tracklets."""

import math
from typing import NamedTuple

import numpy as np

from fishtrack.kernels.boxes import centre, moved_by, size
from fishtrack.kernels.jit import entry, kernel, loop
from fishtrack.kernels.records import Floats, Integers, Record, Records, record
from fishtrack.kernels.votes import VOTES, open_vote, vote
from fishtrack.methods.fish import motion
from fishtrack.methods.fish.links import DART_REACH
from fishtrack.methods.fish.scene_model import score_level, strength_of, widen_extent

NONE = -1
EARLIER, LATER = 0, 1

# One for each detection. `neighbours` are the detections before and after it in its tracklet. Live tracking
# `reported` it, gave its id to `live_next` next, and `followed` it if that id ever moved. The rest are as
# in a MEASUREMENT.
LINK = record(
    neighbours=(np.int32, (2,)), frame=np.int32, live_next=np.int32,
    strength=np.float32, merged=np.float32, duplicate=np.float32, reported=bool, followed=bool, dropped=bool,
)  # fmt: skip

# What live tracking said of a detection: its id, or 0, and whether that fish had moved.
LIVE = record(id=np.int32, moved=bool)

# Detections `first` to `last` by way of the links, and the sum of their strengths.
# `moved` is as for a live track.
SUMMARY = record(
    first=int, last=int, first_frame=int, last_frame=int, strength=float, moved=float, votes=VOTES
)


class Detections(NamedTuple):
    """Frame f is at `times[f]`, holds `boxes[starts[f]:starts[f + 1]]`, and is shifted by `camera[f]`."""

    boxes: Records
    starts: Integers
    times: Floats
    camera: Floats
    thumbnails: Records  # one for each box, up to the last frame that was given


@loop
def measure_at(seen: Record, recorded: Detections, links: Records, d: int, model: Record) -> None:
    link = links[d]
    motion.measure(seen, recorded.boxes[d], float(link.strength), model)
    motion.set_merged(seen, float(link.merged), model)
    seen.x, seen.y = seen.x - recorded.camera[link.frame, 0], seen.y - recorded.camera[link.frame, 1]
    seen.duplicate = link.duplicate
    if d < len(recorded.thumbnails):
        seen.thumbnail = recorded.thumbnails[d]


@loop
def centre_at(recorded: Detections, links: Records, d: int) -> tuple[float, float]:
    """With the camera's shift taken out."""
    (x, y), frame = centre(recorded.boxes[d]), links[d].frame
    return x - recorded.camera[frame, 0], y - recorded.camera[frame, 1]


@loop
def strides_between(recorded: Detections, one: int, other: int, model: Record) -> motion.Strides:
    return motion.strides(motion.usable_step(abs(recorded.times[one] - recorded.times[other])), model)


@loop
def gap_between(links: Records, one: int, other: int, model: Record) -> float:
    """In seconds of frames: a break in the recording is no time for which a fish was missed."""
    return abs(links[one].frame - links[other].frame) * model.frame_time


@loop
def is_continuous(recorded: Detections, links: Records, before: int, after: int, longest: float) -> bool:
    """Whether a fish could have swum from one detection to the other, in at most `longest` seconds."""
    frames = links[after].frame - links[before].frame
    gap = recorded.times[links[after].frame] - recorded.times[links[before].frame]
    (old_x, old_y), (x, y) = centre_at(recorded, links, before), centre_at(recorded, links, after)
    reach = DART_REACH * max(size(recorded.boxes[before])) * min(frames + 1, 4)
    return (frames == 1 or gap <= longest) and math.hypot(x - old_x, y - old_y) <= reach


@entry
def link_by_id(recorded: Detections, live: Records, least_score: float, models: Records) -> Records:
    """Link the detections that carry one id, where 0 is no id. A jump is no link."""
    boxes, starts, times, _, _ = recorded
    model, links, ids = models[0], np.empty(len(boxes), LINK), np.empty(len(boxes), np.int64)
    for d, said in enumerate(live):
        ids[d] = said.id
    latest = np.full(ids.max() + 1 if len(ids) else 0, NONE)
    longest = min(model.coasting, model.memory)
    for frame in range(len(times)):
        level = score_level(boxes[starts[frame] : starts[frame + 1]], model)
        for d in range(starts[frame], starts[frame + 1]):
            link, before = links[d], latest[ids[d]]
            link.frame, link.strength, link.reported = frame, strength_of(boxes[d].score, level), ids[d] > 0
            link.merged = link.duplicate = 0.0
            link.dropped = boxes[d].score <= least_score and not link.reported
            link.neighbours[EARLIER] = link.neighbours[LATER] = link.live_next = NONE
            if link.reported:
                widen_extent(model, boxes[d])
                if before != NONE and is_continuous(recorded, links, before, d, longest):
                    link.neighbours[EARLIER] = before
                    links[before].neighbours[LATER] = links[before].live_next = d
            latest[ids[d]] = d
    fish = summarise(recorded, links, ids, len(latest))
    for d, link in enumerate(links):
        link.followed = link.reported and (live[d].moved or fish[ids[d]].moved >= 1)
    return links


@entry
def list_tracklets(recorded: Detections, links: Records) -> tuple[Records, Integers]:
    """Return a SUMMARY of each tracklet in order of first frame, and each detection's tracklet, or NONE."""
    tracklet_of, count = np.full(len(links), NONE), 0
    for d, link in enumerate(links):
        if not link.dropped:
            is_first = link.neighbours[EARLIER] == NONE
            tracklet_of[d] = count if is_first else tracklet_of[link.neighbours[EARLIER]]
            count += is_first
    return summarise(recorded, links, tracklet_of, count), tracklet_of


@kernel
def summarise(recorded: Detections, links: Records, group_of: Integers, count: int) -> Records:
    """A SUMMARY of each group of detections. Those of group NONE are left out."""
    summaries = np.zeros(count, SUMMARY)
    for summary in summaries:
        summary.first = NONE
    for d, group in enumerate(group_of):
        if group == NONE:
            continue
        summary, link, box = summaries[group], links[d], recorded.boxes[d]
        if summary.first == NONE:
            summary.first, summary.first_frame = d, link.frame
            open_vote(summary.votes, box.class_id)
        summary.last, summary.last_frame = d, link.frame
        summary.strength += link.strength
        vote(summary.votes, box.class_id, box.score)
        if summary.moved < 1:
            (x, y), (first_x, first_y) = (
                centre_at(recorded, links, d),
                centre_at(recorded, links, summary.first),
            )
            moved = moved_by(x - first_x, y - first_y, size(box), size(recorded.boxes[summary.first]))
            summary.moved = max(summary.moved, moved)
    return summaries
