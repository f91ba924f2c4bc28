"""How fish swim, what shape they have, and what hides them. Speeds are in body lengths a second."""

import math

import numpy as np
from numpy.typing import NDArray

from fishtrack.kernels.jit import entry, kernel
from fishtrack.kernels.records import record

STATES = ("healthy", "rotten tail", "dead", "turned over")
HEALTHY, ROTTEN_TAIL, DEAD, TURNED_OVER = range(4)

# `bend` curves the body sideways; `flank`, uniform from 0 to 1, is how far it has rolled into view.
_POSE = ("x", "y", "heading", "length", "bend", "flank")
_MOTION = ("speed", "wanted_speed", "turn_rate", "turn_left", "bout_left", "beat", "roll", "pace")
POSE = record(**dict.fromkeys(_POSE, float))
SWIMMER = record(**dict.fromkeys(_POSE + _MOTION, float), friend=int)

# The outline, in body lengths: half the width at stations from the tip of the tail to the nose.
STATIONS = np.array([-0.5, -0.44, -0.2, 0.0, 0.2, 0.36, 0.46, 0.5])
HALF_WIDTHS = np.array([0.09, 0.15, 0.04, 0.08, 0.105, 0.085, 0.045, 0.0])
PIVOT = 0.2  # the station about which the body bends
NARROWEST = 0.8  # width with no flank in view, as a share of the full width

_SPINE_POINTS = 10  # at which a fish is checked for cover
_LONGEST_STEP = 1 / 24  # seconds; slower cameras see the same swimming, less often


def stock(count: int, length: float, size: tuple[int, int], rng: np.random.Generator) -> NDArray[np.void]:
    """Scatter `count` fish of about `length` pixels over the tank."""
    shoal = np.zeros(count, SWIMMER)
    shoal["length"] = length * rng.uniform(0.85, 1.15, count)
    for axis, extent in zip("xy", size, strict=True):
        shoal[axis] = rng.uniform(shoal["length"], extent - shoal["length"])
    shoal["heading"], shoal["beat"] = rng.uniform(-math.pi, math.pi, (2, count))
    shoal["pace"] = shoal["speed"] = rng.uniform(1.2, 2.2, count)
    shoal["roll"] = rng.normal(size=count)
    return shoal


@entry
def swim(
    shoal: NDArray[np.void],
    states: NDArray[np.int64],
    interval: float,
    size: tuple[int, int],
    rng: np.random.Generator,
    poses: NDArray[np.void],
) -> None:
    """Advance the shoal by a frame for each row of `states`, and record its `poses` (frames, fish)."""
    steps = math.ceil(interval / _LONGEST_STEP)
    for frame in range(len(states)):
        for index in range(len(shoal)):
            fish, pose, state = shoal[index], poses[frame, index], states[frame, index]
            for _ in range(steps):
                if fish.bout_left <= 0:
                    _start_bout(fish, len(shoal), rng)
                _steer(fish, shoal[fish.friend], size)
                _move(fish, state, interval / steps, size, rng)
            pose.x, pose.y, pose.heading, pose.length = fish.x, fish.y, fish.heading, fish.length
            pose.bend = fish.bend
            pose.flank = 0.5 + 0.5 * math.erf(fish.roll / math.sqrt(2))


@kernel
def _start_bout(fish: np.record, count: int, rng: np.random.Generator) -> None:
    """Choose what to do next: dart away, rest, or cruise, perhaps after another fish."""
    choice, vigour, turn = rng.random(), 0.5 + rng.random(), rng.standard_normal()
    fish.friend = int(rng.random() * count)
    if choice < 0.12:
        fish.wanted_speed, fish.bout_left, fish.turn_left = 7 * vigour, 0.25 * vigour, 1.4 * turn
    elif choice < 0.24:
        fish.wanted_speed, fish.bout_left, fish.turn_left = 0.0, 1.5 * vigour, 0.0
    else:
        fish.wanted_speed, fish.bout_left, fish.turn_left = fish.pace * vigour, 0.5 + rng.random(), 0.8 * turn


@kernel
def _steer(fish: np.record, friend: np.record, size: tuple[int, int]) -> None:
    """Turn away from a wall that is just ahead, or else towards a friend that is near."""
    reach = fish.length * (0.8 + 0.25 * fish.speed)
    forward_x, forward_y = math.cos(fish.heading), math.sin(fish.heading)
    ahead_x, ahead_y = fish.x + reach * forward_x, fish.y + reach * forward_y
    if not (0 < ahead_x < size[0] and 0 < ahead_y < size[1]):
        side = forward_x * (size[1] / 2 - fish.y) - forward_y * (size[0] / 2 - fish.x)
        fish.turn_left = math.copysign(0.6, side)
    elif abs(fish.turn_left) < 0.1:
        dx, dy = friend.x - fish.x, friend.y - fish.y
        distance = math.sqrt(dx * dx + dy * dy)
        if fish.length < distance < 5 * fish.length:
            fish.turn_left = 0.09 * (forward_x * dy - forward_y * dx) / distance


@kernel
def _move(fish: np.record, state: int, dt: float, size: tuple[int, int], rng: np.random.Generator) -> None:
    strength = 0.0 if state == DEAD else 0.2 if state == TURNED_OVER else 1.0
    wanted = strength * fish.wanted_speed
    fish.bout_left -= dt
    fish.speed += (wanted - fish.speed) * dt / (0.1 if wanted > fish.speed else 0.35)

    wanted_rate = strength * min(1.0, fish.speed) * (8 * fish.turn_left + 0.8 * rng.standard_normal())
    fish.turn_rate += (wanted_rate - fish.turn_rate) * dt / 0.06
    fish.heading += fish.turn_rate * dt
    fish.turn_left -= fish.turn_rate * dt

    step, margin = fish.speed * fish.length * dt, 0.56 * fish.length
    fish.x = min(max(fish.x + step * math.cos(fish.heading), margin), size[0] - margin)
    fish.y = min(max(fish.y + step * math.sin(fish.heading), margin), size[1] - margin)

    fish.beat += (12 + 4 * fish.speed) * dt
    fish.bend = 0.3 * math.tanh(fish.turn_rate / 6) + 0.12 * math.tanh(fish.speed) * math.sin(fish.beat)
    relax = strength * dt / 1.5
    fish.roll += math.sqrt(2 * relax) * rng.standard_normal() - relax * fish.roll


@entry
def outline_boxes(poses: NDArray[np.void], boxes: NDArray[np.float64]) -> None:
    """Fill `boxes` (fish, 4) with the tight box round each pose's outline."""
    for index in range(len(poses)):
        pose = poses[index]
        cos, sin = pose.length * math.cos(pose.heading), pose.length * math.sin(pose.heading)
        girth = NARROWEST + (1 - NARROWEST) * pose.flank
        left = top = right = bottom = 0.0
        for station in range(len(STATIONS)):
            along, half = STATIONS[station], girth * HALF_WIDTHS[station]
            across = pose.bend * (along - PIVOT) ** 2
            x, y = along * cos - across * sin, along * sin + across * cos
            left, right = min(left, x - half * abs(sin)), max(right, x + half * abs(sin))
            top, bottom = min(top, y - half * abs(cos)), max(bottom, y + half * abs(cos))
        box = boxes[index]
        box[0], box[1], box[2], box[3] = pose.x + left, pose.y + top, pose.x + right, pose.y + bottom


@entry
def visible_shares(
    poses: NDArray[np.void],
    boxes: NDArray[np.float64],
    by_left: NDArray[np.int64],
    leaves: NDArray[np.float64],
    shares: NDArray[np.float64],
) -> None:
    """Fill `shares` (frames, fish) with how much of each spine no leaf and no later fish covers.

    `by_left` sorts each frame's boxes by their left edge. `leaves` are discs: x, y, radius.
    """
    covered = np.zeros(poses.shape[1], np.int64)  # a bit for each point of the spine
    for frame in range(len(poses)):
        pose, box, order = poses[frame], boxes[frame], by_left[frame]
        for rank in range(len(order)):
            one = order[rank]
            for later in range(rank + 1, len(order)):
                other = order[later]
                if box[other, 0] > box[one, 2]:
                    break
                if box[other, 1] < box[one, 3] and box[one, 1] < box[other, 3]:
                    below, above = min(one, other), pose[max(one, other)]
                    half = above.length / 2
                    covered[below] |= _under(pose[below], above.x, above.y, above.heading, half, half / 4)
            for leaf in range(len(leaves)):
                x, y, radius = leaves[leaf, 0], leaves[leaf, 1], leaves[leaf, 2]
                if max(abs(x - pose[one].x), abs(y - pose[one].y)) < radius + pose[one].length / 2:
                    covered[one] |= _under(pose[one], x, y, 0.0, radius, radius)
            hidden = 0
            for point in range(_SPINE_POINTS):
                hidden += covered[one] >> point & 1
            shares[frame, one], covered[one] = 1 - hidden / _SPINE_POINTS, 0


@kernel
def _under(pose: np.record, x: float, y: float, angle: float, major: float, minor: float) -> int:
    """A bit for each point of the spine that lies under an ellipse with these semi-axes."""
    dx, dy, cos, sin = pose.x - x, pose.y - y, math.cos(angle), math.sin(angle)
    spine_u, spine_v = math.cos(pose.heading - angle), math.sin(pose.heading - angle)
    bits = 0
    for point in range(_SPINE_POINTS):
        along = pose.length * ((point + 0.5) / _SPINE_POINTS - 0.5)
        u, v = dx * cos + dy * sin + along * spine_u, dy * cos - dx * sin + along * spine_v
        if (u / major) ** 2 + (v / minor) ** 2 < 1:
            bits |= 1 << point
    return bits
