"""The parameters, and what is learnt of a scene: its scores, its noise, its edges and its arrivals."""

import math

import numpy as np

from fishtrack.kernels.boxes import BOX
from fishtrack.kernels.jit import loop
from fishtrack.kernels.records import Record, Records, record
from fishtrack.methods.base import Limits
from fishtrack.methods.fish.parameters import Parameters
from fishtrack.methods.fish.thumbnails import STATISTICS

LEVEL_MEMORY = 10.0  # seconds over which the detector's usual score is averaged
LOWEST_LEVEL = 0.25  # the least usual score, or an empty tank's faint boxes would come to count as fish
ARRIVAL_MEMORY = 30.0  # seconds over which new fish are counted
_SETTLED_STAY = 50.0  # seconds; where fish stay in view for longer than this, the scene is about closed
_AJAR = 0.6  # the openness that a closed tank's lost tracks alone can give
_PRIOR_EXPOSURE = 30.0  # fish-seconds with no arrival that are assumed, so that a few lost fish open no tank
_SAMPLES_KEPT = 600  # innovations over which the noise is fitted
_LEAST_PROCESS, _MOST_PROCESS, _MOST_MEASUREMENT = 0.04, 1e4, 0.3**2  # bounds that keep that stable

# Variances: `process` is what a second adds to the velocity's, and `measurement` is the detector's.
# `excess` and `lag` sum the squares and the lag-1 products of the innovations since those last changed.
_NOISE = record(process=float, measurement=float, excess=float, lag=float)
MODEL = record(
    **dict.fromkeys(Parameters._fields, float),
    x=_NOISE, y=_NOISE, log_width=_NOISE, log_height=_NOISE,
    pending=float,  # innovations that the noise has yet to learn from
    samples=float,  # and those that it has
    speeds=float,  # the sum of those innovations' squared speeds
    speed=float,  # the fishes' mean squared speed, in body sizes a second
    score_squares=float, score_cubes=float,
    extent=BOX,  # the part of the picture in which fish have been
    thumbnails=STATISTICS,
    arrivals=float,  # new fish of the last ARRIVAL_MEMORY seconds
    exposure=float,  # and the seconds for which fish were in view meanwhile, summed over the fish
    openness=float,  # the log of the two's ratio, from 0 in a closed tank
    closedness=float,  # from 1 in a closed tank, to 0 where more fish arrive than lost tracks would explain
    frame_time=float,  # the usual seconds between two frames
    memory=float, per_class=bool, still_classes=int,
)  # fmt: skip


def new_model(parameters: Parameters, limits: Limits, still_classes: int, frame_time: float) -> Records:
    """What is believed before any fish is seen, in an array of one so that kernels can write to it."""
    models = np.zeros(1, MODEL)
    model = models[0]
    for name, value in parameters._asdict().items():
        model[name] = value
    model.memory, model.per_class, model.still_classes = limits.memory, limits.per_class, still_classes
    # These are only where learning starts: a second of a few fish replaces them.
    for noise in (model.x, model.y):
        noise.process, noise.measurement = 2.0, parameters.least_noise**2
    for noise in (model.log_width, model.log_height):
        noise.process, noise.measurement = 3.0, parameters.least_noise**2
    model.speed, model.closedness = 2.0, 1.0
    seen = model.extent
    seen.x1, seen.y1, seen.x2, seen.y2 = math.inf, math.inf, -math.inf, -math.inf
    model.frame_time = frame_time
    return models


@loop
def score_level(detections: Records, model: Record) -> float:
    """Return the score that this detector usually gives a fish: a mean that faint boxes barely count in."""
    squares = cubes = 0.0
    for detection in detections:
        score = max(detection.score, 0.0)
        squares, cubes = squares + score**2, cubes + score**3
    if squares > 0:
        kept = LEVEL_MEMORY / (LEVEL_MEMORY + model.frame_time)
        model.score_squares = kept * model.score_squares + squares
        model.score_cubes = kept * model.score_cubes + cubes
    return max(model.score_cubes / max(model.score_squares, 1e-300), LOWEST_LEVEL)


@loop
def strength_of(score: float, level: float) -> float:
    """A score over the detector's usual one."""
    return min(max(score, 0.0) / level, 1.2)


@loop
def count_arrivals(model: Record, arrivals: float, exposure: float) -> None:
    model.arrivals, model.exposure = arrivals, exposure
    model.openness = math.log(1 + model.arrivals / (model.exposure + _PRIOR_EXPOSURE) * _SETTLED_STAY)
    model.closedness = 1 / (1 + (model.openness / _AJAR) ** 4)


@loop
def widen_extent(model: Record, box: Record) -> None:
    seen = model.extent
    seen.x1, seen.y1 = min(seen.x1, box.x1), min(seen.y1, box.y1)
    seen.x2, seen.y2 = max(seen.x2, box.x2), max(seen.y2, box.y2)


@loop
def learn_noise(model: Record) -> None:
    """Fit the noise to the innovations so far: quickly at first, then steadily."""
    if model.pending == 0:
        return
    model.samples += model.pending
    rate = min(max(1 / _SAMPLES_KEPT, 1 / (20 + model.samples / 5)), 0.15 / model.pending)
    model.speed += rate * (model.speeds - model.pending * model.speed)
    model.pending = model.speeds = 0
    _adapt(model.x, rate, model)
    _adapt(model.y, rate, model)
    _adapt(model.log_width, rate, model)
    _adapt(model.log_height, rate, model)


@loop
def _adapt(noise: Record, rate: float, model: Record) -> None:
    # Large innovations raise both variances. Those that repeat mean that the filter lags, and those that
    # alternate mean that it chases measurement noise.
    process = noise.process * _growth(rate * (noise.excess + noise.lag))
    measurement = noise.measurement * _growth(rate * (noise.excess - noise.lag))
    noise.process = min(max(process, _LEAST_PROCESS), _MOST_PROCESS)
    noise.measurement = min(max(measurement, model.least_noise**2), _MOST_MEASUREMENT)
    noise.excess = noise.lag = 0.0


@loop
def _growth(step: float) -> float:
    """Nearly exp(step), for less."""
    return 1 + step if step > 0 else 1 / (1 - step)
