"""The one rule for false positives, live and offline.

A track gathers evidence from each box, in seconds of strength above that of clutter. Strong boxes, having
moved, a class that is expected to lie still, and a vacancy in a counted tank all speak for a fish. Lying on
another fish's box and being missed speak against it. Age alone says nothing.
"""

import math

from fishtrack.kernels.boxes import area, intersection
from fishtrack.kernels.jit import loop
from fishtrack.kernels.records import Record

MOMENT = 0.1  # seconds: the most that one frame counts for, and the longest miss that is no absence


@loop
def may_lie_still(class_id: float, model: Record) -> bool:
    """A dead fish need not move to count as a fish."""
    return 0 <= class_id < 63 and model.still_classes >> int(class_id) & 1 == 1


@loop
def evidence_rate(strength: float, duplicate: float, moved: float, model: Record) -> float:
    """The evidence of a second of such boxes. `moved` runs from 0 to 1.

    Lying still counts most against weak boxes: one of full strength still says over half as much.
    """
    clutter = model.clutter + moved * (model.moving_clutter - model.clutter)
    rate = strength - clutter
    if moved < 1:
        rate *= math.sqrt((1 - model.moving_clutter) / (1 - clutter))
    return rate - model.duplicate_cost * duplicate**3


@loop
def duplication(box: Record, other: Record, model: Record) -> float:
    """How plainly two boxes are not two fish: they coincide, or one is of a part or of a group.

    It is at least their IoU. A box within a far larger one is little of a duplicate: it may be a small fish.
    """
    shared, one, another = intersection(box, other, 0.0), area(box, 0.0), area(other, 0.0)
    overlap, within = shared / (one + another - shared), (shared / min(one, another)) ** 2
    if within <= overlap:
        return overlap
    return max(overlap, within * (min(one, another) / max(one, another)) ** model.nesting)


@loop
def frame_weight(model: Record) -> float:
    return min(model.frame_time, MOMENT)


@loop
def track_quality(presence: float, moved: float) -> float:
    """Ranks the tracks of a counted tank. The steadiest false positives never move, so moving counts most."""
    return presence * (1 + 2 * moved)
