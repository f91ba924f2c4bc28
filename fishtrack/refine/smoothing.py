"""Turn labelled detections into rows of tracks: smoothed, with short gaps filled."""

import math

import numpy as np

from fishtrack.kernels.boxes import BOX, move, place
from fishtrack.kernels.jit import entry, kernel, loop
from fishtrack.kernels.kalman import disagreement, fuse
from fishtrack.kernels.records import Floats, Integers, Record, Records
from fishtrack.kernels.rows import AHEAD_X, AHEAD_Y, ID, MOVED, write_row
from fishtrack.methods.fish import motion as filters
from fishtrack.refine.tracklets import NONE, Detections, is_continuous, measure_at, strides_between, summarise

USUAL_ERROR = 5.0  # a squared standardised disagreement of the two filters, beyond which the fish darted
# Smoothing moves an edge by at most this many times the recording's own noise. The rest is the fish's doing.
LEEWAY = 2.0
_NOISE_SAMPLES = 10_000
_WOBBLE = 0.6745 * math.sqrt(20)  # the median size of a third difference of unit noise


def smooth_tracks(
    recorded: Detections, links: Records, ids: Integers, models: Records, columns: int = AHEAD_Y + 1
) -> tuple[Floats, Integers]:
    """Return all rows, sorted by frame and id, and where each frame's rows start.

    An id of 0 is left out. A row's `det_index` is its place in `recorded.boxes`, or NONE if it is filled.
    """
    following, is_head = np.full(len(ids), NONE), ids > 0
    _split_into_runs(
        recorded, links, ids, np.full(ids.max(initial=0) + 1, NONE), following, is_head, models[0].coasting
    )
    heads = np.flatnonzero(is_head)
    heads = heads[np.argsort(ids[heads], kind="stable")]
    leeway = LEEWAY * measure_noise(recorded.boxes, following)
    return _smooth_runs(recorded, links, ids, following, heads, leeway, models, columns)


def measure_noise(boxes: Records, following: Integers) -> float:
    """The usual error of the least steady edge, in body sizes."""
    # Third differences, along four detections in a row, keep little of how the fish swam.
    fours = np.arange(0, len(boxes), 1 + len(boxes) // _NOISE_SAMPLES)[None]
    for _ in range(3):
        fours = np.vstack([fours, following[fours[-1]]])
        fours = fours[:, fours[-1] != NONE]
    edges = np.array([boxes[edge][fours] for edge in ("x1", "y1", "x2", "y2")])
    body = np.sqrt(np.square(edges[2:, 0] - edges[:2, 0]).mean(axis=0))
    wobble = np.abs(np.diff(edges, 3, axis=1)) / body
    return float(np.median(wobble, axis=(1, 2)).max()) / _WOBBLE if wobble.size else 0.0


@entry
def _smooth_runs(
    recorded: Detections,
    links: Records,
    ids: Integers,
    following: Integers,
    heads: Integers,
    leeway: float,
    models: Records,
    columns: int,
) -> tuple[Floats, Integers]:
    starts = np.zeros(len(recorded.times) + 2, np.int64)
    longest = _count_rows(links, following, heads, starts)

    models = models.copy()
    model = models[0]
    model.log_width.measurement *= model.shape_smoothing
    model.log_height.measurement *= model.shape_smoothing
    rows = np.empty((starts[-1], columns))
    members, motions = np.empty(longest, np.int64), np.empty(longest + 1, filters.MOTION)
    # Numba frees an array after its last use, whatever records point into it: index these in the loop.
    box, seen = np.empty(1, BOX), np.empty(1, filters.MEASUREMENT)
    # To each frame from the one before. With a comprehension here, Numba drops the writes to `row` below.
    steps = []
    for frame in range(len(recorded.times)):
        steps.append(strides_between(recorded, max(frame - 1, 0), frame, model))
    fish = summarise(recorded, links, ids, ids.max() + 1 if len(ids) else 0)
    for head in heads:
        length = _list_members(head, links, following, members)
        box[0].class_id = fish[ids[head]].votes.classes[0]
        run = members[:length]
        _smooth_run(
            recorded,
            links,
            run,
            ids[head],
            models[0],
            steps,
            leeway,
            motions,
            box[0],
            seen[0],
            rows,
            starts[1:],
        )
    for row in rows:
        row[MOVED] = fish[int(row[ID])].moved >= 1
        row[AHEAD_X], row[AHEAD_Y] = row[MOVED] * row[AHEAD_X], row[MOVED] * row[AHEAD_Y]
    return rows, starts[:-1]


@entry
def _split_into_runs(
    recorded: Detections,
    links: Records,
    ids: Integers,
    latest: Integers,
    following: Integers,
    is_head: Records,
    longest: float,
) -> None:
    """Note each detection's successor in its unbroken run. Only a run's first detection stays a head."""
    for d in range(len(ids)):
        before, latest[ids[d]] = latest[ids[d]], d
        if ids[d] > 0 and before != NONE and is_continuous(recorded, links, before, d, longest):
            following[before], is_head[d] = d, False


@loop
def _count_rows(links: Records, following: Integers, heads: Integers, starts: Integers) -> int:
    """Set starts[f + 1] to the first row of frame f. Returns the frames in the longest run."""
    longest = 0
    for head in heads:
        last = head
        while following[last] != NONE:
            last = following[last]
        for frame in range(links[head].frame, links[last].frame + 1):
            starts[frame + 2] += 1
        longest = max(longest, links[last].frame + 1 - links[head].frame)
    for frame in range(1, len(starts)):
        starts[frame] += starts[frame - 1]
    return longest


@loop
def _list_members(head: int, links: Records, following: Integers, members: Integers) -> int:
    """List a run's detection in each frame that it spans, or NONE."""
    length, d = 0, head
    while d != NONE:
        is_here = links[d].frame == links[head].frame + length
        members[length] = d if is_here else NONE
        d, length = following[d] if is_here else d, length + 1
    return length


@kernel
def _smooth_run(
    recorded: Detections,
    links: Records,
    members: Integers,
    track_id: int,
    model: Record,
    steps: list[filters.Strides],
    leeway: float,
    motions: Records,
    box: Record,
    seen: Record,
    rows: Floats,
    cursors: Integers,
) -> None:
    """Filter backwards, then forwards, and report what the two agree on."""
    boxes, camera = recorded.boxes, recorded.camera
    first, last, motion = links[members[0]].frame, len(members) - 1, motions[len(members)]
    for k in range(last, -1, -1):
        if k < last:
            filters.predict(motion, steps[first + k + 1], model)
            motions[k] = motion
        _take(motion, members[k], k == last, recorded, links, model, seen)
    for k, d in enumerate(members):
        if k > 0:
            filters.predict(motion, steps[first + k], model)
        _take(motion, d, k == 0, recorded, links, model, seen)
        x_velocity, y_velocity, is_swimming = motion.x.velocity, motion.y.velocity, False
        if k < last:
            later = motions[k]
            x_velocity, y_velocity = (x_velocity - later.x.velocity) / 2, (y_velocity - later.y.velocity) / 2
            is_swimming = filters.swims(x_velocity, y_velocity, later)
            if d != NONE:
                _allow_for_dart(motion.x, later.x, motion.y, later.y)
                _allow_for_dart(motion.log_width, later.log_width, motion.log_height, later.log_height)
            width, height = fuse(motion.log_width, later.log_width), fuse(motion.log_height, later.log_height)
            place(box, fuse(motion.x, later.x), fuse(motion.y, later.y), math.exp(width), math.exp(height))
        else:
            filters.place_box(box, motion)
        move(box, camera[first + k, 0], camera[first + k, 1])
        box.index = d
        if d != NONE:
            _hold_near(box, boxes[d], leeway * seen.body * seen.blur)
        write_row(rows, cursors[first + k], box, track_id)
        is_swimming |= filters.swims(x_velocity, y_velocity, motion)
        row = rows[cursors[first + k]]
        row[AHEAD_X], row[AHEAD_Y] = is_swimming * x_velocity, is_swimming * y_velocity
        cursors[first + k] += 1


@loop
def _hold_near(box: Record, detected: Record, limit: float) -> None:
    box.x1, box.y1 = _towards(detected.x1, box.x1, limit), _towards(detected.y1, box.y1, limit)
    box.x2, box.y2 = _towards(detected.x2, box.x2, limit), _towards(detected.y2, box.y2, limit)
    box.score = detected.score


@loop
def _towards(start: float, goal: float, limit: float) -> float:
    """Nearly all the way to a goal that is near, and never further than `limit`."""
    way = goal - start
    return start + way * limit / math.sqrt(limit**2 + way**2) if limit > 0 else start


@loop
def _allow_for_dart(one: Record, one_later: Record, other: Record, other_later: Record) -> None:
    """Trust the later filter less where it is far off, so that smoothing does not blur a sudden move."""
    error = 0.0
    for now, later in ((one, one_later), (other, other_later)):
        gap, variance, speed_gap, speed_variance = disagreement(now, later)
        error += gap**2 / variance + speed_gap**2 / speed_variance
    spread = max(error / USUAL_ERROR, 1.0)
    for later in (one_later, other_later):
        later.variance *= spread
        later.covariance *= spread
        later.velocity_variance *= spread


@loop
def _take(
    motion: Record, d: int, is_first: bool, recorded: Detections, links: Records, model: Record, seen: Record
) -> None:
    if d != NONE:
        measure_at(seen, recorded, links, d, model)
        if is_first:
            filters.begin(motion, seen, model)
        else:
            filters.update(motion, seen, model, False)
