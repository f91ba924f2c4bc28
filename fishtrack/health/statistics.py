"""Sum tracks up as they come, so that a day of them takes no more memory than ten minutes."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from fishtrack.common.columns import TrackTable
from fishtrack.common.id_table import IdTable
from fishtrack.health.arena import Arena
from fishtrack.health.movement import MOTIONLESS_AFTER, MOVE, SWIMMER, find_nearest, follow_boxes
from fishtrack.health.posture.marks import NO_MARKS, holds_of
from fishtrack.kernels.records import Floats, Integers, Records, record

MOST_BINS = 256
LONGEST_GAP = 1.0  # seconds for which an undetected fish is taken to have swum straight
NEAR = 1.0  # body lengths from a wall or the surface
_ABSENT_KEPT = 100_000
_HEAT_CELLS = 256
_PATH_POINTS, _PATH_SECONDS = 20_000, 120.0
_COVER_FRAMES = 30
_ROUNDING = 1e-6  # seconds that are added, so that a time that was rounded in a file stays in its bin
_KNOWN_FOR_EACH_UNKNOWN = 3  # headings, in a frame whose polarisation counts

# One fish, in one bin of time and one state. `frame`, `time` and `box` are of its first box there.
_KEYS = ("id", "bin", "state", "motionless", "off_balance")
_SUMS = ("boxes", "diagonals", "seen", "distance", "still", "near", "moved")
ENTRY = record(
    **dict.fromkeys((*_KEYS, "frame"), np.int64),
    **dict.fromkeys((*_SUMS, "time", "start", "end"), float),
    box=(float, 4),
)
# Sums over one bin. `paired` counts boxes with a neighbour; `moving`, frames with two swimmers.
_GROUP_SUMS = ("frames", "boxes", "nearest", "paired", "polarisation", "moving")
PATH_POINT = record(id=np.int64, time=float, x=float, y=float, joined=bool)


class Statistics:
    """Sums of what the fish did, in bins of time that double in width as the recording grows.

    Predicted and filled boxes are left out. Lengths are in pixels.

    Args:
        frame_time: the usual seconds between two tracked frames.
        every: the step between their numbers.
        size: of the picture, if there is one.
        arenas: by name, if the tracks have an `arena`. Only the fish of one arena are a group.
        window: the first and last second to measure.

    Attributes:
        entries: `ENTRY` records, sorted by id and bin. Their `state` indexes `states`.
        heat: seconds spent in each square of `cell` pixels, as (rows, columns).
        paths: `PATH_POINT` records of the last stretch of the recording.
        cover: the boxes of an early frame that shows as many fish as any.
        arena_of: the name of each id's arena, if there are `arenas`.
        left_out: the ids that are not in `group`.
        marks: what the pictures showed of the bodies. Set it before the first `add`.
    """

    def __init__(
        self,
        arena: Arena,
        frame_time: float,
        every: int = 1,
        size: tuple[int, int] | None = None,
        *,
        arenas: Mapping[str, Arena] | None = None,
        window: tuple[float, float] = (0.0, math.inf),
    ) -> None:
        self.arenas, self.window = arenas or {}, window
        self.arena_of: dict[int, str] = {}
        self._place_of = {name: place for place, name in enumerate(self.arenas)}
        self.arena, self.frame_time, self.every, self.size = arena, frame_time, every, size
        self.bin_width = 2.0 ** math.ceil(math.log2(1.5 * frame_time))
        self.entries: Records = np.zeros(0, ENTRY)
        self.group = {name: np.zeros(MOST_BINS) for name in _GROUP_SUMS}
        self.states: list[str] = []
        self.names: dict[int, str] = {}
        self.extent = np.array(size or (0, 0), float)
        self.cell, self.heat = 2.0**-10, np.zeros((_HEAT_CELLS, _HEAT_CELLS))
        self.paths: Records = np.zeros(0, PATH_POINT)
        self.paths_since = 0.0
        self.cover: TrackTable | None = None
        self.left_out: Integers = np.zeros(0, np.int64)
        self.marks = NO_MARKS
        self._table = IdTable(SWIMMER, _ABSENT_KEPT)
        self._frame, self._time = -every, -frame_time

    @property
    def duration(self) -> float:
        return self._time + self.frame_time

    @property
    def edge(self) -> str | None:
        """As `Arena.edge`."""
        return next(iter(self.arenas.values()), self.arena).edge

    def measurable(self, tracks: TrackTable, wanted: NDArray[np.bool_] | bool = True) -> TrackTable:
        """The detected boxes in the window."""
        (x1, y1, x2, y2), time = tracks.xyxy.T, tracks.time + _ROUNDING
        kept = wanted & (x2 > x1) & (y2 > y1) & np.isfinite(x1 + y1 + x2 + y2) & ~tracks.filled
        kept &= ~((time < self.window[0]) | (time >= self.window[1]))
        return tracks if kept.all() else tracks[kept]

    def groups(self, tracks: TrackTable) -> Integers:
        """A number for each row, which is the same for the fish of one arena in one frame."""
        return (
            tracks.frame * len(self.arenas) + self._places(tracks) if len(self.arenas) > 1 else tracks.frame
        )

    def add(self, tracks: TrackTable) -> None:
        """Take in the next whole frames."""
        if not len(tracks := self.measurable(tracks)):
            return
        firsts = np.flatnonzero(np.diff(tracks.frame, prepend=-1))
        self._pass_frames(tracks.frame[firsts], tracks.time[firsts])
        (x, y), moves = tracks.box_centre.T, self._follow(tracks, self._table)
        to_edge = self.arena.distance_to_edge(x, y)
        if self.arenas:
            ids, rows = np.unique(tracks.id, return_index=True)
            self.arena_of.update(zip(ids.tolist(), tracks.arena[rows].tolist(), strict=True))
        if self.arenas and self.edge:
            places = self._places(tracks)
            for place, arena in enumerate(self.arenas.values()):
                own = np.flatnonzero(places == place)
                to_edge[own] = arena.distance_to_edge(x[own], y[own])
        self._add_entries(tracks, moves, to_edge <= NEAR * moves["length"])
        self._add_group(tracks, moves)
        self._add_heat(tracks, x, y, moves["seen"])
        self._add_paths(tracks, x, y, moves)
        named = tracks.name != ""
        self.names.update(zip(tracks.id[named].tolist(), tracks.name[named].tolist(), strict=True))
        if self.cover is None:
            fullest = firsts[np.diff(firsts, append=len(tracks))[:_COVER_FRAMES].argmax()]
            self.cover = tracks[tracks.frame == tracks.frame[fullest]]

    def close(self, duration: float) -> None:
        """Count the frames with no fish at the end of a recording of this many seconds."""
        duration = min(duration, self.window[1])
        if (left := round((duration - self.duration) / self.frame_time)) > 0:
            self._pass_frames(
                np.array([self._frame + left * self.every]), np.array([duration - self.frame_time])
            )

    def leave_out_unmoved(self, again: Iterable[TrackTable]) -> None:
        """Take the lasting tracks that never moved out of the group's sums, unless no track moved.

        `again` gives all the tracks once more, and is read only if there is one to leave out.
        """
        moved = np.unique(self.entries["id"][self.entries["moved"] > 0])
        ids, fish = np.unique(self.entries["id"], return_inverse=True)
        # A fish may well hover for as long as it is briefly in view.
        lasting = ids[np.bincount(fish, self.entries["seen"]) >= min(MOTIONLESS_AFTER, 0.75 * self.duration)]
        self.left_out = np.setdiff1d(lasting, moved) if len(moved) else moved
        if len(self.left_out):
            self.group |= {name: np.zeros(MOST_BINS) for name in _GROUP_SUMS if name != "frames"}
            table = IdTable(SWIMMER, _ABSENT_KEPT)
            for part in again:
                if len(tracks := self.measurable(part, ~np.isin(part.id, self.left_out))):
                    self._add_group(tracks, self._follow(tracks, table))

    def _places(self, tracks: TrackTable) -> Integers:
        """Each row's place in `arenas`."""
        ids, which = np.unique(tracks.id, return_inverse=True)
        return np.array([self._place_of[self.arena_of[fish]] for fish in ids.tolist()], np.int64)[which]

    def _follow(self, tracks: TrackTable, table: IdTable) -> Records:
        ids, which = np.unique(tracks.id, return_inverse=True)
        places, moves = table.places(ids)[which], np.zeros(len(tracks), MOVE)
        times, boxes = np.ascontiguousarray(tracks.time), np.ascontiguousarray(tracks.xyxy)
        holds = holds_of(tracks, self.marks)
        follow_boxes(table.records, places, times, boxes, holds, longest_gap(self.frame_time), moves)
        return moves

    def _bins(self, times: Floats) -> Integers:
        return ((times + _ROUNDING) / self.bin_width).astype(np.int64).clip(0, MOST_BINS - 1)

    def _tally(self, name: str, times: Floats, amounts: Floats | None = None) -> None:
        self.group[name] += np.bincount(self._bins(times), amounts, MOST_BINS)

    def _pass_frames(self, frames: Integers, times: Floats) -> None:
        """Count these frames and the empty ones before them, and widen the bins to hold them."""
        while times.max() >= MOST_BINS * self.bin_width:
            self.bin_width *= 2
            self.entries["bin"] //= 2
            self.group = {name: _halved(sums) for name, sums in self.group.items()}
        passed = np.arange(self._frame + self.every, frames[-1] + 1, self.every)
        passed_at = np.interp(passed, [self._frame, *frames], [self._time, *times])
        self._tally(
            "frames", passed_at[passed_at + _ROUNDING >= self.window[0]] if self.window[0] else passed_at
        )
        self._frame, self._time = int(frames[-1]), float(times[-1])

    def _add_entries(self, tracks: TrackTable, moves: Records, is_near: NDArray[np.bool_]) -> None:
        new = np.zeros(len(tracks), ENTRY)
        changes = np.append(0, 1 + np.flatnonzero(tracks.state[1:] != tracks.state[:-1]))
        self.states = list(dict.fromkeys([*self.states, *tracks.state[changes].tolist()]))
        for number, state in enumerate(self.states[1:], 1):
            new["state"][tracks.state == state] = number
        new["id"], new["bin"], new["frame"] = tracks.id, self._bins(tracks.time), tracks.frame
        new["motionless"] = ~np.isnan(moves["resting_since"])
        new["time"] = new["end"] = tracks.time
        new["start"] = np.fmin(moves["resting_since"], tracks.time)
        new["box"], new["boxes"], new["near"] = tracks.xyxy, 1, is_near * moves["seen"]
        new["diagonals"] = np.hypot(*(tracks.xyxy[:, 2:] - tracks.xyxy[:, :2]).T)
        for name in ("seen", "distance", "still", "moved", "off_balance"):
            new[name] = moves[name]
        self.entries = _merged(np.concatenate((self.entries, _merged(new))))

    def _add_group(self, tracks: TrackTable, moves: Records) -> None:
        groups = self.groups(tracks)
        nearest = nearest_neighbours(groups, *tracks.box_centre.T)
        paired = np.isfinite(nearest)
        self._tally("boxes", tracks.time)
        self._tally("paired", tracks.time[paired])
        self._tally("nearest", tracks.time[paired], nearest[paired])

        headings = np.where(np.isnan(tracks.heading), moves["heading"], np.radians(tracks.heading))
        order = np.argsort(groups, kind="stable")
        headings, is_still, times = headings[order], moves["is_still"][order], tracks.time[order]
        firsts = np.flatnonzero(np.diff(groups[order], prepend=-1))
        swimming = np.add.reduceat(~np.isnan(headings), firsts, dtype=np.int64)
        together = np.abs(np.add.reduceat(np.nan_to_num(np.exp(1j * headings)), firsts))
        # A new fish shows no heading until its first stride, and the quickest few do not stand for the group.
        unknown = np.add.reduceat(np.isnan(headings) & (is_still == 0), firsts, dtype=np.int64)
        moving = (swimming >= 2) & (swimming >= _KNOWN_FOR_EACH_UNKNOWN * unknown)
        self._tally("moving", times[firsts[moving]])
        self._tally("polarisation", times[firsts[moving]], together[moving] / swimming[moving])

    def _add_heat(self, tracks: TrackTable, x: Floats, y: Floats, seconds: Floats) -> None:
        if self.size is None:
            self.extent = np.maximum(self.extent, tracks.xyxy[:, 2:].max(axis=0))
        while self.extent.max() > _HEAT_CELLS * self.cell:
            self.cell *= 2
            self.heat = _halved(_halved(self.heat).T).T if self.heat.any() else self.heat
        column, row = (np.array([x, y]) / self.cell).clip(0, _HEAT_CELLS - 1).astype(np.int64)
        self.heat += np.bincount(row * _HEAT_CELLS + column, seconds, self.heat.size).reshape(self.heat.shape)

    def _add_paths(self, tracks: TrackTable, x: Floats, y: Floats, moves: Records) -> None:
        points = np.rec.fromarrays((tracks.id, tracks.time, x, y, moves["seen"] > 0), PATH_POINT)
        paths = np.concatenate((self.paths, points[(moves["distance"] > 0) | ~points.joined]))
        self.paths_since = max(self.paths_since, self.duration - _PATH_SECONDS)
        if len(paths) > _PATH_POINTS:
            self.paths_since = max(self.paths_since, paths["time"][-_PATH_POINTS])
        self.paths = paths[paths["time"] >= self.paths_since]


def longest_gap(frame_time: float) -> float:
    return max(LONGEST_GAP, 2.5 * frame_time)


def nearest_neighbours(groups: Integers, x: Floats, y: Floats) -> Floats:
    """Each point's distance to the closest of its group, or infinity."""
    order, (found, nearest) = np.lexsort((x, groups)), np.empty((2, len(groups)))
    find_nearest(groups[order], x[order], y[order], found)
    nearest[order] = found
    return nearest


def _halved(sums: Floats) -> Floats:
    """Add neighbours along the first axis, which leaves its second half empty."""
    return np.concatenate((sums[::2] + sums[1::2], np.zeros_like(sums[::2])))


def _merged(entries: Records) -> Records:
    """One entry for each key. Entries of one key must come in order of time."""
    order = np.lexsort([entries[key] for key in reversed(_KEYS)])
    firsts = np.flatnonzero(np.any([np.diff(entries[key][order], prepend=-2) for key in _KEYS], axis=0))
    merged = entries.take(order[firsts])
    for name in _SUMS:
        merged[name] = np.add.reduceat(entries[name][order], firsts)
    merged["end"] = np.maximum.reduceat(entries["end"][order], firsts)
    return merged
