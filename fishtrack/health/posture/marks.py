"""What bodies showed, kept by frame and box and not by id, so that it fits corrected tracks too."""

import numpy as np

from fishtrack.common.columns import TrackTable
from fishtrack.kernels.records import Records, record

SIGNS = ("off_balance", "carried", "flexing")
# It holds for the fish in that box for so many `seconds`.
MARK = np.dtype(
    [
        ("frame", "<i8"),
        ("time", "<f8"),
        ("seconds", "<f8"),
        ("box", "<f8", 4),
        *((sign, "?") for sign in SIGNS),
    ]
)
NO_MARKS: Records = np.zeros(0, MARK)
HOLD = record(**dict.fromkeys(SIGNS, float))  # the seconds for which each sign holds, from a box on

_SAME_BOX = 0.25  # body lengths by which smoothing may have moved a box's corners


def holds_of(tracks: TrackTable, marks: Records) -> Records:
    """A HOLD for each row of the tracks, which are in order of frame."""
    holds = np.zeros(len(tracks), HOLD)
    if len(tracks) and len(marks):
        marks = marks[(marks["frame"] >= tracks.frame[0]) & (marks["frame"] <= tracks.frame[-1])]
        for mark, rows in zip(marks, tracks.spans(marks["frame"]), strict=True):
            gaps, box = np.abs(tracks.xyxy[rows] - mark["box"]).max(axis=1), mark["box"]
            if gaps.min(initial=np.inf) <= _SAME_BOX * np.hypot(*(box[2:] - box[:2])):
                for sign in filter(mark.__getitem__, SIGNS):
                    holds[sign][rows.start + gaps.argmin()] = mark["seconds"]
    return holds
