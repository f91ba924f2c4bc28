"""Keep what refinement needs of each frame, in as few bytes as will do."""

from array import array

import numpy as np

from fishtrack.appearance.frames import Seen
from fishtrack.kernels.boxes import BOX
from fishtrack.kernels.jit import Direct, entry
from fishtrack.kernels.records import Floats, Integers, Records, record
from fishtrack.kernels.rows import (
    AHEAD_X,
    AHEAD_Y,
    CENTRE_X,
    CENTRE_Y,
    DET_INDEX,
    ID,
    MOVED,
    X1,
    X2,
    Y1,
    Y2,
    usable_detections,
)
from fishtrack.methods.fish.thumbnails import THUMBNAIL
from fishtrack.refine.reidentification import STORED_SNIPPET
from fishtrack.refine.tracklets import LIVE, Detections

# A body's centre, from its box's and in widths and heights of it, and the vector towards its head, or (0, 0).
POSE = record(x=np.float32, y=np.float32, ahead_x=np.float32, ahead_y=np.float32)


class Recorder:
    def __init__(self) -> None:
        self.times, self.steps, self._camera = array("d"), array("d"), array("d")
        self._starts, self._kept = array("q", [0]), 0
        self._boxes, self._live = np.empty(0, BOX), np.empty(0, LIVE)  # with room to spare
        self.scores = bytearray()  # each box's for each health state
        self._thumbnails, self._poses, self._snippets = (bytearray() for _ in range(3))
        self._places: dict[int, Integers] = {}  # for the frames of the open snippets, each row's detection
        self._frames_seen, self._closed = 0, 0  # the latter in bytes of snippets
        self._uncorrected: dict[int, int] = {}  # for each id that was corrected, what its track began with

    def add(
        self,
        time: float,
        elapsed: float,
        camera: tuple[float, float],
        dets: Floats,
        rows: Floats,
        places: Integers | None,
        thumbnails: Records | None,
        seen: Seen | None,
    ) -> None:
        """`places` are the rows of the detector's own output that `dets` stand for, if they differ."""
        if self._kept + len(dets) > len(self._live):
            self._make_room(len(dets))
        stop = keep_frame.call(dets, rows, self._boxes, self._live, self._kept)
        boxes = self._boxes[self._kept : stop]
        if thumbnails is not None:
            self._append(self._thumbnails, thumbnails.take(boxes["index"]))
        if seen is not None:
            self._uncorrected |= {new: self.uncorrected(old) for old, new in seen.moves.items()}
            if seen.snippets is not None:
                self._snippets[self._closed :] = self._stored(seen.snippets).tobytes()
                self._closed = len(self._snippets)
                self._places.clear()
            poses, self._places[self._frames_seen] = _keep_poses.call(
                boxes, len(dets), rows, seen.is_from_body, self._kept
            )
            self._append(self._poses, poses)
            self._frames_seen += 1
        if self._uncorrected:
            ids = self._live["id"][self._kept : stop]
            ids[:] = [*map(self.uncorrected, ids.tolist())]
        if places is not None:
            boxes["index"] = places
        self._kept = stop
        self.times.append(time)
        self.steps.append(elapsed)
        self._camera.extend(camera)
        self._starts.append(stop)

    def uncorrected(self, live_id: int) -> int:
        """The id under which that track is kept. Refinement would take a correction for a fish's leap."""
        return self._uncorrected.get(live_id, live_id)

    def detections(self, time_scale: float) -> Detections:
        boxes, thumbnails = self._boxes[: self._kept], np.frombuffer(self._thumbnails, THUMBNAIL)
        times, camera = time_scale * np.cumsum(self.steps), np.array(self._camera).reshape(-1, 2)
        return Detections(boxes, np.array(self._starts), times, camera, thumbnails)

    def snippets(self, still_open: Records) -> Records:
        """Good until the next frame is added."""
        self._snippets[self._closed :] = self._stored(still_open).tobytes()
        return np.frombuffer(self._snippets, STORED_SNIPPET)

    def write_poses(self, rows: Floats) -> None:
        """Put what the frames showed in refined rows, whose `det_index` is a place in the recording."""
        _write_poses(rows, np.frombuffer(self._poses, POSE))

    @property
    def live(self) -> Records:
        """A LIVE for each detection."""
        return self._live[: self._kept]

    @property
    def has_poses(self) -> bool:
        return bool(self._poses)

    def _make_room(self, more: int) -> None:
        size = 3 * (self._kept + more) // 2 + 1024
        boxes, live = np.zeros(size, BOX), np.zeros(size, LIVE)  # memory is taken only once it is written
        boxes[: self._kept], live[: self._kept] = self._boxes[: self._kept], self.live
        self._boxes, self._live = boxes, live

    def _append(self, kept: bytearray, records: Records) -> None:
        """The detections of frames that were not given get zeros."""
        kept += bytes(records.itemsize * self._kept - len(kept)) + records.tobytes()

    def _stored(self, snippets: Records) -> Records:
        stored = np.zeros(len(snippets), STORED_SNIPPET)
        stored["descriptor"], stored["check"] = snippets["descriptor"], snippets["check"]
        for end in ("first", "last"):
            ends = zip(snippets[f"{end}_frame"].tolist(), snippets[f"{end}_row"].tolist(), strict=True)
            stored[end] = [self._places[frame][row] for frame, row in ends]
        return stored


@Direct
def keep_frame(dets: Floats, tracks: Floats, boxes: Records, live: Records, start: int) -> int:
    """From `start` on, write a frame's usable detections, and a LIVE for each. Returns their end."""
    usable, by_row = usable_detections(dets)[0], np.zeros(len(dets), LIVE)
    for k in range(len(tracks)):
        if tracks[k, DET_INDEX] >= 0:
            said = by_row[int(tracks[k, DET_INDEX])]
            said.id, said.moved = tracks[k, ID], tracks.shape[1] > MOVED and tracks[k, MOVED] > 0
    for i, box in enumerate(usable):
        boxes[start + i], live[start + i] = box, by_row[box.index]
    return start + len(usable)


@Direct
def _keep_poses(
    boxes: Records, rows: int, tracks: Floats, is_from_body: Records, first: int
) -> tuple[Records, Integers]:
    """A POSE for each box, and for each row of detections its place in the recording."""
    poses, places = np.zeros(len(boxes), POSE), np.zeros(rows, np.int64)
    for i, box in enumerate(boxes):
        places[box.index] = first + i
    for k, track in enumerate(tracks):
        if track[DET_INDEX] >= 0:
            i = places[int(track[DET_INDEX])] - first
            pose, box = poses[i], boxes[i]
            pose.x = (track[CENTRE_X] - box.x1) / (box.x2 - box.x1) - 0.5
            pose.y = (track[CENTRE_Y] - box.y1) / (box.y2 - box.y1) - 0.5
            if is_from_body[k]:
                pose.ahead_x, pose.ahead_y = track[AHEAD_X], track[AHEAD_Y]
    return poses, places


@entry
def _write_poses(rows: Floats, poses: Records) -> None:
    for row in rows:
        row[CENTRE_X], row[CENTRE_Y] = (row[X1] + row[X2]) / 2, (row[Y1] + row[Y2]) / 2
        if 0 <= row[DET_INDEX] < len(poses):
            pose = poses[int(row[DET_INDEX])]
            row[CENTRE_X] += pose.x * (row[X2] - row[X1])
            row[CENTRE_Y] += pose.y * (row[Y2] - row[Y1])
            if pose.ahead_x or pose.ahead_y:
                row[AHEAD_X], row[AHEAD_Y] = pose.ahead_x, pose.ahead_y
