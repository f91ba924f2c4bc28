"""A Kalman filter for one coordinate and its velocity.

A box's coordinates move and are measured independently, so the usual 8x8 filter splits exactly into four of these.
"""

from fishtrack.kernels.jit import loop
from fishtrack.kernels.records import Record, record

AXIS = record(value=float, velocity=float, variance=float, covariance=float, velocity_variance=float)


@loop
def start(axis: Record, value: float, variance: float, velocity_variance: float) -> None:
    axis.value, axis.velocity = value, 0.0
    axis.variance, axis.covariance, axis.velocity_variance = variance, 0.0, velocity_variance


@loop
def predict(axis: Record, travel: float, decay: float) -> None:
    """Move on by `travel` times the velocity, which then shrinks by the factor `decay`."""
    axis.value += travel * axis.velocity
    axis.velocity *= decay
    moved = axis.covariance + travel * axis.velocity_variance
    axis.variance += travel * (axis.covariance + moved)
    axis.covariance = decay * moved
    axis.velocity_variance *= decay * decay


@loop
def add_noise(axis: Record, variance: float, covariance: float, velocity_variance: float) -> None:
    axis.variance += variance
    axis.covariance += covariance
    axis.velocity_variance += velocity_variance


@loop
def correct(axis: Record, measured: float, noise: float) -> None:
    """Take in a measurement whose variance is `noise`."""
    weight = 1.0 / (axis.variance + noise)
    surprise = (measured - axis.value) * weight
    axis.value += axis.variance * surprise
    axis.velocity += axis.covariance * surprise
    axis.velocity_variance -= axis.covariance * axis.covariance * weight
    axis.covariance *= noise * weight
    axis.variance *= noise * weight
