"""Which boxes another fish's box lies on, so that their pictures may show two fish."""

from fishtrack.kernels.boxes import area, intersection
from fishtrack.kernels.jit import kernel
from fishtrack.kernels.neighbours import touching_pairs
from fishtrack.kernels.records import Records

_RIVAL = 0.4  # the share of a box's score from which another box is taken for a fish


@kernel
def mark_crowded(boxes: Records, share: float, described: Records) -> None:
    """Clear `described[box.index].clean` for each box of which another covers more than this share."""
    pairs, complete = touching_pairs(boxes, boxes)
    for pair in pairs:
        box, other = boxes[pair.row], boxes[pair.column]
        is_rival = pair.row != pair.column and other.score >= _RIVAL * box.score
        if not complete or (is_rival and intersection(box, other, 0.0) > share * area(box, 0.0)):
            described[box.index].clean = False
