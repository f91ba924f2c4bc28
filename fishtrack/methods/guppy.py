"""The guppy paper's tracker (section 4.2): a similarity function, a search radius, and error compensation.

Its id correction (4.3) is `appearance.histogram_check`, and its state rules (4.1 B and 4.2 C) are in
`health`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fishtrack.appearance.histogram_check import MAX_VIEWS, HistogramRules
from fishtrack.common.inputs import as_image, as_rows
from fishtrack.common.options import OptionError, check_number, option
from fishtrack.errors import InputError, needs_extra
from fishtrack.health.states import DEAD, is_disease
from fishtrack.kernels.assignment import UNMATCHED, assign
from fishtrack.kernels.boxes import BOX, centre, place
from fishtrack.kernels.hash import BITS, hash_boxes, levenshtein
from fishtrack.kernels.jit import Direct, entry, kernel, loop
from fishtrack.kernels.neighbours import FAR, touching_pairs
from fishtrack.kernels.records import Floats, Image, Record, Records, record
from fishtrack.kernels.rows import COLUMNS, MAX_VALUE, usable_detections, write_row
from fishtrack.kernels.votes import VOTES, open_vote, vote
from fishtrack.methods.base import (
    ACCEPTED,
    SCENE_FIELDS,
    TOO_CROWDED,
    Limits,
    Method,
    MethodOptions,
    Setting,
    admit,
)

ImageHasher = Callable[[Any], Any]
_PAPER = HistogramRules()


@dataclass(frozen=True)
class GuppyOptions(MethodOptions):
    """The defaults are the paper's, whose symbols are in brackets."""

    alpha: float = option(0.15, high=1)
    """The weight of the trajectory in the similarity."""
    radius: float = option(1 / 3, high=10)
    """[r] How far a fish is searched for, as a share of the frame's longer side."""
    omega: float = option(1.5, low=1, high=100)
    """The factor on the radius after a miss."""
    store_after: int = option(5)
    """[b] Frames missed, after which an id is stored, to be given back to a box anywhere."""
    compensation: bool = True
    """Without it, one miss ends a track."""
    hash: ImageHasher | None = None
    """An `imagehash` function of at most 64 bits, in place of the built-in dHash."""

    priority: bool = True
    """Choose among a fish's boxes by the priority rule, with the next three thresholds."""
    healthy_thresh: float = option(0.5, high=1)
    """[t_H] Also for a box that has no health class."""
    diseased_thresh: float = option(0.3, high=1)
    """[t_R] For rotten tail and any other disease."""
    dead_thresh: float = option(0.9, high=1)
    """[t_D]"""
    window: int | None = option(9)

    gallery_frames: int = option(_PAPER.gallery_frames, low=1)
    """[m] The frames over which a fish's gallery is built."""
    gallery_size: int = option(_PAPER.gallery_size, low=1, high=MAX_VIEWS)
    """[lambda] Its number of views."""
    histogram_thresh: float = option(_PAPER.histogram_thresh, high=1)
    """The histogram distance above which a fish looks wrong."""
    wrong_frames: int = option(_PAPER.wrong_frames, low=1)
    """[f_H] For how many frames in a row it must."""
    check_period: int = option(_PAPER.check_period, low=1)
    """[p] The frames from one check of the ids to the next."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hash is not None and not callable(self.hash):
            raise OptionError(f"hash must be a function such as imagehash.phash, not {self.hash!r}")

    def histogram_rules(self) -> HistogramRules:
        return HistogramRules(
            gallery_frames=int(self.gallery_frames),
            gallery_size=int(self.gallery_size),
            histogram_thresh=float(self.histogram_thresh),
            wrong_frames=int(self.wrong_frames),
            check_period=int(self.check_period),
        )

    def limits(self) -> Limits:
        return Limits(least_score=min(self.healthy_thresh, self.diseased_thresh, self.dead_thresh))

    def priority_rule(self) -> Callable[[str], float] | None:
        return self._threshold_of if self.priority else None

    def _threshold_of(self, state: str) -> float:
        if state == DEAD:
            return self.dead_thresh
        return self.diseased_thresh if is_disease(state) else self.healthy_thresh


TRACK = record(id=int, missed=int, hash=np.uint64, move_x=float, move_y=float, box=BOX, votes=VOTES)
SCENE = record(
    **SCENE_FIELDS, count=int, alpha=float, omega=float, store_after=int, compensation=bool, least_score=float
)


class Guppy(Method):
    OPTIONS = GuppyOptions
    TRACK = TRACK
    SCENE = SCENE
    NEEDS_FRAMES = True

    def __init__(self, options: GuppyOptions, setting: Setting) -> None:
        super().__init__(options, setting)
        scene = self.scene
        scene.count, scene.alpha, scene.omega = setting.count or 0, options.alpha, options.omega
        scene.store_after, scene.compensation = options.store_after, options.compensation
        # With health classes, the priority rule has already applied each state's own threshold.
        scene.least_score = -math.inf if setting.has_states and options.priority else options.healthy_thresh

    def step(self, dets: Floats, elapsed: float, frame: Image | None) -> Floats | None:
        assert frame is not None
        hashes, bits = _hash(frame, dets, self.options.hash)
        radius = float(self.options.radius * max(frame.shape[:2]))
        return _step.call(dets, hashes, bits, radius, self.tracks, self.scenes)


def similarity(
    previous_frame: Image,
    previous_box: Sequence[float],
    frame: Image,
    box: Sequence[float],
    *,
    movement: Sequence[float] = (0.0, 0.0),
    alpha: float = 0.15,
    hash: ImageHasher | None = None,
) -> float:
    """The guppy paper's similarity, from 0 to 1, of a box to one in the previous frame.

    Boxes are x1, y1, x2, y2. `movement` is the x and y by which the fish moved into its previous box.
    """
    check_number("alpha", alpha, 0, 1)
    rows = as_rows([previous_box[:4], box[:4]])
    if not (np.isfinite(rows).all() and (rows[:, 2:4] - rows[:, :2] > 1e-9).all()):
        raise InputError(f"Each box must be a finite x1, y1, x2, y2 with an area, not {rows[:, :4].tolist()}")
    before, bits = _hash(as_image(previous_frame), rows[:1], hash)
    after, _ = _hash(as_image(frame), rows[1:], hash)
    move_x, move_y = map(float, movement)
    return _similarity_of_rows(rows, np.concatenate([before, after]), bits, move_x, move_y, float(alpha))


def _hash(frame: Image, dets: Floats, hasher: ImageHasher | None) -> tuple[Records, int]:
    """Each box's hash, and the number of bits in one."""
    if hasher is None:
        return hash_boxes.call(frame, dets), BITS
    with needs_extra("hash"):
        from PIL import Image as Pillow
    hashes, length = np.zeros(len(dets), np.uint64), BITS
    height, width, channels = frame.shape
    for i in np.flatnonzero(np.isfinite(dets).all(axis=1)):
        x1, y1 = np.clip(np.floor(dets[i, :2]), 0, [width - 1, height - 1]).astype(int)
        x2, y2 = np.clip(np.ceil(dets[i, 2:4]), [x1 + 1, y1 + 1], [width, height]).astype(int)
        crop = frame[y1:y2, x1:x2, [2, 1, 0] if channels > 1 else [0, 0, 0]]
        bits = np.ravel(getattr(hasher(Pillow.fromarray(crop)), "hash", ()))
        if not 0 < (length := len(bits)) <= BITS:
            raise InputError(f"hash must return one ImageHash of 1 to {BITS} bits, but it gave {length} bits")
        hashes[i] = int("".join("1" if bit else "0" for bit in bits), 2)
    return hashes, length


@loop
def _similarity(track: Record, box: Record, box_hash: np.uint64, bits: int, alpha: float) -> float:
    """B = (1 - L / bits) * (1 - d / diagonal) * (alpha * (cos + 1) / 2 + 1 - alpha)"""
    old = track.box
    (old_x, old_y), (x, y) = centre(old), centre(box)
    moved = math.sqrt((x - old_x) ** 2 + (y - old_y) ** 2)
    width, height = max(old.x2, box.x2) - min(old.x1, box.x1), max(old.y2, box.y2) - min(old.y1, box.y1)
    lengths = moved * math.sqrt(track.move_x**2 + track.move_y**2)
    cosine = ((x - old_x) * track.move_x + (y - old_y) * track.move_y) / lengths if lengths > 0 else 0.0

    likeness = 1 - levenshtein(track.hash, box_hash, bits) / bits
    return likeness * (1 - moved / math.sqrt(width**2 + height**2)) * (alpha * (cosine + 1) / 2 + 1 - alpha)


@entry
def _similarity_of_rows(
    rows: Floats, hashes: Records, bits: int, move_x: float, move_y: float, alpha: float
) -> float:
    boxes, _ = usable_detections(rows)
    tracks = np.zeros(1, TRACK)
    result = 0.0
    for track in tracks:
        track.box, track.hash, track.move_x, track.move_y = boxes[0], hashes[0], move_x, move_y
        for box in boxes[1:]:
            result = _similarity(track, box, hashes[1], bits, alpha)
    return result


@Direct
def _step(
    rows: Floats, hashes: Records, bits: int, radius: float, storage: Records, scenes: Records
) -> Floats | None:
    scene = scenes[0]
    usable = admit(rows, len(storage), scene)
    if scene.refusal != ACCEPTED:
        return None
    tracks, detections = storage[: scene.live], usable[: _keep_confident(usable, scene.least_score)]
    owners = np.full(len(detections), UNMATCHED)
    # First the ids in play, each within its radius; then the stored ids, anywhere.
    for stored in (False, True):
        if not _match(tracks, detections, hashes, bits, radius, scene, stored, owners):
            scene.refusal = TOO_CROWDED
            return None

    scene.skipped += len(rows) - len(usable)
    for track in tracks:
        track.missed += 1
    _follow(storage, detections, owners, hashes, scene)
    output = np.empty((scene.live, COLUMNS))
    return output[: _report_and_sweep(storage, scene, output)]


@loop
def _keep_confident(detections: Records, least_score: float) -> int:
    count = 0
    for detection in detections:
        if detection.score > least_score:
            detections[count] = detection
            count += 1
    return count


@kernel
def _match(
    tracks: Records,
    detections: Records,
    hashes: Records,
    bits: int,
    radius: float,
    scene: Record,
    stored: bool,
    owners: Records,
) -> bool:
    """Give the free detections to the free tracks, one to one, for the greatest total similarity."""
    windows, free = np.empty(len(tracks), BOX), np.empty(len(detections), BOX)
    free_count = 0
    for j, detection in enumerate(detections):
        x, y = centre(detection)
        place(free[free_count], x, y, 0.0, 0.0)
        free[free_count].index = j
        free_count += owners[j] == UNMATCHED
    for i, track in enumerate(tracks):
        is_stored = track.missed > scene.store_after
        reach = 4 * MAX_VALUE if stored else radius * (scene.omega if track.missed else 1.0)
        x, y = centre(track.box)
        place(windows[i], x, y if is_stored == stored else FAR, 2 * reach, 2 * reach)
    for owner in owners:
        if owner != UNMATCHED:
            place(windows[owner], 0.0, FAR, 0.0, 0.0)

    pairs, complete = touching_pairs(windows, free[:free_count])
    for pair in pairs:
        window, point = windows[pair.row], free[pair.column]
        (x, y), detection = centre(window), detections[point.index]
        pair.gain = 0.0
        if (point.x1 - x) ** 2 + (point.y1 - y) ** 2 <= (window.x2 - x) ** 2 or stored:
            likeness = _similarity(tracks[pair.row], detection, hashes[detection.index], bits, scene.alpha)
            pair.gain = likeness + 1e-9  # a box within reach beats none, however unlike
    _, columns = assign(pairs if complete else pairs[:0], len(tracks), free_count)
    for k, column in enumerate(columns):
        owners[free[k].index] = column.row
    return complete


@loop
def _follow(storage: Records, detections: Records, owners: Records, hashes: Records, scene: Record) -> None:
    for j, detection in enumerate(detections):
        if owners[j] != UNMATCHED:
            _move(storage[owners[j]], detection, hashes)
    while scene.count == 0 or scene.last_id < scene.count:
        j = _next_newcomer(detections, owners, scene.count > 0)
        if j == UNMATCHED:
            break
        owners[j], track = scene.live, storage[scene.live]
        scene.live, scene.last_id = scene.live + 1, scene.last_id + 1
        track.id, track.box = scene.last_id, detections[j]
        open_vote(track.votes, detections[j].class_id)
        _move(track, detections[j], hashes)


@loop
def _next_newcomer(detections: Records, owners: Records, best_first: bool) -> int:
    """The first free detection, or the best one when there may not be ids for all."""
    best = UNMATCHED
    for j, detection in enumerate(detections):
        if owners[j] == UNMATCHED and (best == UNMATCHED or detection.score > detections[best].score):
            best = j
            if not best_first:
                break
    return best


@loop
def _move(track: Record, detection: Record, hashes: Records) -> None:
    (old_x, old_y), (x, y) = centre(track.box), centre(detection)
    track.move_x, track.move_y, track.missed = x - old_x, y - old_y, 0
    track.box, track.hash = detection, hashes[detection.index]
    track.box.class_id = vote(track.votes, detection.class_id, detection.score)


@loop
def _report_and_sweep(storage: Records, scene: Record, output: Floats) -> int:
    live = shown = 0
    for i in range(scene.live):
        track = storage[i]
        if track.missed == 0:
            write_row(output, shown, track.box, track.id)
            shown += 1
        if track.missed == 0 or scene.compensation or scene.count:
            storage[live] = track
            live += 1
    scene.live = live
    return shown
