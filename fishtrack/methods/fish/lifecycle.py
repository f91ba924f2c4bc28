"""How tracks start, are confirmed, are reported and end."""

import math

import numpy as np

from fishtrack.kernels.assignment import UNMATCHED
from fishtrack.kernels.boxes import BOX
from fishtrack.kernels.jit import kernel, loop
from fishtrack.kernels.logs import quick_exp
from fishtrack.kernels.neighbours import touching_pairs
from fishtrack.kernels.records import Floats, Record, Records
from fishtrack.kernels.rows import (
    AHEAD_X,
    AHEAD_Y,
    CLASS,
    DET_INDEX,
    ID,
    MOVED,
    NO_DETECTION,
    SCORE,
    X1,
    X2,
    Y1,
    Y2,
)
from fishtrack.methods.fish import ids, tracklet
from fishtrack.methods.fish.links import leaves_view
from fishtrack.methods.fish.motion import swims
from fishtrack.methods.fish.records import NO_ID
from fishtrack.methods.fish.scene_model import widen_extent
from fishtrack.methods.fish.track_quality import MOMENT, duplication, evidence_rate


@loop
def follow_tracks(tracks: Records, detections: Records, measured: Records, scene: Record) -> int:
    """Update every track. Returns how many wait for an id."""
    model, waiting = scene.model, 0
    for track in tracks:
        j, state, strength = track.detection, track.tracklet, 0.0
        if j != UNMATCHED:
            strength = measured[j].strength
            tracklet.follow(state, measured[j], measured[j - 1], model, track.confirmed)
            waiting += _count_box(track, detections[j], measured[j], scene)
        else:
            tracklet.count_miss(state, model)
            is_counted = scene.count > 0 and track.id != NO_ID
            track.ended = state.missed > (model.memory if track.confirmed else MOMENT)
            track.ended &= not is_counted
        if scene.count:
            ids.update_presence(track, strength, model)
    return waiting


@loop
def _count_box(track: Record, box: Record, seen: Record, scene: Record) -> bool:
    """Returns whether the track now waits for an id."""
    state, model = track.tracklet, scene.model
    is_wanted = scene.age > 0 and (scene.in_view < scene.count or (scene.count > 0 and track.id != NO_ID))
    tracklet.count_box(state, box, seen, model, is_wanted)
    if scene.age == 0 and state.evidence > 0:  # there is no past to judge by
        state.evidence = max(state.evidence, model.confirming)
    track.confirmed |= state.evidence >= model.confirming
    if state.evidence > 0:
        widen_extent(model, box)
    return ids.is_waiting(track)


@loop
def has_free_boxes(columns: Records, measured: Records, model: Record) -> bool:
    found = False
    for j, seen in enumerate(measured):
        found |= columns[j].row == UNMATCHED and _might_be_a_fish(seen, model)
    return found


@kernel
def start_tracks(
    storage: Records, columns: Records, detections: Records, measured: Records, scene: Record
) -> int:
    """Start a track on each free box that might be a fish. Returns how many wait for an id."""
    free, count = np.empty(len(detections), BOX), 0
    for j, seen in enumerate(measured):
        if columns[j].row == UNMATCHED and _might_be_a_fish(seen, scene.model):
            free[count] = detections[j]
            free[count].index, count = j, count + 1
    if count > 1:
        pairs, _ = touching_pairs(free[:count], free[:count])
        _note_duplicates(pairs, free, measured, scene.model)
    return _start(storage, free[:count], detections, measured, scene)


@loop
def _might_be_a_fish(seen: Record, model: Record) -> bool:
    return evidence_rate(seen.strength, seen.duplicate, 1.0, model) > 0


@loop
def _note_duplicates(pairs: Records, boxes: Records, measured: Records, model: Record) -> None:
    for pair in pairs:
        box, other = boxes[pair.row], boxes[pair.column]
        if other.score > box.score or (other.score == box.score and other.index < box.index):
            measured[box.index].duplicate = max(measured[box.index].duplicate, duplication(box, other, model))


@loop
def _start(storage: Records, free: Records, detections: Records, measured: Records, scene: Record) -> int:
    waiting = 0
    for box in free:
        track, detection, seen = storage[scene.live], detections[box.index], measured[box.index]
        if _might_be_a_fish(seen, scene.model):
            scene.live += 1
            track.id, track.detection, track.confirmed, track.ended = NO_ID, box.index, False, False
            track.presence = seen.strength / 10  # next to none, but enough to rank the first frame's boxes
            tracklet.begin(track.tracklet, detection, seen, scene.model)
            waiting += _count_box(track, detection, seen, scene)
    return waiting


@loop
def report_and_sweep(storage: Records, measured: Records, scene: Record, output: Floats) -> int:
    """Write a row for each fish in view, and close up over the tracks that have ended. Returns the rows."""
    live = shown = 0
    for i in range(scene.live):
        track = storage[i]
        if track.ended:
            continue
        if track.id != NO_ID and track.tracklet.evidence > 0 and _is_placed(track, scene):
            _write_row(track, measured, scene, output[shown])
            shown += 1
        if live != i:
            storage[live] = track
        live += 1
    scene.live, scene.in_view = live, shown
    scene.most_in_view = max(scene.most_in_view, shown)
    return shown


@loop
def _is_placed(track: Record, scene: Record) -> bool:
    """A missed fish is reported only if it is surely a fish, surely there, and not leaving an open scene."""
    if track.detection != UNMATCHED:
        return True
    state, model = track.tracklet.motion, scene.model
    is_recent = (
        state.unseen <= min(scene.predict, model.coasting) and track.tracklet.evidence >= model.certain
    )
    is_sharp = state.x.variance + state.y.variance < 2 * (model.vaguest_shown * state.body) ** 2
    return is_recent and is_sharp and leaves_view(track.tracklet, model) * model.openness < 0.5


@loop
def _write_row(track: Record, measured: Records, scene: Record, row: Floats) -> None:
    state, last = track.tracklet.motion, track.tracklet.last
    x, y, log_width, log_height = state.x.value, state.y.value, state.log_width.value, state.log_height.value
    if track.detection == UNMATCHED:
        width, height, row[DET_INDEX] = math.exp(log_width), math.exp(log_height), NO_DETECTION
    else:
        seen, share = measured[track.detection], scene.model.filter_share
        x, y, row[DET_INDEX] = seen.x + share * (x - seen.x), seen.y + share * (y - seen.y), last.index
        width = seen.width * quick_exp(share * (log_width - seen.log_width))
        height = seen.height * quick_exp(share * (log_height - seen.log_height))
    x, y = x + scene.camera_x, y + scene.camera_y
    row[X1], row[Y1], row[X2], row[Y2] = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    row[ID], row[SCORE], row[CLASS] = track.id, last.score, track.tracklet.votes.classes[0]
    row[MOVED] = track.tracklet.moved >= 1
    is_swimming = track.tracklet.moved > 0 and swims(state.x.velocity, state.y.velocity, state)
    row[AHEAD_X], row[AHEAD_Y] = is_swimming * state.x.velocity, is_swimming * state.y.velocity
