"""What the detector knows of the fish: their usual build, and each one's pose in the last frame."""

from typing import NamedTuple

from fishtrack.kernels.records import record
from fishtrack_backends.background.parts import Build

# A fish as an ellipse that tapers: its centroid, the angle of its long axis, the standard deviations of its
# pixels along and across that axis, and their skew. `dx, dy` is its usual step a frame, and `last_x, last_y`
# where it was. `misfit` is how far from its blob it was expected, in lengths. `doubt` grows from 0 to 1 while
# that blob seems to hold fewer fish. It is `guessed` until it has been seen alone, and `new` for one frame.
# `age` is in frames. `mirrored` is over 0 while it is another's mirror image.
# `credit` is its sure frames less its doubtful ones. One that `was_slender` is no pellet.
BODY = record(
    **dict.fromkeys(("x", "y", "angle", "major", "minor", "skew", "area"), float),
    **dict.fromkeys(
        ("dx", "dy", "last_x", "last_y", "misfit", "doubt", "mirrored", "credit", "contrast", "age"), float
    ),
    guessed=bool,
    new=bool,
    was_slender=bool,
)
SLENDER = 2.5  # length over width, from which a body is plainly no pellet or bubble
ESTABLISHED = 6  # of credit: such a body is a fish, however small or faint it becomes
# The fish in one blob are bodies[first : first + fish]. There is room there for `capacity`.
GROUP = record(first=int, fish=int, capacity=int)


class Species(NamedTuple):
    """A typical fish, in pixels and grey levels. A blob of `largest_area` may still be a single fish.

    No fish that stays in view exceeds `ceiling`, which is the area of the largest blob when that is smallest.
    `ripple` is a share of the change that the fish makes.
    `chord` is the mean length of its runs, which fins shorten.
    """

    area: float
    largest_area: float
    ceiling: float
    major: float
    minor: float
    contrast: float
    ripple: float
    chord: float

    @property
    def length(self) -> float:
        return 4 * self.major

    @property
    def build(self) -> Build:
        return Build(self.area, self.major, self.minor)
