"""Non-maximum suppression."""

import cv2
import numpy as np

from fishtrack.detectors import Rows


def suppress(rows: Rows, overlap: float | None) -> Rows:
    """Best first, without the boxes that overlap a better one of their class by more than this IoU."""
    rows = rows[np.argsort(-rows[:, 4], kind="stable")]
    if overlap is None:
        return rows
    boxes = np.column_stack([rows[:, :2], rows[:, 2:4] - rows[:, :2]])
    kept = np.zeros(len(rows), bool)
    for label in np.unique(rows[:, 5]):  # OpenCV's batched form compares across classes, which is far slower
        members = np.flatnonzero(rows[:, 5] == label)
        kept[members[cv2.dnn.NMSBoxes(boxes[members], rows[members, 4], 0, overlap)]] = True  # type: ignore[arg-type]
    return rows[kept]
