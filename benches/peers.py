"""Other trackers, behind one interface. Only `update` is timed: the conversions on each side are not."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyxtrackers
import supervision
import trackers
import trackforge

from fishtrack import Tracker


class Peer(NamedTuple):
    make: Callable  # fps -> an object with `update`
    convert: Callable = lambda dets: dets  # (N, 5) -> its input
    rows: Callable = np.asarray  # its output -> rows of x1, y1, x2, y2, id


def _roboflow(kind):
    return Peer(
        lambda fps: kind(frame_rate=fps),
        lambda dets: supervision.Detections(dets[:, :4], confidence=dets[:, 4]),
        lambda found: np.column_stack([found.xyxy, found.tracker_id])[found.tracker_id >= 0],
    )


def _from_trackforge(tracks):
    return np.reshape([[x, y, x + w, y + h, track_id] for track_id, (x, y, w, h), *_ in tracks], (-1, 5))


PEERS = {
    "fishtrack fish": Peer(lambda fps: Tracker("fish", fps=fps)),
    "fishtrack bytetrack": Peer(lambda fps: Tracker("bytetrack", fps=fps)),
    "pyxtrackers ByteTrack": Peer(
        lambda fps: pyxtrackers.BYTETracker(), rows=lambda rows: np.reshape(rows, (-1, 5))
    ),
    "trackforge ByteTrack": Peer(
        lambda fps: trackforge.BYTETRACK(),
        lambda dets: [([x1, y1, x2 - x1, y2 - y1], score, 0) for x1, y1, x2, y2, score in dets.tolist()],
        _from_trackforge,
    ),
    "trackers ByteTrack": _roboflow(trackers.ByteTrackTracker),
    "trackers C-BIoU": _roboflow(trackers.CBIoUTracker),
    "trackers BoT-SORT": _roboflow(
        lambda frame_rate: trackers.BoTSORTTracker(frame_rate=frame_rate, enable_cmc=False)
    ),
}
