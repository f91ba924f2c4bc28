"""The Kalman filter of a fish's box, and how much a detection surprises it.

The centre has a damped velocity; so have log width and log height, since a box changes shape as its fish
turns. Lengths are in body sizes and times in seconds, so neither resolution nor frame rate matters. The
scene model learns how noisy each of the four is. Errors are Student-t, whose heavy tails allow for a dart.
"""

import math
from typing import NamedTuple

from fishtrack.kernels import kalman
from fishtrack.kernels.boxes import centre, place, size
from fishtrack.kernels.jit import loop
from fishtrack.kernels.logs import quick_log
from fishtrack.kernels.records import Record, record
from fishtrack.methods.fish.thumbnails import THUMBNAIL

SHORTEST_STEP, LONGEST_STEP = 1e-4, 3600.0  # seconds; between these the filter's arithmetic is safe
RESTING = 0.2  # body sizes a second; a slower fish has no clear direction
SLOWEST_FRAME = 1.0  # a time-lapse is taken to run at this many seconds a frame

# A detection in the filter's terms, with the camera's shift taken out of `x` and `y`. `body` is the root mean
# square of its width and height, `strength` its score over the usual one, and `blur` a factor on its
# variance. `duplicate` is its `duplication` of another fish's box, and `worth` what a match with it gains
# before costs.
MEASUREMENT = record(
    x=float, y=float, width=float, height=float, log_width=float, log_height=float,
    body=float, strength=float, blur=float, duplicate=float, merged=float, worth=float, thumbnail=THUMBNAIL,
)  # fmt: skip

# `agitation` is this fish's process noise over the scene's. `errors` are its last standardised innovations.
# `age` and `unseen` are the seconds since its first and its last detection. `body`, `strength` and its
# velocity, the `course`, are running means, which a few bad boxes in a crossing do not spoil.
MOTION = record(
    x=kalman.AXIS, y=kalman.AXIS, log_width=kalman.AXIS, log_height=kalman.AXIS,
    body=float, agitation=float, strength=float, age=float, unseen=float, errors=(float, (4,)),
    course_x=float, course_y=float,
)  # fmt: skip


class Stride(NamedTuple):
    """What a span of time does to a damped velocity with unit process noise."""

    travel: float
    decay: float
    variance: float
    covariance: float
    velocity_variance: float


Strides = tuple[float, Stride, Stride]  # the seconds, and their effect on the centre and on the shape


@loop
def _stride(seconds: float, memory: float, wander: float) -> Stride:
    travel = -memory * math.expm1(-seconds / memory)
    decay = 1 - travel / memory
    variance = max(memory**2 * (seconds - travel - travel**2 / (2 * memory)), 0.0) + wander * seconds
    return Stride(travel, decay, variance, travel**2 / 2, memory / 2 * (1 - decay**2))


@loop
def strides(seconds: float, model: Record) -> Strides:
    centre_step = _stride(seconds, model.speed_memory, model.centre_wander)
    return seconds, centre_step, _stride(seconds, model.turn_memory, model.shape_wander)


@loop
def time_scale(frame_time: float) -> float:
    """The factor on times, since fish that can be followed in a time-lapse are slow to match."""
    return SLOWEST_FRAME / max(frame_time, SLOWEST_FRAME)


@loop
def usable_step(seconds: float) -> float:
    return min(max(seconds, SHORTEST_STEP), LONGEST_STEP)


@loop
def measure(seen: Record, box: Record, strength: float, model: Record) -> None:
    """Fill in a MEASUREMENT."""
    (seen.x, seen.y), (seen.width, seen.height) = centre(box), size(box)
    seen.log_width, seen.log_height = quick_log(seen.width), quick_log(seen.height)
    seen.body, seen.strength = math.sqrt((seen.width**2 + seen.height**2) / 2), strength
    seen.worth, seen.duplicate = model.strength_worth * quick_log(strength + 0.01), 0.0
    seen.thumbnail.known = False
    set_merged(seen, 0.0, model)


@loop
def set_merged(seen: Record, share: float, model: Record) -> None:
    """Note the share of a second, missed fish that the box covers. It then says less about either."""
    seen.merged = share
    seen.blur = 1 + model.merged_noise * share**2


@loop
def begin(motion: Record, seen: Record, model: Record) -> None:
    speed = (model.speed + (model.first_step / model.frame_time) ** 2) * seen.body**2
    kalman.start(motion.x, seen.x, model.x.measurement * seen.blur * seen.width * seen.body, speed)
    kalman.start(motion.y, seen.y, model.y.measurement * seen.blur * seen.height * seen.body, speed)
    width, height, memory = model.log_width, model.log_height, model.turn_memory
    kalman.start(motion.log_width, seen.log_width, width.measurement * seen.blur, width.process * memory / 2)
    kalman.start(
        motion.log_height, seen.log_height, height.measurement * seen.blur, height.process * memory / 2
    )
    motion.body, motion.agitation, motion.strength = seen.body, 1.0, seen.strength
    motion.age = motion.unseen = motion.course_x = motion.course_y = 0.0
    for axis in range(4):
        motion.errors[axis] = 0.0


@loop
def predict(motion: Record, steps: Strides, model: Record) -> None:
    seconds, centre_step, shape_step = steps
    scale, turning = motion.body**2 * motion.agitation, math.sqrt(motion.agitation)
    _advance(motion.x, centre_step, model.x.process * scale)
    _advance(motion.y, centre_step, model.y.process * scale)
    _advance(motion.log_width, shape_step, model.log_width.process * turning)
    _advance(motion.log_height, shape_step, model.log_height.process * turning)
    motion.age += seconds
    motion.unseen += seconds


@loop
def _advance(axis: Record, step: Stride, process: float) -> None:
    kalman.predict(axis, step.travel, step.decay)
    kalman.add_noise(
        axis, process * step.variance, process * step.covariance, process * step.velocity_variance
    )


@loop
def foresee(axis: Record, step: Stride, process: float) -> tuple[float, float]:
    """The value and the variance that `predict` would give an axis."""
    spread = step.travel * (2 * axis.covariance + step.travel * axis.velocity_variance)
    return axis.value + step.travel * axis.velocity, axis.variance + spread + process * step.variance


@loop
def swims(x_velocity: float, y_velocity: float, motion: Record) -> bool:
    """Whether this velocity says where the fish is heading. Its course must show that it is no noise."""
    least = (RESTING * motion.body) ** 2
    return x_velocity**2 + y_velocity**2 > least and 4 * (motion.course_x**2 + motion.course_y**2) > least


@loop
def place_box(box: Record, motion: Record) -> None:
    width, height = math.exp(motion.log_width.value), math.exp(motion.log_height.value)
    place(box, motion.x.value, motion.y.value, width, height)


@loop
def share_covered(motion: Record, last: Record, x: float, y: float, box: Record) -> float:
    """How much of a missed fish, whose box was `last`, lies within a box of this size at (x, y)."""
    (width, height), (box_width, box_height) = size(last), size(box)
    across = min((width + box_width) / 2 - abs(motion.x.value - x), width, box_width)
    down = min((height + box_height) / 2 - abs(motion.y.value - y), height, box_height)
    return across / width * down / height if across > 0 and down > 0 else 0.0


@loop
def edge_noise(growth: float, extent: float, model: Record) -> float:
    """The variance that a change in log width (or height) adds to the centre, as one edge may have moved."""
    return model.edge_noise * min(growth**2, 0.25) * extent**2 / 4


@loop
def _noises(motion: Record, seen: Record, model: Record) -> tuple[float, float, float, float]:
    x = model.x.measurement * seen.blur * seen.width * seen.body
    y = model.y.measurement * seen.blur * seen.height * seen.body
    return (
        x + edge_noise(seen.log_width - motion.log_width.value, seen.width, model),
        y + edge_noise(seen.log_height - motion.log_height.value, seen.height, model),
        model.log_width.measurement * seen.blur,
        model.log_height.measurement * seen.blur,
    )


@loop
def surprise(error: float, tails: float) -> float:
    """The negative log density of a Student-t in two dimensions, at this squared standardised error."""
    return (tails / 2 + 1) * quick_log(1 + error * (1 / tails))


@loop
def mismatch(
    volume: float,
    centre_error: float,
    shape_error: float,
    growth: float,
    strength_change: float,
    model: Record,
) -> float:
    """A negative log likelihood.

    It is from the product of four variances, two squared standardised errors, and changes in what lasts.
    """
    return (
        0.5 * quick_log(volume)
        + surprise(centre_error, model.tails)
        + surprise(shape_error, model.tails) * model.shape_weight
        + model.size_cost * abs(growth)
        + model.strength_cost * abs(strength_change)
    )


@loop
def cost(motion: Record, seen: Record, model: Record) -> float:
    """How unlikely it is that this fish gave this detection."""
    x, y, width, height = _noises(motion, seen, model)
    x, y = x + motion.x.variance, y + motion.y.variance
    width, height = width + motion.log_width.variance, height + motion.log_height.variance
    return mismatch(
        x * y * width * height / seen.body**4,
        (seen.x - motion.x.value) ** 2 / x + (seen.y - motion.y.value) ** 2 / y,
        (seen.log_width - motion.log_width.value) ** 2 / width
        + (seen.log_height - motion.log_height.value) ** 2 / height,
        quick_log(seen.body / motion.body),
        seen.strength - motion.strength,
        model,
    )


@loop
def update(motion: Record, seen: Record, model: Record, teaches: bool) -> None:
    """Take in a detection. If it `teaches`, the scene model also learns its noise from it."""
    x_noise, y_noise, width_noise, height_noise = _noises(motion, seen, model)
    x, y = _error(motion.x, seen.x, x_noise), _error(motion.y, seen.y, y_noise)
    width = _error(motion.log_width, seen.log_width, width_noise)
    height = _error(motion.log_height, seen.log_height, height_noise)
    # A Student-t is a Gaussian of uncertain variance: these say by how much it was larger this time.
    per_degree = 1 / (model.tails + 2)
    centre_spread = (model.tails + x**2 + y**2) * per_degree
    shape_spread = (model.tails + width**2 + height**2) * per_degree
    _correct(motion.x, seen.x, x_noise, centre_spread)
    _correct(motion.y, seen.y, y_noise, centre_spread)
    _correct(motion.log_width, seen.log_width, width_noise, shape_spread)
    _correct(motion.log_height, seen.log_height, height_noise, shape_spread)
    if teaches:
        centre_scale, shape_scale = 1 / math.sqrt(centre_spread), 1 / math.sqrt(shape_spread)
        _tally(model.x, motion, 0, x * centre_scale)
        _tally(model.y, motion, 1, y * centre_scale)
        _tally(model.log_width, motion, 2, width * shape_scale)
        _tally(model.log_height, motion, 3, height * shape_scale)
        model.speeds += min((motion.x.velocity**2 + motion.y.velocity**2) / (2 * motion.body**2), 1e4)
        model.pending += 1

    gap, motion.unseen = motion.unseen, 0.0
    agitation = motion.agitation * (x**2 + y**2) / (2 * centre_spread)
    agitation = blend(motion.agitation, agitation, gap, model.agitation_memory)
    motion.agitation = min(max(agitation, model.calmest), 1e3)
    share = gap / (gap + min(model.memory_of_means, motion.age))
    motion.body += share * (seen.body - motion.body)
    motion.strength += share * (seen.strength - motion.strength)
    share = model.frame_time / (model.frame_time + min(model.memory_of_means, motion.age) * seen.blur)
    motion.course_x += share * (motion.x.velocity - motion.course_x)
    motion.course_y += share * (motion.y.velocity - motion.course_y)


@loop
def blend(mean: float, value: float, seconds: float, memory: float) -> float:
    """Move a running mean on by `seconds`."""
    return mean + (value - mean) * (seconds / (seconds + memory))


@loop
def _error(axis: Record, measured: float, noise: float) -> float:
    return (measured - axis.value) / math.sqrt(axis.variance + noise)


@loop
def _correct(axis: Record, measured: float, noise: float, spread: float) -> None:
    spread = min(max(spread, 1.0), 1e6)
    axis.variance *= spread
    kalman.correct(axis, measured, noise * spread)


@loop
def _tally(noise: Record, motion: Record, axis: int, error: float) -> None:
    noise.excess += error**2 - 1
    noise.lag += error * motion.errors[axis]
    motion.errors[axis] = error
