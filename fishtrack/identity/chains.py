"""A recording's detections, linked from frame to frame into chains."""

import math
from typing import NamedTuple

import numpy as np

from fishtrack.kernels.boxes import centre, size
from fishtrack.kernels.dynamics import score_level, strength_of
from fishtrack.kernels.jit import Direct, entry, loop
from fishtrack.kernels.motion import Sighting, sighting_of
from fishtrack.kernels.records import Floats, Integers, Records, record
from fishtrack.kernels.rows import DET_INDEX, ID, read_detections

NONE = -1
EARLIER, LATER = 0, 1
FASTEST = 30.0  # body lengths a second, in a dart
LONGEST_DART = 0.2  # seconds

# One for each detection. `neighbours` are the detections before and after it in its chain.
LINK = record(
    neighbours=(np.int32, (2,)), frame=np.int32, strength=np.float32, merged=np.float32, dropped=bool
)

# Detections `first` to `last` by way of the links, and how far they strayed, in body sizes.
# `class_id` is the class of most of them, if there is one, by Boyer and Moore's vote.
CHAIN = record(
    first=int,
    last=int,
    first_frame=int,
    last_frame=int,
    strength=float,
    roamed=float,
    class_id=float,
    lead=int,
)


class Footage(NamedTuple):
    """Frame f is at `times[f]` and holds `boxes[starts[f]:starts[f + 1]]`."""

    boxes: Records
    starts: Integers
    times: Floats
    frame_time: float


@Direct
def keep_frame(dets: Floats, tracks: Floats) -> tuple[Records, Integers]:
    """Return a frame's usable detections, and the id that each was given, or 0."""
    boxes, _ = read_detections(dets)
    by_row, ids = np.zeros(len(dets), np.int64), np.empty(len(boxes), np.int64)
    for k in range(len(tracks)):
        if tracks[k, DET_INDEX] >= 0:
            by_row[int(tracks[k, DET_INDEX])] = tracks[k, ID]
    for i, box in enumerate(boxes):
        ids[i] = by_row[box.index]
    return boxes, ids


@loop
def sighting_at(footage: Footage, links: Records, d: int) -> Sighting:
    return sighting_of(footage.boxes[d], float(links[d].strength), float(links[d].merged))


@loop
def is_continuous(footage: Footage, links: Records, before: int, after: int, longest_gap: float) -> bool:
    """Whether a fish could have swum from one detection to the other."""
    gap = footage.times[links[after].frame] - footage.times[links[before].frame]
    (old_x, old_y), (x, y) = centre(footage.boxes[before]), centre(footage.boxes[after])
    width, height = size(footage.boxes[before])
    reach = max(width, height) * (2 + FASTEST * min(gap, LONGEST_DART))
    return gap <= longest_gap and math.hypot(x - old_x, y - old_y) <= reach


@entry
def link_by_id(footage: Footage, ids: Integers, longest_gap: float, dynamics: Records) -> Records:
    """Link the detections that carry one id, where 0 is no id. A jump, as after a correction, is no link."""
    boxes, starts, times, frame_time = footage
    links = np.empty(len(boxes), LINK)
    latest = np.full(ids.max() + 1 if len(ids) else 0, NONE)
    for frame in range(len(times)):
        level = score_level(boxes[starts[frame] : starts[frame + 1]], frame_time, dynamics[0])
        for d in range(starts[frame], starts[frame + 1]):
            link, before = links[d], latest[ids[d]]
            link.frame, link.strength, link.dropped = frame, strength_of(boxes[d].score, level), False
            link.merged = 0.0
            link.neighbours[EARLIER] = link.neighbours[LATER] = NONE
            if ids[d] > 0 and before != NONE and is_continuous(footage, links, before, d, longest_gap):
                link.neighbours[EARLIER], links[before].neighbours[LATER] = before, d
            latest[ids[d]] = d
    return links


@entry
def list_chains(boxes: Records, links: Records) -> tuple[Records, Integers]:
    """Return the chains in order of their first frames, and each detection's chain, or NONE."""
    chain_of = np.full(len(links), NONE)
    count = 0
    for link in links:
        count += not link.dropped and link.neighbours[EARLIER] == NONE
    chains, count = np.empty(count, CHAIN), 0
    for d, link in enumerate(links):
        if link.dropped:
            continue
        if link.neighbours[EARLIER] == NONE:
            chain_of[d], count = count, count + 1
            chain = chains[chain_of[d]]
            chain.first, chain.first_frame, chain.strength, chain.roamed = d, link.frame, 0.0, 0.0
        else:
            chain_of[d] = chain_of[link.neighbours[EARLIER]]
        chain, box = chains[chain_of[d]], boxes[d]
        first = boxes[chain.first]
        chain.last, chain.last_frame = d, link.frame
        chain.strength += link.strength
        if chain.first == d or chain.lead == 0:
            chain.class_id, chain.lead = box.class_id, 0
        chain.lead += 1 if box.class_id == chain.class_id else -1
        # Both edges must have moved: a ghost's box may well grow and shrink.
        across = min(abs(box.x1 - first.x1), abs(box.x2 - first.x2))
        down = min(abs(box.y1 - first.y1), abs(box.y2 - first.y2))
        chain.roamed = max(chain.roamed, max(across, down) / max(box.x2 - box.x1, box.y2 - box.y1))
    return chains, chain_of
