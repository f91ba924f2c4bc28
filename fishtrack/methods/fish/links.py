"""The one cost of a return: the log odds that two tracklet ends are one fish, live and offline."""

import math

from fishtrack.kernels.boxes import centre
from fishtrack.kernels.jit import loop
from fishtrack.kernels.kalman import disagreement
from fishtrack.kernels.logs import quick_log
from fishtrack.kernels.records import Record
from fishtrack.kernels.votes import class_doubt
from fishtrack.methods.fish import motion
from fishtrack.methods.fish.thumbnails import thumbnail_gain
from fishtrack.methods.fish.track_quality import MOMENT
from fishtrack.methods.fish.tracklet import trust

CLASS_COST = 3.0  # log odds; so that a dead fish does not lose its id to a healthy one that swims over it
BARRED = -1e6  # the gain of a link that is ruled out
DART_REACH = 2.5  # body sizes that a startled fish can cover between two frames
SEARCH_RADIUS = 12.0  # body sizes within which a lost fish is looked for, unless the tank is counted
_EDGE = 0.3  # body sizes from the edge of the view within which a box may be at it


@loop
def link_gain(one: Record, other: Record, gap: float, model: Record) -> float:
    """For two tracklets whose filters ran towards each other, across `gap` seconds of frames."""
    if model.per_class and one.last.class_id != other.last.class_id:
        return BARRED
    a, b, missed = one.motion, other.motion, gap - model.frame_time
    is_apart = missed > model.frame_time / 2
    # What only two sure fish have: a course that can be relied on, and no way to vanish.
    turn = ((a.course_x + b.course_x) ** 2 + (a.course_y + b.course_y) ** 2) / (
        model.speed * a.body * b.body + 1e-300
    )
    fading = model.speed_memory / (model.speed_memory + gap)
    as_fish = model.return_worth - model.turnover_cost * model.openness
    as_fish -= fading * model.course_cost * quick_log(1 + turn)
    sureness = min(trust(one, model), trust(other, model))

    gain = model.link_worth + model.strength_worth * quick_log((a.strength + 0.01) * (b.strength + 0.01)) / 2
    gain += sureness * as_fish - _mismatch(a, b, model)
    gain += thumbnail_gain(one.thumbnail, other.thumbnail, gap, model)
    gain -= (
        CLASS_COST
        * (class_doubt(one.votes, other.last.class_id) + class_doubt(other.votes, one.last.class_id))
        / 2
    )
    if is_apart:
        gain -= absence_cost(missed, leaves_view(one, model) + leaves_view(other, model), sureness, model)
    if gain < 1 and (gap <= MOMENT or not is_apart):
        gain = max(gain, _dart_gain(one, other, model))
    return gain


@loop
def absence_cost(missed: float, leaving: float, sureness: float, model: Record) -> float:
    """Of going unseen for so many seconds. `leaving` sums `leaves_view` of the ends.

    Where no new fish arrive, one that is lost away from the edges can only be hiding, so time says little.
    """
    frames = quick_log(1 + missed / model.frame_time)
    is_hiding = sureness * model.closedness * max(1 - leaving, 0.0)
    waiting = (frames * model.gap_cost + model.absence_cost * missed) * (1 - is_hiding * (1 - model.hiding))
    return waiting + frames * model.edge_cost * leaving


@loop
def _mismatch(a: Record, b: Record, model: Record) -> float:
    width, height = b.log_width.value - a.log_width.value, b.log_height.value - a.log_height.value
    width_variance = a.log_width.variance + b.log_width.variance
    height_variance = a.log_height.variance + b.log_height.variance
    area = a.body * b.body
    x, x_variance, x_speed, x_speed_variance = disagreement(a.x, b.x)
    y, y_variance, y_speed, y_speed_variance = disagreement(a.y, b.y)
    x_variance += motion.edge_noise(width, math.sqrt(area), model)
    y_variance += motion.edge_noise(height, math.sqrt(area), model)
    cost = motion.mismatch(
        x_variance * y_variance * width_variance * height_variance / area**2,
        x**2 / x_variance + y**2 / y_variance,
        width**2 / width_variance + height**2 / height_variance,
        quick_log(a.body / b.body),
        a.strength - b.strength,
        model,
    )
    # The velocities' likelihood, over that of two fish taken at random.
    usual = model.speed * area
    narrowing = x_speed_variance / (x_speed_variance + usual) * y_speed_variance / (y_speed_variance + usual)
    speed_error = x_speed**2 / x_speed_variance + y_speed**2 / y_speed_variance
    return cost + model.velocity_weight * (
        0.5 * quick_log(narrowing) + motion.surprise(speed_error, model.tails)
    )


@loop
def _dart_gain(one: Record, other: Record, model: Record) -> float:
    """A startled fish leaves from rest and turns as it goes, so only distance and size say who it is.

    The gain is at most 1, so a dart is the last resort.
    """
    a, b = one.motion, other.motion
    is_plain = min(a.strength, b.strength) > model.clutter and min(one.evidence, other.evidence) > 0
    if not is_plain or max(one.evidence, other.evidence) < model.confirming:
        return BARRED
    if leaves_view(one, model) + leaves_view(other, model) > 0.5:
        return BARRED
    (x, y), (other_x, other_y) = centre(one.last), centre(other.last)
    distance = ((x - other_x) ** 2 + (y - other_y) ** 2) / (a.body * b.body)
    return 1 - distance / DART_REACH**2 - 2 * quick_log(a.body / b.body) ** 2


@loop
def leaves_view(tracklet: Record, model: Record) -> float:
    """From 0 to 1: how plainly its last box was at an edge of the view, heading out."""
    state, box, extent = tracklet.motion, tracklet.last, model.extent
    x, y = state.x.velocity, state.y.velocity
    speed, margin = math.sqrt(x**2 + y**2) + motion.RESTING * state.body, _EDGE * state.body
    across = (extent.x2 - box.x2 if x > 0 else box.x1 - extent.x1) - abs(x) * model.frame_time
    down = (extent.y2 - box.y2 if y > 0 else box.y1 - extent.y1) - abs(y) * model.frame_time
    return max(
        min(1 - across / margin, 1.0) * min(2 * abs(x) / speed, 1.0),
        min(1 - down / margin, 1.0) * min(2 * abs(y) / speed, 1.0),
        0.0,
    )
