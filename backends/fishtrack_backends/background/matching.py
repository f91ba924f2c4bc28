"""Find the blob that each fish of the last frame has swum into. Several may share one."""

import math

import numpy as np

from fishtrack.kernels.assignment import assign
from fishtrack.kernels.boxes import BOX, place
from fishtrack.kernels.jit import entry, loop
from fishtrack.kernels.neighbours import PAIR, touching_pairs
from fishtrack.kernels.records import Record, Records
from fishtrack_backends.background.blobs import END
from fishtrack_backends.background.bodies import BODY, ESTABLISHED, GROUP, Species
from fishtrack_backends.background.scoring import CLEAR

# In fish lengths from where it was expected. A blob that is free draws a fish from further than a taken one.
_REACH = 1.2
_REACH_TO_SHARE = 0.4
_FRAGMENT = 0.35  # of a typical area; a smaller new body is forgotten, as it may be part of another


@entry
def match(
    before: Records, blobs: Records, runs: Records, species: Species
) -> tuple[Records, Records, Records]:
    """Return the bodies, moved on by their usual step, a group of them for each blob, and those with none.

    A doubtful blob that is far larger than its fish is a splash or a hand, and has room for none.
    """
    length = 4 * species.major
    before = before[: _drop_fragments(before, species)]
    windows = np.empty(len(before), BOX)
    for index, body in enumerate(before):
        body.last_x, body.last_y = body.x, body.y
        body.x += body.dx
        body.y += body.dy
        place(windows[index], body.x, body.y, 2 * _REACH * length, 2 * _REACH * length)

    boxes, groups, seats = np.empty(len(blobs), BOX), np.empty(len(blobs), GROUP), 0
    for index, blob in enumerate(blobs):
        box, group = boxes[index], groups[index]
        box.x1, box.y1, box.x2, box.y2 = blob.x1, blob.y1, blob.x2, blob.y2
        group.first, group.fish, group.capacity = seats, 0, int(1.5 * blob.area / species.area + 1.2)
        seats += group.capacity

    near, _ = touching_pairs(windows, boxes)
    offered = 0
    for pair in near:
        offered += groups[pair.column].capacity
    offers, offered = np.empty(offered, PAIR), 0
    for pair in near:
        body, blob, group = before[pair.row], blobs[pair.column], groups[pair.column]
        pair.gain = misfit = _distance(body, blob, runs) / length  # kept for the body that gets the seat
        for others in range(group.capacity):
            room = min(max((blob.area - others * species.area) / body.area, 0.0), 1.0)
            offer = offers[offered]
            offer.row, offer.column = pair.row, group.first + others
            if others:
                offer.gain = (_REACH_TO_SHARE - misfit) * (1 + room)
            else:
                offer.gain = (_REACH - misfit) * room * blob.score
            offered += 1

    choices, _ = assign(offers, len(before), seats)
    bodies = np.empty(seats, BODY)
    for pair in near:
        group = groups[pair.column]
        if 0 <= choices[pair.row].column - group.first < group.capacity:
            before[pair.row].misfit = pair.gain
            bodies[group.first + group.fish] = before[pair.row]
            group.fish += 1
    missing = 0
    for index, body in enumerate(before):
        if choices[index].column < 0:
            before[missing] = body
            missing += 1
    for index, group in enumerate(groups):
        blob = blobs[index]
        if group.fish and blob.score < CLEAR and blob.area > (group.fish + 1) * species.largest_area:
            for body in bodies[group.first : group.first + group.fish]:
                before[missing] = body
                missing += 1
            group.fish = group.capacity = 0
    return bodies, groups, before[:missing]


@loop
def _drop_fragments(bodies: Records, species: Species) -> int:
    kept = 0
    for body in bodies:
        if body.area > _FRAGMENT * species.area or body.credit >= ESTABLISHED:
            bodies[kept] = body
            kept += 1
    return kept


@loop
def _distance(body: Record, blob: Record, runs: Records) -> float:
    """The mean distance to the blob from a body's middle and two ends."""
    total = 0.0
    for end in range(-1, 2):
        along = 1.2 * end * body.major
        x, y = body.x + along * math.cos(body.angle), body.y + along * math.sin(body.angle)
        nearest, index = math.inf, blob.first
        while index != END:
            run = runs[index]
            nearest = min(nearest, max(run.start - x, x - run.stop, 0.0) ** 2 + (run.y + 0.5 - y) ** 2)
            index = run.next
        total += math.sqrt(nearest)
    return total / 3
