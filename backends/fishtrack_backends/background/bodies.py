"""Turn blobs into fish. The fish of the last frame say how many share a blob, and which part is whose."""

import math
from typing import NamedTuple

import numpy as np

from fishtrack.kernels.assignment import UNMATCHED, assign
from fishtrack.kernels.boxes import BOX, place
from fishtrack.kernels.jit import entry, kernel, loop
from fishtrack.kernels.neighbours import PAIR, touching_pairs
from fishtrack.kernels.records import Floats, Record, Records, record
from fishtrack_backends.background.blobs import END

_POSE = ("x", "y", "angle", "dx", "dy", "turn")
_BUILD = ("area", "major", "minor")
_SUMS = ("weight", "sum_x", "sum_y", "sum_xx", "sum_xy", "sum_yy", "cos", "sin", "distance")
BODY = record(
    **dict.fromkeys((*_POSE, *_BUILD, *_SUMS, "x1", "y1", "x2", "y2", "last_x", "last_y", "misfit"), float),
    blob=int,
    next=int,
    doubt=int,
    guessed=bool,
)
_GROUP = record(first=int, size=int, area=float, slot=int)

SMALLEST = 0.15
_CROWD = 12
_PATIENCE = 12
import os
P1,P2,P3,P4,P5,P6=map(float,os.environ.get('P','4,0.5,0.7,4,0,0').split(','))


class Species(NamedTuple):
    """A typical fish. `major` and `minor` are the standard deviations of its pixels, along and across it."""

    area: float
    largest: float
    major: float
    minor: float
    contrast: float


@entry
def axes(xx: float, xy: float, yy: float) -> tuple[float, float, float]:
    """The major and minor standard deviations of a covariance, and the angle of the major one."""
    mean, spread = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    return math.sqrt(mean + spread), math.sqrt(max(mean - spread, 0.05)), math.atan2(2 * xy, xx - yy) / 2


@entry
def follow(before: Records, blobs: Records, runs: Records, species: Species, count: int) -> tuple[Records, Floats]:
    for body in before:
        body.last_x, body.last_y = body.x, body.y
        body.x += body.dx
        body.y += body.dy
    groups = np.zeros(len(blobs), _GROUP)
    _match(before, blobs, groups, runs, species)
    room = len(before) + len(blobs)
    for blob in blobs:
        room += int(blob.area / species.area) + 1
    bodies = np.zeros(room, BODY)
    total = _regroup(before, bodies, blobs, groups, runs, species, count)
    dets = np.zeros((total, 6))
    for index in range(len(blobs)):
        group = groups[index]
        if group.size == 1:
            _take_whole(bodies[group.first], blobs[index])
        elif group.size > 1:
            _share(bodies, group.first, blobs[index], runs, species)
    for index in range(total):
        body, det = bodies[index], dets[index]
        det[0], det[1], det[2], det[3] = body.x1, body.y1, body.x2, body.y2
        det[4] = _score(body, blobs[body.blob], groups[body.blob].size, species)
    return bodies[:total], dets


@kernel
def _match(bodies, blobs, groups, runs, species):
    length = 4 * species.major
    windows, boxes = np.empty(len(bodies), BOX), np.empty(len(blobs), BOX)
    for index in range(len(bodies)):
        place(windows[index], bodies[index].x, bodies[index].y, 2.4 * length, 2.4 * length)
    slots = 0
    for index in range(len(blobs)):
        blob, box = blobs[index], boxes[index]
        box.x1, box.y1, box.x2, box.y2 = blob.x1, blob.y1, blob.x2, blob.y2
        groups[index].slot, groups[index].first = slots, END
        slots += _capacity(blob, species)
    near, _ = touching_pairs(windows, boxes)
    size = 0
    for pair in near:
        size += _capacity(blobs[pair.column], species)
    pairs = np.empty(size, PAIR)
    size = 0
    for pair in near:
        body, blob = bodies[pair.row], blobs[pair.column]
        pair.gain = misfit = _misfit(body, blob, runs) / length
        for others in range(_capacity(blob, species)):
            room = min(max((blob.area - others * species.area) / body.area, 0.0), 1.0)
            option = pairs[size]
            option.row, option.column = pair.row, groups[pair.column].slot + others
            option.gain = (0.4 - misfit) * (1 + room) if others else (1.2 - misfit) * room
            size += 1
    rows, _ = assign(pairs, len(bodies), slots)
    for body in bodies:
        body.blob = UNMATCHED
    for pair in near:
        if 0 <= rows[pair.row].column - groups[pair.column].slot < _capacity(blobs[pair.column], species):
            bodies[pair.row].blob, bodies[pair.row].misfit = pair.column, pair.gain


@loop
def _capacity(blob, species):
    return int(1.5 * blob.area / species.area + 1.2)


@loop
def _misfit(body, blob, runs):
    total = 0.0
    for along in (-1.2, 0.0, 1.2):
        x, y = body.x + along * body.major * math.cos(body.angle), body.y + along * body.major * math.sin(body.angle)
        nearest, index = math.inf, blob.first
        while index != END:
            run = runs[index]
            nearest = min(nearest, max(run.start - x, x - run.stop, 0.0) ** 2 + (run.y + 0.5 - y) ** 2)
            index = int(run.next)
        total += math.sqrt(nearest)
    return total / 3


@kernel
def _regroup(before, bodies, blobs, groups, runs, species, count):
    total = 0
    fish = 0
    for index in range(len(before)):
        if before[index].blob != UNMATCHED:
            _join(before, index, groups[before[index].blob])
            fish += 1
    for index in range(len(blobs)):
        fish += groups[index].size == 0 and blobs[index].area > 0.4 * species.area
    for index in range(len(blobs)):
        blob, group = blobs[index], groups[index]
        weakest, member = group.first, group.first
        while member != END:
            one, other = before[member], before[weakest]
            if one.doubt + one.guessed + one.misfit > other.doubt + other.guessed + other.misfit:
                weakest = member
            member = before[member].next
        doubtful = group.size > 1 and (
            blob.area < group.area - 0.65 * before[weakest].area or (before[weakest].guessed and fish != count and _is_one_fish(blob, species)))
        member = group.first
        group.first, group.size, group.area = END, 0, 0.0
        while member != END:
            body = before[member]
            body.doubt = body.doubt + 1 if doubtful and member == weakest else 0
            if body.doubt > (0 if 0 < count < fish else _PATIENCE):
                fish -= 1
            else:
                bodies[total] = body
                _join(bodies, total, group)
                total += 1
            member = body.next
        if blob.area > group.area + _CROWD * species.area:
            continue
        if group.size == 0 and blob.area >= SMALLEST * species.area:
            _add(bodies, total, index, blob, group, runs, species)
            total += 1
        while (
            not 0 < count <= fish
            and blob.area > max(group.area + species.area / 2, species.largest * group.size**0.8)
            and not _is_one_fish(blob, species)
        ):
            _add(bodies, total, index, blob, group, runs, species)
            total += 1
            fish += 1
    while fish < count:
        best, spare = END, 0.3
        for index in range(len(blobs)):
            excess = (blobs[index].area - max(groups[index].area, groups[index].size * species.area)) / species.area
            if groups[index].size and excess > spare:
                best, spare = index, excess
        if best == END:
            break
        _add(bodies, total, best, blobs[best], groups[best], runs, species)
        total += 1
        fish += 1
    return total


@loop
def _join(bodies, index, group):
    bodies[index].next, group.first = group.first, index
    group.size += 1
    group.area += bodies[index].area


@loop
def _is_one_fish(blob, species):
    major, minor, _ = axes(blob.xx, blob.xy, blob.yy)
    scale = math.sqrt(blob.area / species.area)
    return abs(major / species.major / scale - 1) < 0.15 and abs(minor / species.minor / scale - 1) < 0.2


@kernel
def _add(bodies, index, blob_index, blob, group, runs, species):
    body = bodies[index]
    body.blob, body.guessed = blob_index, True
    body.area, body.major, body.minor = species.area, species.major, species.minor
    body.x, body.y, body.angle = blob.x, blob.y, axes(blob.xx, blob.xy, blob.yy)[2]
    farthest, at = 0.0, blob.first
    while group.size and at != END:
        run = runs[at]
        x, y, nearest, member = (run.start + run.stop) / 2, run.y + 0.5, math.inf, group.first
        while member != END:
            other = bodies[member]
            other.cos, other.sin = math.cos(other.angle), math.sin(other.angle)
            nearest = min(nearest, _distance(other, x, y))
            member = other.next
        if nearest > farthest:
            farthest, body.x, body.y = nearest, x, y
        at = int(run.next)
    body.last_x = math.nan
    _join(bodies, index, group)


@loop
def _distance(body, x, y):
    dx, dy = x - body.x, y - body.y
    return ((dx * body.cos + dy * body.sin) / body.major) ** 2 + ((dy * body.cos - dx * body.sin) / body.minor) ** 2


@loop
def _take_whole(body, blob):
    major, minor, body.angle = axes(blob.xx, blob.xy, blob.yy)
    rate = 1.0 if body.guessed else 0.2
    body.area += rate * (blob.area - body.area)
    body.major += rate * (major - body.major)
    body.minor += rate * (minor - body.minor)
    body.x, body.y, body.guessed = blob.x, blob.y, False
    body.x1, body.y1, body.x2, body.y2 = blob.x1, blob.y1, blob.x2, blob.y2
    _update_speed(body, 0.8)


@loop
def _update_speed(body, rate):
    if not math.isnan(body.last_x):
        body.dx += rate * (body.x - body.last_x - body.dx)
        body.dy += rate * (body.y - body.last_y - body.dy)


@kernel
def _share(bodies, first, blob, runs, species):
    step = 1 + int(math.sqrt(species.area / 300))
    rounds = int(P4)
    for turn in range(rounds):
        member = first
        while member != END:
            body = bodies[member]
            body.cos, body.sin = math.cos(body.angle), math.sin(body.angle)
            body.weight = body.sum_x = body.sum_y = body.sum_xx = body.sum_xy = body.sum_yy = 0.0
            body.x1, body.y1, body.x2, body.y2 = math.inf, math.inf, -math.inf, -math.inf
            member = body.next
        at = blob.first
        while at != END:
            run = runs[at]
            at = int(run.next)
            if run.y % step:
                continue
            y = run.y + 0.5
            for column in range(run.start, run.stop):
                x, nearest, member = column + 0.5, math.inf, first
                while member != END:
                    body = bodies[member]
                    body.distance = _distance(body, x, y)
                    nearest, member = min(nearest, body.distance), body.next
                member = first
                while member != END:
                    body = bodies[member]
                    member = body.next
                    if body.distance <= max(nearest, P1):
                        w = 1.0 if nearest == body.distance or P5==0 else P5
                        body.weight += w
                        body.sum_x += w*x
                        body.sum_y += w*y
                        body.sum_xx += w*x * x
                        body.sum_xy += w*x * y
                        body.sum_yy += w*y * y
                        body.x1, body.y1 = min(body.x1, x - 0.5), min(body.y1, y - 0.5)
                        body.x2, body.y2 = max(body.x2, x + 0.5), max(body.y2, y + 0.5)
        member = first
        while member != END:
            body = bodies[member]
            member = body.next
            if body.weight < 3:
                body.x, body.y = (body.x + blob.x) / 2, (body.y + blob.y) / 2
                body.x1, body.y1, body.x2, body.y2 = blob.x1, blob.y1, blob.x2, blob.y2
                continue
            body.x, body.y = body.sum_x / body.weight, body.sum_y / body.weight
            body.angle = axes(body.sum_xx / body.weight - body.x**2, body.sum_xy / body.weight - body.x * body.y, body.sum_yy / body.weight - body.y**2)[2]
    member = first
    while member != END:
        _update_speed(bodies[member], P2)
        member = bodies[member].next


@loop
def _score(body, blob, sharers, species):
    size = min(1.0, blob.area / species.area / 0.6)
    contrast = min(1.0, blob.contrast / species.contrast)
    outline = min(1.0, max(0.0, (blob.outline - 0.3) / 0.5))
    certainty = 1.0 if sharers == 1 else 0.8 * (1 - 0.5 * body.doubt / _PATIENCE)
    return 0.98 * math.sqrt(size) * contrast * outline * certainty
