"""Decide every link again, knowing where each fish came from and where it went.

A sweep runs through the frames in one direction. At each frame it cuts all tracklets, which leaves the
ends behind it and the ends ahead of it, and joins them up again in the likeliest way. The ends behind
carry this sweep's filter, and those ahead carry the last sweep's, which ran the other way. So both
sides of a crossing bring a position, a velocity and a shape.
"""

import math
from collections.abc import Iterator

import numpy as np

from fishtrack.kernels.assignment import UNMATCHED, assign
from fishtrack.kernels.boxes import BOX, place
from fishtrack.kernels.jit import entry, kernel, loop
from fishtrack.kernels.neighbours import touching_pairs
from fishtrack.kernels.records import Integers, Record, Records, enlarged, record, signed
from fishtrack.methods.fish import motion, tracklet
from fishtrack.methods.fish.association import WIDEST_GATE
from fishtrack.methods.fish.links import BARRED, DART_REACH, link_gain
from fishtrack.methods.fish.scene_model import learn_noise
from fishtrack.methods.fish.track_quality import MOMENT
from fishtrack.refine.tracklets import (
    EARLIER,
    LATER,
    NONE,
    Detections,
    centre_at,
    gap_between,
    measure_at,
    strides_between,
)

BLOCK = 200_000  # detections that are swept at a time, which bounds the memory
RUN_UP = 4.0  # seconds of frames on each side of a block, in which the filters settle
GATE = 3.0  # standard deviations within which two ends are compared
DOUBTFUL_MARGIN = 6.0  # log odds; two links that beat the crosswise ones by less are listed as a crossing

END = record(tracklet=tracklet.TRACKLET, detection=int)  # one end of a cut tracklet
# Two detections in one frame whose tracklets may be swapped there, and the log odds that they were not.
DOUBT = record(one=int, other=int, margin=float)


def relink(recorded: Detections, links: Records, models: Records) -> Iterator[tuple[int, Records]]:
    """Improve `links` in place, block by block. Yields the frames done so far and the block's doubts."""
    starts, frames = recorded.starts, len(recorded.times)
    run_up, first, ends = math.ceil(RUN_UP / models[0].frame_time), 0, np.empty(0, END)
    while first < frames:
        last = min(max(int(starts.searchsorted(starts[first] + BLOCK)), first + 8 * run_up), frames)
        low, high = max(first - run_up, 0), min(last + run_up, frames)
        if starts[high] - starts[low] > len(ends):  # else it is used again: fresh memory is slow to touch
            ends = np.empty((starts[high] - starts[low]) * 5 // 4, END)
        _sweep(recorded, links, ends, models, (low, low, low, high), EARLIER, True)
        for direction in (LATER, EARLIER):
            doubts = _sweep(recorded, links, ends, models, (low, first, last, high), direction, False)
        yield last, doubts
        first = last


@entry
def _sweep(
    recorded: Detections,
    links: Records,
    ends: Records,
    models: Records,
    frames: tuple[int, int, int, int],
    direction: int,
    is_learning: bool,
) -> Records:
    """Filter from frame `low` to `high`, and decide the links again from `first` to `last`."""
    low, first, last, high = frames
    starts, model, measured = recorded.starts, models[0], np.zeros(2, motion.MEASUREMENT)
    behind, doubts, doubt_count = np.empty(0, END), np.empty(16, DOUBT), signed(0)
    for step in range(high - low):
        frame = low + step if direction == LATER else high - 1 - step
        if step > 0:
            steps = strides_between(recorded, frame, frame - 1 if direction == LATER else frame + 1, model)
            for end in behind:
                motion.predict(end.tracklet.motion, steps, model)
        room = starts[frame + 1] - starts[frame] + len(behind)
        if first <= frame < last:
            ahead = np.empty(room, END)
            ahead = ahead[
                : _gather(recorded, links, ends, starts[low], behind, frame, direction, model, ahead)
            ]
            if doubt_count + len(behind) > len(doubts):
                doubts = enlarged(doubts, 2 * (doubt_count + len(behind)))
            doubt_count += _rejoin(
                recorded, links, behind, ahead, frame, direction, model, doubts[doubt_count:]
            )
        carried, here = (
            np.empty(room, END),
            ends[starts[frame] - starts[low] : starts[frame + 1] - starts[low]],
        )
        count = _carry(links, behind, starts[frame], direction, model, here, carried)
        count += _take_in(recorded, links, starts[frame], model, is_learning, measured, here, carried[count:])
        behind = carried[:count]
        learn_noise(model)
    return doubts[:doubt_count]


@loop
def _gather(
    recorded: Detections,
    links: Records,
    ends: Records,
    offset: int,
    behind: Records,
    frame: int,
    direction: int,
    model: Record,
    ahead: Records,
) -> int:
    """List the ends ahead of the cut: this frame's detections, and those that a link jumps over it to."""
    count = 0
    for d in range(recorded.starts[frame], recorded.starts[frame + 1]):
        if not links[d].dropped:
            ahead[count] = ends[d - offset]
            count += 1
    for end in behind:
        d = links[end.detection].neighbours[direction]
        if d != NONE and links[d].frame != frame:
            ahead[count] = ends[d - offset]
            steps = strides_between(recorded, frame, signed(links[d].frame), model)
            motion.predict(ahead[count].tracklet.motion, steps, model)
            count += 1
    return count


@kernel
def _rejoin(
    recorded: Detections,
    links: Records,
    behind: Records,
    ahead: Records,
    frame: int,
    direction: int,
    model: Record,
    doubts: Records,
) -> int:
    """Join the ends in the likeliest way. Returns how many doubts it noted."""
    gates, targets = np.empty(len(behind), BOX), np.empty(len(ahead), BOX)
    _place_gates(recorded, links, behind, ahead, direction, gates, targets)
    pairs, complete = touching_pairs(gates, targets)
    if not complete:
        return 0
    _weigh(pairs, links, behind, ahead, model, np.zeros(len(ahead), np.int32))
    rows, columns = assign(pairs, len(behind), len(ahead))
    for i, end in enumerate(behind):
        j = rows[i].column
        links[end.detection].neighbours[direction] = NONE if j == UNMATCHED else ahead[j].detection
    for j, end in enumerate(ahead):
        i = columns[j].row
        links[end.detection].neighbours[1 - direction] = NONE if i == UNMATCHED else behind[i].detection
    _note_merges(pairs, links, behind, ahead, frame, direction, model)
    return _note_doubts(pairs, rows, columns, behind, ahead, doubts)


@loop
def _place_gates(
    recorded: Detections,
    links: Records,
    behind: Records,
    ahead: Records,
    direction: int,
    gates: Records,
    targets: Records,
) -> None:
    """Both ends of a link reach its detection ahead, so it is weighed however far off their filters are."""
    for j, end in enumerate(ahead):
        state = end.tracklet.motion
        _place_gate(targets[j], state, _reach(state, centre_at(recorded, links, end.detection)))
    for i, end in enumerate(behind):
        following, state = links[end.detection].neighbours[direction], end.tracklet.motion
        reach = DART_REACH * state.body
        if following != NONE:
            reach = _reach(state, centre_at(recorded, links, signed(following)))
        _place_gate(gates[i], state, reach)


@loop
def _reach(state: Record, point: tuple[float, float]) -> float:
    return max(abs(point[0] - state.x.value), abs(point[1] - state.y.value)) + state.body / 100


@loop
def _place_gate(box: Record, state: Record, least: float) -> None:
    spread = GATE * math.sqrt(max(state.x.variance, state.y.variance))
    reach = max(state.body / 4 + min(spread, WIDEST_GATE * state.body), least)
    place(box, state.x.value, state.y.value, 2 * reach, 2 * reach)


@loop
def _weigh(
    pairs: Records, links: Records, behind: Records, ahead: Records, model: Record, claims: Integers
) -> None:
    """A link that live tracking made gives way to a better one, but is never just cut."""
    longest = min(model.coasting, model.memory) + 1.5 * model.frame_time
    for pair in pairs:
        claims[pair.column] += 1
    for k, pair in enumerate(pairs):
        one, other = behind[pair.row], ahead[pair.column]
        is_live = links[min(one.detection, other.detection)].live_next == max(one.detection, other.detection)
        has_rival = claims[pair.column] > 1 or (k > 0 and pairs[k - 1].row == pair.row)
        has_rival |= k + 1 < len(pairs) and pairs[k + 1].row == pair.row
        gap, pair.gain = gap_between(links, one.detection, other.detection, model), BARRED
        if gap <= longest and (has_rival or not is_live):
            pair.gain = link_gain(one.tracklet, other.tracklet, gap, model)
        if is_live:
            pair.gain = max(pair.gain, 1e-3)


@loop
def _note_merges(
    pairs: Records, links: Records, behind: Records, ahead: Records, frame: int, direction: int, model: Record
) -> None:
    """Note how much each of this frame's boxes covers of a fish whose tracklet jumps over the frame."""
    for end in ahead:
        if links[end.detection].frame == frame:
            links[end.detection].merged = 0.0
    for pair in pairs:
        end, other = behind[pair.row], ahead[pair.column]
        following, link = links[end.detection].neighbours[direction], links[other.detection]
        if following != NONE and links[following].frame != frame and link.frame == frame:
            state = other.tracklet.motion
            share = motion.share_covered(
                end.tracklet.motion, end.tracklet.last, state.x.value, state.y.value, other.tracklet.last
            )
            link.merged = max(link.merged, tracklet.trust(end.tracklet, model) * share)


@loop
def _note_doubts(
    pairs: Records, rows: Records, columns: Records, behind: Records, ahead: Records, doubts: Records
) -> int:
    """Note each two links that would have been almost as good crosswise."""
    count = 0
    for pair in pairs:
        i, k = pair.row, columns[pair.column].row
        if k <= i or rows[i].column == UNMATCHED or count == len(doubts):
            continue
        for back in pairs[rows[k].start : rows[k].stop]:
            margin = rows[i].gain + rows[k].gain - pair.gain - back.gain
            if back.column == rows[i].column and margin < DOUBTFUL_MARGIN:
                doubt = doubts[count]
                doubt.one, doubt.other = ahead[back.column].detection, ahead[pair.column].detection
                doubt.margin = margin
                count += 1
    return count


@loop
def _carry(
    links: Records,
    behind: Records,
    start: int,
    direction: int,
    model: Record,
    here: Records,
    carried: Records,
) -> int:
    """Move each end that is linked to one of this frame's detections `here`. List those that wait on."""
    for end in here:
        end.detection = NONE
    count = 0
    for end in behind:
        following, state = links[end.detection].neighbours[direction], end.tracklet
        if start <= following < start + len(here):
            here[following - start] = end
        elif following != NONE or state.missed < max(model.coasting * tracklet.trust(state, model), MOMENT):
            tracklet.count_miss(state, model)
            carried[count] = end
            count += 1
    return count


@loop
def _take_in(
    recorded: Detections,
    links: Records,
    start: int,
    model: Record,
    is_learning: bool,
    measured: Records,
    here: Records,
    carried: Records,
) -> int:
    """Take this frame's detections into their filters, and list them as ends."""
    count = 0
    for k, end in enumerate(here):
        d = start + k
        if links[d].dropped:
            continue
        seen, rival = measured[count % 2], measured[max(count - 1, 0) % 2]
        measure_at(seen, recorded, links, d, model)
        if end.detection == NONE:
            tracklet.begin(end.tracklet, recorded.boxes[d], seen, model)
        else:
            tracklet.follow(end.tracklet, seen, rival, model, is_learning)
        tracklet.count_box(end.tracklet, recorded.boxes[d], seen, model, links[d].reported)
        end.detection = d
        carried[count] = end
        count += 1
    return count
