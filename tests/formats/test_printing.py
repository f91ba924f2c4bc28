"""The kernel that prints rows, against Python's own formatting."""

import numpy as np
import pytest

from fishtrack.formats.cells import as_lines
from fishtrack.formats.printing import printed


def by_python(template, columns):
    return "".join(template % row for row in zip(*(column.tolist() for column in columns), strict=True))


@pytest.mark.parametrize("digits", [4, 6, 7, 9])
def test_numbers_are_rounded_as_python_rounds_them(digits):
    rng = np.random.default_rng(digits)
    anywhere = 10 ** rng.uniform(-4, digits - 0.01, 1500)
    halves = (rng.integers(10 ** (digits - 1), 10**digits, 1500) + 0.5) / 10.0 ** rng.integers(
        1, digits, 1500
    )
    powers = np.outer(10.0 ** np.arange(-3, digits), [1, 1 - 2e-16, 1 + 3e-16, 1 - 0.5 * 10.0**-digits])
    values = np.concatenate([anywhere, halves, powers.ravel(), np.arange(0, 999, 3.03125), [1e-4]])
    values = np.concatenate([values, -values])
    template, columns = f"%.{digits}g;%.6f;%.1f;%d\n", [values] * 4
    assert printed(template, columns).split() == by_python(template, columns).split()


def test_texts_and_literals_keep_their_places():
    template = '\0"%s%d",é,%s%s\n'
    names = np.array(["", "Némo 🐟", "50%s"], object)
    columns = [names, np.array([True, False, True]), np.array(["a", "", "ccc"]), names[::-1]]
    assert printed(template, columns) == by_python(template, columns)


@pytest.mark.parametrize(
    ("template", "odd"),
    [
        *(("%.7g\n", odd) for odd in (np.nan, -np.inf, 1e-5, 9999999.5, 1e300)),
        *(("%s\n", odd) for odd in ("a\0b", "\udc80", None)),
        ("%d\n", 2**62 + 1),
        ("%.6f\n", 1e15),
        ("%5d%%\n", 1),
    ],
)
def test_what_the_kernel_cannot_print_is_left_to_python(template, odd):
    column = np.array(["x" if "s" in template else 1] * 9000 + [odd], object if "s" in template else None)
    assert printed(template, [column]) is None
    assert "".join(as_lines(template, column)) == by_python(template, [column])
