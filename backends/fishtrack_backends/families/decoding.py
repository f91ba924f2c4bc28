"""From one image's outputs to rows of x1, y1, x2, y2, score, class in the input's pixels, before NMS."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fishtrack.detectors import Rows
from fishtrack_backends.grid import Size, cells

Outputs = Sequence[NDArray[Any]]


class Context(NamedTuple):
    size: Size
    strides: tuple[int, ...]
    class_count: int
    min_score: float


def yolox(outputs: Outputs, context: Context) -> Rows:
    """[N, 5+C]: offsets from each cell, logarithms of the size, objectness, class scores."""
    cell, scores, classes = _yolox_candidates(outputs[0], context)
    raw, grid = outputs[0][cell], cells(context.size, context.strides)[cell]
    centres = (raw[:, :2] + grid[:, :2]) * grid[:, 2:]
    sizes = np.exp(np.minimum(raw[:, 2:4], 20)) * grid[:, 2:]
    return _from_centres(np.hstack([centres, sizes]), scores, classes)


def yolox_decoded(outputs: Outputs, context: Context) -> Rows:
    """[N, 5+C]: centre and size in pixels, objectness, class scores."""
    cell, scores, classes = _yolox_candidates(outputs[0], context)
    return _from_centres(outputs[0][cell], scores, classes)


def ultralytics(outputs: Outputs, context: Context) -> Rows:
    """[4+C, N]: centre and size in pixels, class scores. Masks or keypoints may follow."""
    scores = outputs[0][4 : 4 + context.class_count].T
    cell, classes = _above(scores, context.min_score)
    return _from_centres(outputs[0].T[cell], scores[cell, classes], classes)


def ultralytics_end2end(outputs: Outputs, context: Context) -> Rows:
    """[N, 6]: finished rows. Masks or keypoints may follow."""
    return outputs[0][:, :6].astype(np.float64)


def faster_rcnn(outputs: Outputs, context: Context) -> Rows:
    """Boxes [N, 4], integer labels [N] in which 0 is the background, and scores [N], in any order."""
    labels, scores, boxes = sorted(outputs, key=lambda output: (output.ndim, output.dtype.kind == "f"))
    return np.column_stack([boxes, scores, labels - 1.0])


def mmdeploy(outputs: Outputs, context: Context) -> Rows:
    """Boxes with scores [N, 5], and labels [N]. Rows of score 0 are padding."""
    labels, dets = sorted(outputs[:2], key=np.ndim)
    return np.column_stack([dets, labels]).astype(np.float64)


def rf_detr(outputs: Outputs, context: Context) -> Rows:
    """Centre and size [Q, 4] as shares of the input, and class logits [Q, C]."""
    boxes, logits = outputs[:2]
    scores = 0.5 + 0.5 * np.tanh(logits[:, : context.class_count] / 2)  # a sigmoid that cannot overflow
    query, classes = _above(scores, context.min_score)
    return _from_centres(boxes[query] * (context.size[::-1] * 2), scores[query, classes], classes)


def _yolox_candidates(head: NDArray[Any], context: Context) -> tuple[NDArray[Any], ...]:
    cell = np.flatnonzero(head[:, 4] >= context.min_score)  # a score is at most its objectness
    scores = head[cell, 4:5] * head[cell, 5:]
    row, classes = _above(scores, context.min_score)
    return cell[row], scores[row, classes], classes


def _above(scores: NDArray[Any], threshold: float) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Every row and class that reaches the threshold: the health rules need more than a box's best class."""
    rows = np.flatnonzero(scores.max(axis=1) >= threshold)
    row, classes = np.nonzero(scores[rows] >= threshold)
    return rows[row], classes


def _from_centres(boxes: NDArray[Any], scores: NDArray[Any], classes: NDArray[Any]) -> Rows:
    centres, halves = boxes[:, :2].astype(np.float64), boxes[:, 2:4] / 2
    return np.column_stack([centres - halves, centres + halves, scores, classes])
