"""The fish method's options, and the steps of one frame."""

from dataclasses import dataclass

import numpy as np

from fishtrack.common.options import option
from fishtrack.kernels.assignment import assign
from fishtrack.kernels.boxes import BOX, move
from fishtrack.kernels.jit import Direct, loop
from fishtrack.kernels.neighbours import touching_pairs
from fishtrack.kernels.records import Floats, Image, Record, Records
from fishtrack.kernels.rows import AHEAD_Y
from fishtrack.methods.base import (
    ACCEPTED,
    REFUSED,
    TOO_CROWDED,
    Limits,
    Method,
    MethodOptions,
    Setting,
    admit,
)
from fishtrack.methods.fish import association, camera, lifecycle, motion
from fishtrack.methods.fish.ids import assign_ids
from fishtrack.methods.fish.parameters import FITTED, Parameters
from fishtrack.methods.fish.picture_shift import cell_size, find_shift, shrink
from fishtrack.methods.fish.records import SCENE, TRACK
from fishtrack.methods.fish.scene_model import (
    ARRIVAL_MEMORY,
    count_arrivals,
    learn_noise,
    new_model,
    score_level,
    strength_of,
)
from fishtrack.methods.fish.thumbnails import NO_THUMBNAILS, take_thumbnails


@dataclass(frozen=True)
class FishOptions(MethodOptions):
    memory: float = option(Limits().memory, high=3600)
    """Seconds for which a lost fish can get its id back by position. With `count` there is no limit."""
    predict: float = option(0.2, high=3600)
    """Seconds for which a missed fish is reported at its predicted box, if that is certain enough."""
    per_class: bool = False
    """Match a track only to boxes of its own class."""

    def limits(self) -> Limits:
        return Limits(self.memory, self.per_class)


_NO_PICTURE = np.empty((0, 0), np.uint8)

_MANY_NEW = 5000  # boxes; fewer cannot pass the limit on pairs


class Fish(Method):
    OPTIONS = FishOptions
    COLUMNS = AHEAD_Y + 1
    TRACK = TRACK
    SCENE = SCENE

    def __init__(self, options: FishOptions, setting: Setting, parameters: Parameters = FITTED) -> None:
        super().__init__(options, setting)
        scene = self.scene
        scene.count, scene.predict, scene.last_elapsed = setting.count or 0, options.predict, 1 / setting.fps
        self.scenes["model"] = new_model(parameters, options.limits(), setting.still_classes, 1 / setting.fps)
        self._picture = _NO_PICTURE  # the last frame, shrunk

    def step(self, dets: Floats, elapsed: float, frame: Image | None) -> Floats | None:
        picture, thumbnails, start = _NO_PICTURE, NO_THUMBNAILS, self.written
        if frame is not None:
            picture, before = shrink.call(frame, dets), self.camera
            self.thumbnails = thumbnails = take_thumbnails.call(frame, dets)
            if picture.shape == self._picture.shape:
                (x, y), cell = find_shift.call(self._picture, picture), cell_size(*frame.shape[:2])
                if x or y:
                    self.scenes[["camera_x", "camera_y"]] = before[0] + cell * x, before[1] + cell * y
        stop = _step.call(dets, elapsed, thumbnails, self.tracks, self.scenes, self.page, start)
        if stop == REFUSED:
            if frame is not None:
                self.scenes[["camera_x", "camera_y"]] = before
            return None
        self._picture, self.written = picture, stop
        return self.page[start:stop]

    @property
    def camera(self) -> tuple[float, float]:
        return self.scenes["camera_x"][0], self.scenes["camera_y"][0]


def step(
    rows: Floats,
    elapsed: float,
    thumbnails: Records,
    storage: Records,
    scenes: Records,
    page: Floats,
    start: int,
) -> int:
    scene = scenes[0]
    model, tracks = scene.model, storage[: scene.live]
    detections = admit(rows, min(len(storage), len(page) - start), scene)
    if scene.refusal != ACCEPTED:
        return REFUSED
    frame_time = min(elapsed, scene.last_elapsed)  # one long step is a break in the recording
    scale = motion.time_scale(frame_time)
    steps = motion.strides(motion.usable_step(elapsed * scale), model)
    gates, measured = np.empty(len(tracks), BOX), np.empty(len(detections), motion.MEASUREMENT)
    association.place_gates(tracks, steps, scene, gates)

    for is_first_try in (True, False):
        pairs, complete = touching_pairs(gates, detections)
        if is_first_try:
            if complete and len(detections) > len(tracks) + _MANY_NEW:  # they are compared with each other
                complete = touching_pairs(detections, detections)[1]
            if not complete:
                scene.refusal = TOO_CROWDED
                return REFUSED
            scene.skipped += len(rows) - len(detections)
            scene.last_elapsed, model.frame_time = elapsed, motion.usable_step(frame_time * scale)
            _open_frame(tracks, detections, thumbnails, steps, scene, measured)
        association.weigh_pairs(pairs, tracks, detections, measured, model)
        matches, columns = assign(pairs, len(tracks), len(detections))
        _note_matches(tracks, matches)
        if not (is_first_try and camera.most_are_astray(tracks, measured)):
            break
        x, y = camera.common_shift(tracks, measured)
        if x == 0 and y == 0:
            break
        _shift_camera(scene, x, y, gates, measured)

    association.note_overlaps(pairs, tracks, detections, measured, columns, model)
    waiting = lifecycle.follow_tracks(tracks, detections, measured, scene)
    if lifecycle.has_free_boxes(columns, measured, model):
        waiting += lifecycle.start_tracks(storage, columns, detections, measured, scene)
    learn_noise(model)
    if waiting:
        assign_ids(storage[: scene.live], scene)
    scene.age += model.frame_time
    return start + lifecycle.report_and_sweep(storage, measured, scene, page[start:])


_step = Direct(step, any_rows=True)


@loop
def _open_frame(
    tracks: Records,
    detections: Records,
    thumbnails: Records,
    steps: motion.Strides,
    scene: Record,
    measured: Records,
) -> None:
    """Predict each track, and measure each detection."""
    model = scene.model
    if steps[0] > model.frame_time + model.coasting:
        scene.age = 0.0
    kept = ARRIVAL_MEMORY / (ARRIVAL_MEMORY + model.frame_time)
    count_arrivals(model, kept * model.arrivals, kept * model.exposure + scene.in_view * model.frame_time)
    for track in tracks:
        motion.predict(track.tracklet.motion, steps, model)
    level = score_level(detections, model)
    for j, seen in enumerate(measured):
        motion.measure(seen, detections[j], strength_of(detections[j].score, level), model)
        seen.x, seen.y = seen.x - scene.camera_x, seen.y - scene.camera_y
        if len(thumbnails):
            seen.thumbnail = thumbnails[detections[j].index]


@loop
def _note_matches(tracks: Records, matches: Records) -> None:
    for i, track in enumerate(tracks):
        track.detection = matches[i].column


@loop
def _shift_camera(scene: Record, x: float, y: float, gates: Records, measured: Records) -> None:
    scene.camera_x, scene.camera_y = scene.camera_x + x, scene.camera_y + y
    for gate in gates:
        move(gate, x, y)
    for seen in measured:
        seen.x, seen.y = seen.x - x, seen.y - y
