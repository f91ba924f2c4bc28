"""The quick logarithm and exponential, against the exact ones."""

import numpy as np

from fishtrack.kernels.logs import quick_exp, quick_log


def test_the_logarithm_over_every_size_of_number():
    values = np.exp(np.random.default_rng(0).uniform(-700, 700, 2000))
    np.testing.assert_allclose([*map(quick_log, values)], np.log(values), rtol=0, atol=1e-5)
    assert quick_log(1.0) == 0


def test_the_exponential_of_small_steps_and_large():
    steps = np.linspace(-3, 3, 601)
    np.testing.assert_allclose([*map(quick_exp, steps)], np.exp(steps), rtol=1e-4)
