"""Match the tracks to a frame's detections: one assignment, by likelihood and not by overlap."""

import math

from fishtrack.kernels.assignment import UNMATCHED
from fishtrack.kernels.boxes import place
from fishtrack.kernels.jit import loop
from fishtrack.kernels.neighbours import FAR
from fishtrack.kernels.records import Record, Records
from fishtrack.kernels.votes import class_doubt
from fishtrack.methods.fish import motion
from fishtrack.methods.fish.links import CLASS_COST, absence_cost, leaves_view
from fishtrack.methods.fish.thumbnails import thumbnail_gain
from fishtrack.methods.fish.track_quality import duplication

GATE = 4.0  # standard deviations within which a detection is considered
WIDEST_GATE = 8.0  # body sizes


@loop
def place_gates(tracks: Records, steps: motion.Strides, scene: Record, gates: Records) -> None:
    """Where in the picture each fish may be. It changes no track, since the frame may yet be refused."""
    model = scene.model
    for i, track in enumerate(tracks):
        state = track.tracklet.motion
        scale, widest = state.body**2 * state.agitation, WIDEST_GATE * state.body
        x, x_variance = motion.foresee(state.x, steps[1], model.x.process * scale)
        y, y_variance = motion.foresee(state.y, steps[1], model.y.process * scale)
        width = state.body + 2 * min(GATE * math.sqrt(x_variance), widest)
        height = state.body + 2 * min(GATE * math.sqrt(y_variance), widest)
        is_in_play = track.tracklet.missed <= min(model.coasting, model.memory)
        place(gates[i], x + scene.camera_x, y + scene.camera_y if is_in_play else FAR, width, height)


@loop
def weigh_pairs(
    pairs: Records, tracks: Records, detections: Records, measured: Records, model: Record
) -> None:
    """Set each pair's gain: the log odds that the detection is this fish's, and not clutter."""
    row, worth = -1, 0.0
    for pair in pairs:
        track, class_id, seen = tracks[pair.row], detections[pair.column].class_id, measured[pair.column]
        tracklet = track.tracklet
        if pair.row != row:
            row, worth = pair.row, model.match_worth
            if tracklet.missed > 0:
                worth -= absence_cost(tracklet.missed, leaves_view(tracklet, model), 0.0, model)
        gain = worth + seen.worth - motion.cost(tracklet.motion, seen, model)
        gain += thumbnail_gain(tracklet.thumbnail, seen.thumbnail, tracklet.motion.unseen, model)
        is_barred = model.per_class and class_id != tracklet.last.class_id
        pair.gain = 0.0 if is_barred else gain - CLASS_COST * class_doubt(tracklet.votes, class_id)


@loop
def note_overlaps(
    pairs: Records, tracks: Records, detections: Records, measured: Records, columns: Records, model: Record
) -> None:
    """Note which detections duplicate a surer track's box, and which cover a fish that was missed."""
    for pair in pairs:
        track, seen, owner = tracks[pair.row], measured[pair.column], columns[pair.column].row
        if track.detection == UNMATCHED:
            if track.confirmed:
                share = motion.share_covered(
                    track.tracklet.motion, track.tracklet.last, seen.x, seen.y, detections[pair.column]
                )
                motion.set_merged(seen, max(seen.merged, share), model)
        elif owner != pair.row and (owner == UNMATCHED or _is_surer(track, tracks[owner], pair.row < owner)):
            overlap = duplication(detections[track.detection], detections[pair.column], model)
            seen.duplicate = max(seen.duplicate, overlap)


@loop
def _is_surer(track: Record, other: Record, is_older: bool) -> bool:
    if other.confirmed:
        return False
    lead = track.tracklet.evidence - other.tracklet.evidence
    return track.confirmed or lead > 0 or (lead == 0 and is_older)
