"""A quick logarithm and exponential, for costs and small corrections that need only a few digits."""

import math

import numpy as np

from fishtrack.kernels.jit import loop

_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LOG_2 = math.log(2)


@loop
def quick_log(value: float) -> float:
    """The natural logarithm of a positive number, to within 1e-5. It is exact at 1."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _ROOT_HALF) >> 52
    x = np.int64(bits - (exponent << 52)).view(np.float64) - 1  # from -0.29 to 0.41
    square = x * x  # the polynomial is in halves that the processor works out side by side
    series = (
        (1 - 0.499875 * x) + square * (0.332623 - 0.254589 * x) + square * square * (0.220713 - 0.141068 * x)
    )
    return float(exponent * _LOG_2 + x * series)


@loop
def quick_exp(step: float) -> float:
    """exp(step), to within 1e-4 of itself. It is quick for a small step."""
    if abs(step) > 0.2:
        return math.exp(step)
    return 1 + step + step * step * (1 / 2 + step / 6)
