"""Give each detection the id that re-identification found for the snippets round it."""

import math
from collections import defaultdict
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from fishtrack.kernels.boxes import centre, size
from fishtrack.kernels.jit import entry, loop
from fishtrack.kernels.records import Floats, Integers, Records, Singles
from fishtrack.refine.tracklets import NONE, Detections

_NEARBY = 3.0  # body lengths within which a detection that lost its id can take that of a fish just missed
_JUST_MISSED = 1.0  # seconds


class Anchor(NamedTuple):
    """From `first_frame` to `last_frame`, this track surely shows this fish."""

    track: int
    fish: int
    first_frame: int
    last_frame: int


Change = tuple[Anchor, Anchor]  # two anchors in a row on one track


def relabel(
    recorded: Detections, links: Records, ids: Integers, anchors: list[Anchor], count: int, is_closed: bool
) -> Integers:
    """The new ids. `anchors` are in order of track, then of time. A track with none keeps its id.

    `count` is 0 if it is not known.
    """
    by_track = np.argsort(ids, kind="stable")
    edges = ids[by_track].searchsorted(np.arange(ids.max() + 2))
    members = [by_track[start:stop] for start, stop in pairwise(edges.tolist())]
    frames = [links["frame"][detections] for detections in members]
    taking = defaultdict(list)  # for each fish, the changes by which a track comes to show it
    for before, after in pairwise(anchors):
        if before.track == after.track:
            taking[after.fish].append((before, after))

    new_ids, distance = ids.copy(), np.full(len(ids), np.inf, np.float32)  # in frames, from an anchor
    for track, group in groupby(anchors, lambda anchor: anchor.track):
        own = list(group)
        cuts = [_frame_of_change(recorded, members, frames, change, taking) for change in pairwise(own)]
        fish, first, last = np.array([anchor[1:] for anchor in own])[
            np.searchsorted(cuts, frames[track], "right")
        ].T
        new_ids[members[track]] = fish
        distance[members[track]] = np.maximum(np.maximum(first - frames[track], frames[track] - last), 0)
    _settle_conflicts(recorded, links, ids, new_ids, distance, count, is_closed)
    return new_ids


def _frame_of_change(
    recorded: Detections,
    members: list[Integers],
    frames: list[Integers],
    change: Change,
    taking: dict[int, list[Change]],
) -> int:
    """Where the track was closest to the one that took its fish, and changed most; else where it jumped."""
    before, after = change
    track, start, stop = before.track, before.last_frame + 1, after.first_frame
    for other_before, other_after in taking.get(before.fish, ()):
        first, last = max(start, other_before.last_frame + 1), min(stop, other_after.first_frame)
        if first > last:
            continue
        spans = [
            slice(*frames[each].searchsorted([first - 1, last + 1])) for each in (track, other_before.track)
        ]
        shared, here, there = np.intersect1d(
            frames[track][spans[0]], frames[other_before.track][spans[1]], True, True
        )
        if len(shared) > 1:
            seconds = np.diff(recorded.times[shared])
            if seconds.max() > 2 * np.median(seconds) + _JUST_MISSED / 4:  # they changed unseen
                return int(shared[seconds.argmax() + 1])
            one, other = members[track][spans[0]][here], members[other_before.track][spans[1]][there]
            apart = np.abs(_centres(recorded, one) - _centres(recorded, other))[1:] + 1e-9
            return int(shared[1 + ((_changes(recorded, one) + _changes(recorded, other)) / apart).argmax()])
    span = slice(*frames[track].searchsorted([start - 1, stop + 1]))
    jumps = np.abs(np.diff(_centres(recorded, members[track][span]))) + 1e-9
    return int(frames[track][span][1 + (jumps * np.diff(recorded.times[frames[track][span]])).argmax()])


def _changes(recorded: Detections, detections: Integers) -> Floats:
    """How much the picture in the box changes from each detection to the next. It is never 0."""
    if detections.max() >= len(recorded.thumbnails):
        return np.ones(len(detections) - 1)
    return 1 + np.abs(np.diff(recorded.thumbnails["levels"][detections].astype(float), axis=0)).mean(axis=1)


def _centres(recorded: Detections, detections: Integers) -> Records:
    boxes = recorded.boxes[detections]
    return (boxes["x1"] + boxes["x2"]) / 2 + 0.5j * (boxes["y1"] + boxes["y2"])


@entry
def _settle_conflicts(
    recorded: Detections,
    links: Records,
    tracks: Integers,
    ids: Integers,
    distance: Singles,
    count: int,
    is_closed: bool,
) -> None:
    """Where two detections of a frame have one id, the one nearer to its anchor keeps it."""
    known = max(tracks.max(), count)
    # The latest detection of each id, and the id that each track falls back on. New ids follow the known
    # ones.
    latest, fallback = np.full(2 * known + 1, NONE), np.zeros(known + 1, np.int64)
    for frame in range(len(recorded.times)):
        start, stop = recorded.starts[frame], recorded.starts[frame + 1]
        for d in range(start, stop):
            if ids[d] > 0 and (latest[ids[d]] < start or distance[d] < distance[latest[ids[d]]]):
                latest[ids[d]] = d
        for d in range(start, stop):
            track = tracks[d]
            if ids[d] == 0 or latest[ids[d]] == d:
                fallback[track] = 0
                continue
            if fallback[track] == 0 or latest[fallback[track]] >= start:
                rival = tracks[latest[ids[d]]]  # with no fish just missed, the two have exchanged ids
                fallback[track] = _nearest_free(recorded, links, latest, d, count or known, is_closed) or (
                    rival if latest[rival] == NONE else known + track
                )
            ids[d], latest[fallback[track]] = fallback[track], d


@loop
def _nearest_free(
    recorded: Detections, links: Records, latest: Integers, d: int, last_id: int, is_forced: bool
) -> int:
    """The id that no detection of this frame has, and whose fish was last seen nearest. 0 if none will do."""
    (x, y), frame = centre(recorded.boxes[d]), links[d].frame
    best, least = 0, math.inf if is_forced else _NEARBY * max(size(recorded.boxes[d]))
    for fish in range(1, last_id + 1):
        seen, away = latest[fish], 1e30
        if seen >= recorded.starts[frame]:
            continue
        if seen != NONE and (
            is_forced or recorded.times[frame] - recorded.times[links[seen].frame] < _JUST_MISSED
        ):
            last_x, last_y = centre(recorded.boxes[seen])
            away = math.hypot(x - last_x, y - last_y)
        if away < least:
            best, least = fish, away
    return best
