"""ByteTrack (Zhang et al., 2022), with the ids and boxes of the official implementation.

That includes its quirks, which are marked "official" below.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fishtrack.common.options import OptionError, option
from fishtrack.kernels import kalman
from fishtrack.kernels.assignment import UNMATCHED, assign
from fishtrack.kernels.boxes import BOX, centre, iou, place, size
from fishtrack.kernels.jit import Direct, loop
from fishtrack.kernels.neighbours import touching_pairs
from fishtrack.kernels.records import Floats, Image, Record, Records, record
from fishtrack.kernels.rows import write_row
from fishtrack.kernels.votes import VOTES, open_vote, vote
from fishtrack.methods.base import (
    ACCEPTED,
    REFUSED,
    SCENE_FIELDS,
    TOO_CROWDED,
    Limits,
    Method,
    MethodOptions,
    Setting,
    admit,
)


@dataclass(frozen=True)
class ByteTrackOptions(MethodOptions):
    track_thresh: float = option(0.5, high=1)
    """Boxes that score above this are matched first. A new track needs 0.1 more."""
    match_thresh: float = option(0.8, high=1)
    """The highest cost, 1 - IoU x score, of a first-stage match. Raise it for fast fish."""
    track_buffer: int = option(30, high=1e9)
    """How long a lost track is kept, in frames at 30 fps."""
    detection_thresh: float = option(0.1, high=1)
    """Boxes that score no more than this are ignored."""
    per_class: bool = False
    """Match a track only to boxes of its own class."""
    appearance: bool = False

    def limits(self) -> Limits:
        return Limits(self.track_buffer / 30, self.per_class, self.detection_thresh)


UNCONFIRMED, TRACKED, LOST, REMOVED = range(4)

TRACK = record(
    id=int,
    status=np.int32,
    expired=bool,
    is_duplicate=bool,
    first_frame=int,
    last_frame=int,
    box=BOX,
    x=kalman.AXIS,
    y=kalman.AXIS,
    aspect=kalman.AXIS,
    height=kalman.AXIS,
    votes=VOTES,
)
SCENE = record(
    **SCENE_FIELDS,
    frame=int,
    fps=float,
    track_thresh=float,
    match_thresh=float,
    detection_thresh=float,
    max_frames_lost=int,
    per_class=bool,
)

PIXEL = 1.0  # official: IoU adds a pixel to each width and height
BIRTH_MARGIN = 0.1
LOW_SCORE_LIMIT, UNCONFIRMED_LIMIT = 0.5, 0.7  # the highest costs in stages 2 and 3
DUPLICATE_IOU = 0.85
# Standard deviations for each frame: two as shares of the box's height, three for the aspect ratio.
POSITION_NOISE, VELOCITY_NOISE = 1 / 20, 1 / 160
ASPECT_NOISE, ASPECT_VELOCITY_NOISE, ASPECT_MEASUREMENT_NOISE = 1e-2, 1e-5, 1e-1
LONGEST_GAP = 1e9  # frames


class ByteTrack(Method):
    OPTIONS = ByteTrackOptions
    PRESETS: ClassVar = {
        "croaker": {"detection_thresh": 0.4, "track_thresh": 0.6, "track_buffer": 300, "match_thresh": 0.8}
    }
    TRACK = TRACK
    SCENE = SCENE

    def __init__(self, options: ByteTrackOptions, setting: Setting) -> None:
        if setting.count is not None:
            raise OptionError("bytetrack cannot use a count: leave it out, or choose the fish method")
        super().__init__(options, setting)
        scene = self.scene
        scene.fps, scene.max_frames_lost = setting.fps, int(setting.fps / 30 * options.track_buffer)
        scene.track_thresh, scene.match_thresh = options.track_thresh, options.match_thresh
        scene.detection_thresh, scene.per_class = options.detection_thresh, options.per_class

    def step(self, dets: Floats, elapsed: float, frame: Image | None) -> Floats | None:
        start = self.written
        if (stop := _step.call(dets, elapsed, self.tracks, self.scenes, self.page, start)) == REFUSED:
            return None
        self.written = stop
        return self.page[start:stop]


def step(rows: Floats, elapsed: float, storage: Records, scenes: Records, page: Floats, start: int) -> int:
    scene = scenes[0]
    detections = admit(rows, min(len(storage), len(page) - start), scene)
    if scene.refusal != ACCEPTED:
        return REFUSED
    tracks = storage[: scene.live]
    frames = max(1.0, np.rint(min(elapsed * scene.fps, LONGEST_GAP)))

    windows = np.empty(len(tracks), BOX)
    _look_ahead(tracks, frames, windows)
    pairs, complete = touching_pairs(windows, detections)
    if not complete:
        scene.refusal = TOO_CROWDED
        return REFUSED

    is_first_frame = scene.frame == 0
    scene.frame += int(frames)
    scene.skipped += len(rows) - len(detections)
    _predict(tracks, frames)

    _weigh_first_stage(pairs, tracks, detections, scene)
    first_rows, columns = assign(pairs, len(tracks), len(detections))
    leftovers = np.empty_like(pairs)
    count = _weigh_later_stages(pairs, tracks, detections, scene, first_rows, columns, leftovers)
    later_rows, later_columns = assign(leftovers[:count], len(tracks), len(detections))

    for i, track in enumerate(tracks):
        _follow(track, max(first_rows[i].column, later_rows[i].column), detections, scene)
    for j, detection in enumerate(detections):
        columns[j].row = max(columns[j].row, later_columns[j].row)
        if columns[j].row == UNMATCHED and detection.score >= scene.track_thresh + BIRTH_MARGIN:
            _start(storage[scene.live], detection, scene, is_first_frame)
            columns[j].row = scene.live
            scene.live += 1

    _remove_duplicates(pairs, columns, storage, scene)
    return _report_and_sweep(storage, scene, page, start)


_step = Direct(step, any_rows=True)


@loop
def _look_ahead(tracks: Records, frames: float, windows: Records) -> None:
    """Set each track's predicted box, and the window in which a detection can overlap it."""
    for i, track in enumerate(tracks):
        ahead = 0.0 if track.status == UNCONFIRMED else frames  # official: these are never predicted
        growth = ahead if track.status == TRACKED else 0.0
        x, y = track.x.value + ahead * track.x.velocity, track.y.value + ahead * track.y.velocity
        height = track.height.value + growth * track.height.velocity
        width = height * (track.aspect.value + ahead * track.aspect.velocity)
        place(track.box, x, y, width, height)
        place(windows[i], x, y, width + 2 * PIXEL, height + 2 * PIXEL)


@loop
def _predict(tracks: Records, frames: float) -> None:
    for track in tracks:
        if track.status == UNCONFIRMED:
            continue
        if track.status != TRACKED:
            track.height.velocity = 0.0
        position = frames * (POSITION_NOISE * track.height.value) ** 2
        velocity = frames * (VELOCITY_NOISE * track.height.value) ** 2
        _advance(track.x, frames, position, velocity)
        _advance(track.y, frames, position, velocity)
        _advance(track.height, frames, position, velocity)
        _advance(track.aspect, frames, frames * ASPECT_NOISE**2, frames * ASPECT_VELOCITY_NOISE**2)


@loop
def _advance(axis: Record, frames: float, position_noise: float, velocity_noise: float) -> None:
    kalman.predict(axis, frames, 1.0)
    kalman.add_noise(axis, position_noise, 0.0, velocity_noise)


@loop
def _overlap(track: Record, detection: Record, scene: Record) -> float:
    if scene.per_class and detection.class_id != track.box.class_id:
        return 0.0
    return iou(track.box, detection, PIXEL)


@loop
def _weigh_first_stage(pairs: Records, tracks: Records, detections: Records, scene: Record) -> None:
    """Stage 1: confirmed and lost tracks against high boxes. A pair gains the limit less its cost."""
    high = max(scene.track_thresh, scene.detection_thresh)
    for pair in pairs:
        track, detection = tracks[pair.row], detections[pair.column]
        gain = scene.match_thresh - (1 - _overlap(track, detection, scene) * detection.score)
        pair.gain = gain if (track.status != UNCONFIRMED) & (detection.score > high) else 0.0


@loop
def _weigh_later_stages(
    pairs: Records,
    tracks: Records,
    detections: Records,
    scene: Record,
    rows: Records,
    columns: Records,
    leftovers: Records,
) -> int:
    """Stages 2 and 3 share no track and no box, so one assignment does both. Lists their pairs."""
    count = 0
    for pair in pairs:
        if (rows[pair.row].column != UNMATCHED) | (columns[pair.column].row != UNMATCHED):
            continue
        track, detection = tracks[pair.row], detections[pair.column]
        if detection.score <= scene.detection_thresh:
            continue
        if track.status == TRACKED and detection.score < scene.track_thresh:
            pair.gain = LOW_SCORE_LIMIT - (1 - _overlap(track, detection, scene))
        elif track.status == UNCONFIRMED and detection.score > scene.track_thresh:
            pair.gain = UNCONFIRMED_LIMIT - (1 - _overlap(track, detection, scene) * detection.score)
        else:
            continue
        leftovers[count] = pair
        count += 1
    return count


@loop
def _follow(track: Record, j: int, detections: Records, scene: Record) -> None:
    if j != UNMATCHED:
        detection = detections[j]
        (x, y), (width, height) = centre(detection), size(detection)
        noise = (POSITION_NOISE * track.height.value) ** 2
        kalman.correct(track.x, x, noise)
        kalman.correct(track.y, y, noise)
        kalman.correct(track.height, height, noise)
        kalman.correct(track.aspect, width / height, ASPECT_MEASUREMENT_NOISE**2)
        height = track.height.value
        place(track.box, track.x.value, track.y.value, track.aspect.value * height, height)
        _note(track, detection, scene)
        track.status = TRACKED
    elif track.status == UNCONFIRMED or track.expired:
        track.status = REMOVED
    elif track.status == TRACKED:
        track.status = LOST
    elif scene.frame - track.last_frame > scene.max_frames_lost:
        # Official: removal lags a frame, and a track found in that frame goes at its next miss.
        track.expired = True


@loop
def _start(track: Record, detection: Record, scene: Record, confirmed: bool) -> None:
    scene.last_id += 1
    track.id, track.first_frame, track.expired = scene.last_id, scene.frame, False
    track.status, track.is_duplicate = TRACKED if confirmed else UNCONFIRMED, False
    (x, y), (width, height) = centre(detection), size(detection)
    position, velocity = (2 * POSITION_NOISE * height) ** 2, (10 * VELOCITY_NOISE * height) ** 2
    kalman.start(track.x, x, position, velocity)
    kalman.start(track.y, y, position, velocity)
    kalman.start(track.height, height, position, velocity)
    kalman.start(track.aspect, width / height, ASPECT_NOISE**2, ASPECT_VELOCITY_NOISE**2)
    place(track.box, x, y, width, height)
    open_vote(track.votes, detection.class_id)
    _note(track, detection, scene)


@loop
def _note(track: Record, detection: Record, scene: Record) -> None:
    track.box.score, track.box.index, track.last_frame = detection.score, detection.index, scene.frame
    track.box.class_id = vote(track.votes, detection.class_id, detection.score)


@loop
def _remove_duplicates(pairs: Records, columns: Records, tracks: Records, scene: Record) -> None:
    """Of a seen and a lost track on one spot, keep the longer-lived, and the lost one on a tie.

    A seen track lies so near its detection that this touches the lost track too, and is among the `pairs`.
    """
    for pair in pairs:
        lost, owner = tracks[pair.row], columns[pair.column].row
        if lost.status == LOST and owner != UNMATCHED:
            seen = tracks[owner]
            if _overlap(seen, lost.box, scene) > DUPLICATE_IOU:
                seen_is_older = seen.last_frame - seen.first_frame > lost.last_frame - lost.first_frame
                (lost if seen_is_older else seen).is_duplicate = True


@loop
def _report_and_sweep(storage: Records, scene: Record, page: Floats, row: int) -> int:
    """Write the tracked ones from `row` on, and close the gaps that removed ones leave. Returns their end."""
    live = 0
    for i in range(scene.live):
        track = storage[i]
        if track.status == REMOVED or track.is_duplicate:
            continue
        if track.status == TRACKED:
            write_row(page, row, track.box, track.id)
            row += 1
        if live != i:
            storage[live] = track
        live += 1
    scene.live = live
    return row
