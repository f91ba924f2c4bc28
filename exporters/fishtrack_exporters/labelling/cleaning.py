"""Turns a teacher's boxes into labels, by following each through the neighbouring frames.

`Tracker` is not used: three frames are too few for it, and it drops what never moves.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torchvision.ops import box_iou

from fishtrack.detectors import Rows
from fishtrack_exporters.datasets.records import UNSURE, Boxes, Image
from fishtrack_exporters.labelling.motion import Floats, measure_motion

_SAME_FISH = 0.4  # IoU
_REACH = 0.5  # of a fish's length, by which boxes grow for a second try at linking
_LONGEST_MISS = 2  # frames
_WINDOW = 4  # frames either way that judge a box; a longer track may have slid from a fish to a rock
_SWIMMING = 0.15  # lengths a second, from which a box counts as wholly moving
_INSIDE = 0.8  # of a box that is only a fin or a head, the share within the fish's own box


class Thresholds(NamedTuple):
    """The least mean score for a fish that is `still`, one that is `moving`, and what may be a fish."""

    still: float
    moving: float
    unsure: float

    @property
    def alone(self) -> float:
        """For a fish in a photo, where motion cannot be seen."""
        return (2 * self.still + self.moving) / 3


@dataclass
class _Box:
    """One step of a track. `speed` is in lengths a second. `score` is 0 where the teacher missed it."""

    xyxy: Floats
    score: float
    speed: float = np.nan


_Track = dict[int, _Box]  # by frame, with none left out


def clean(
    images: Iterable[Image], times: Sequence[float], frames: Sequence[Rows], thresholds: Thresholds
) -> list[Boxes]:
    """Labels for a run of neighbouring frames: of class 0, or `UNSURE`. `frames` has the teacher's rows."""
    frames = [_without_parts(rows) for rows in frames]
    labels: list[list[Floats]] = [[] for _ in frames]
    for track in _follow(images, times, frames):
        for frame, box in track.items():
            score, speed = _evidence(track, frame)
            least = np.interp(speed, [0, _SWIMMING], [thresholds.still, thresholds.moving])
            is_seen_both_sides = box.score or _is_a_gap(track, frame)
            is_fish = is_seen_both_sides and score >= (least if len(frames) > 1 else thresholds.alone)
            if is_fish or max(score, box.score / 2) >= thresholds.unsure:
                labels[frame].append(np.array([*box.xyxy, score, 0 if is_fish else UNSURE]))
    return [_one_box_a_fish(np.array(rows).reshape(-1, 6)) for rows in labels]


def _without_parts(rows: Rows) -> Rows:
    """Drop a box that lies within one of twice its score."""
    boxes = rows[:, None, :4]
    common = (np.minimum(boxes[..., 2:], rows[:, 2:4]) - np.maximum(boxes[..., :2], rows[:, :2])).clip(min=0)
    is_inside = common.prod(axis=2) > _INSIDE * (boxes[..., 2:] - boxes[..., :2]).prod(axis=2)
    return rows[~(is_inside & (rows[:, 4] > 2 * rows[:, 4:5])).any(axis=1)]


def _follow(images: Iterable[Image], times: Sequence[float], frames: Sequence[Rows]) -> list[_Track]:
    """A track goes on for a few frames where the teacher misses it, and starts one before it was seen."""
    tracks = [{0: _Box(row[:4], row[4])} for row in frames[0]]
    for frame, (before, after) in enumerate(pairwise(images), 1):
        rows, elapsed = frames[frame], times[frame] - times[frame - 1]
        live = [
            track for track in tracks if frame - 1 in track and _misses(track, frame - 1) <= _LONGEST_MISS
        ]
        last = np.array([[*track[frame - 1].xyxy, track[frame - 1].score] for track in live]).reshape(-1, 5)
        shifts, lengths = measure_motion(before, after, last)
        last[:, :4] += np.tile(shifts, 2)
        links = _link(last, rows)
        for index, track in enumerate(live):
            row = rows[links[index]] if index in links else np.append(last[index, :4], 0)
            track[frame] = _Box(row[:4], row[4], lengths[index] / elapsed)
        new = np.delete(rows, list(links.values()), axis=0)
        for row, shift, length in zip(new, *measure_motion(after, before, new), strict=True):
            earlier = _Box(row[:4] + np.tile(shift, 2), 0)
            tracks.append({frame - 1: earlier, frame: _Box(row[:4], row[4], length / elapsed)})
    for track in tracks:
        _fill_gaps(track)
    return tracks


def _link(expected: Rows, rows: Rows) -> dict[int, int]:
    """Which of `rows` each expected box has become. Strong boxes pair off before weak ones."""
    strength = np.sqrt(expected[:, 4:5].clip(min=0.05) * rows[:, 4])
    overlap = _iou(expected, rows)
    # The flow loses a thin fish that darts. Then it is the box nearby with much the same score.
    is_alike = np.minimum(expected[:, 4:5], rows[:, 4]) > 0.7 * np.maximum(expected[:, 4:5], rows[:, 4])
    nearness = _iou(_grown(expected), _grown(rows)) * is_alike * (strength > 0.4)
    gains = strength * np.where(overlap >= _SAME_FISH, overlap, nearness * (nearness > 0.25) / 4)
    pairs = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
    return {int(index): int(row) for index, row in pairs if gains[index, row] > 0}


def _misses(track: _Track, frame: int) -> int:
    """For how many frames, up to this one, the teacher has not seen it."""
    return frame - max(seen for seen, box in track.items() if box.score)


def _is_a_gap(track: _Track, frame: int) -> bool:
    seen = [index for index, box in track.items() if box.score]
    return seen[0] < frame < seen[-1]


def _fill_gaps(track: _Track) -> None:
    seen = [frame for frame, box in track.items() if box.score]
    sides = np.array([track[frame].xyxy for frame in seen]).T
    for frame in set(range(seen[0], seen[-1])) - set(seen):
        track[frame].xyxy = np.array([np.interp(frame, seen, side) for side in sides])
    for frame in [frame for frame in track if frame > seen[-1] + 1]:
        del track[frame]


def _evidence(track: _Track, frame: int) -> tuple[float, float]:
    """The mean score and the median speed round this frame. A miss counts half: fish do get hidden."""
    near = [track[index] for index in range(frame - _WINDOW, frame + _WINDOW + 1) if index in track]
    score = sum(box.score for box in near) / sum(1 if box.score else 0.5 for box in near)
    speeds = [box.speed for box in near if not np.isnan(box.speed)]
    # What flickers on a rock as a fish goes by takes that fish's flow.
    is_followed = sum(box.score > 0 for box in near) > 1
    return score, float(np.median(speeds)) if is_followed else 0.0


def _one_box_a_fish(rows: Rows) -> Boxes:
    """Fish before what may be fish, and the stronger first. Two tracks can end up on one fish."""
    rows = rows[np.lexsort((-rows[:, 4], -rows[:, 5]))]
    is_repeat = np.triu(_iou(rows, rows) > 0.6, k=1).any(axis=0)
    return rows[~is_repeat][:, [0, 1, 2, 3, 5]]


def _grown(rows: Rows) -> Rows:
    return rows[:, :4] + _REACH * (rows[:, 2:4] - rows[:, :2]).max(axis=1, keepdims=True) * [-1, -1, 1, 1]


def _iou(a: Rows, b: Rows) -> Floats:
    return box_iou(torch.tensor(a[:, :4]), torch.tensor(b[:, :4])).numpy()
