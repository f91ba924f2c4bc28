"""The simulated tank, and the moments that it streams."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fishtrack.common.options import check_number
from fishtrack.errors import InputError, needs_extra
from fishtrack.simulate import bodies
from fishtrack.simulate.detector import PERFECT, Classifier, Detector, Noise

if TYPE_CHECKING:
    from fishtrack.simulate.painter import Painter

_FISH_FRAMES_AT_ONCE = 8192  # enough to spread NumPy's overhead, few enough to stay in the cache
_LEAVES_A_PLANT = 7


class Truth(NamedTuple):
    """Every fish in one frame, hidden or not, in order of id."""

    xyxy: NDArray[np.float64]
    id: NDArray[np.int64]
    state: NDArray[np.str_]
    visible: NDArray[np.float64]
    """The share of the body that no plant and no other fish covers."""
    pose: NDArray[np.void]
    """Fields `x`, `y` and `length` in pixels, `heading` in radians, `bend` and `flank`."""


class Moment(NamedTuple):
    """One frame of a tank. `dets` has rows of x1, y1, x2, y2, score, class."""

    index: int  # type: ignore[assignment]
    time: float
    truth: Truth
    dets: NDArray[np.float64]
    tank: "Tank"

    def render(self) -> NDArray[np.uint8]:
        """The BGR frame. It needs OpenCV."""
        states = np.array([self.tank.classes.index(state) for state in self.truth.state], np.int64)
        shown = self.tank.classifier.shown(states, self.truth.pose["flank"])
        relit = self.tank.light_change is not None and self.time >= self.tank.light_change
        return self.tank.painter.paint(self.index, self.truth.pose, self.truth.xyxy, shown, relit)


@dataclass(frozen=True)
class Tank:
    """Fish seen from above by a fixed camera. Each iteration streams the same `Moment`s, in constant memory.

    They cruise, turn, dart and rest, and cross freely: a higher id swims above a lower one. A fish that has
    turned over swims feebly, and a dead one glides to a stop.

    Attributes:
        fish: How many fish there are. Their ids start at 1.
        seed: Decides everything. Paths do not depend on the looks, plants, light, noise or classifier.
        seconds: Length of the recording. A longer one starts with the same frames.
        size: Width and height in pixels.
        length: Of a typical fish, in pixels. By default, fish shrink as the tank gets crowded.
        alike: Make every fish look the same, where each would have its own colours.
        plants: How many clumps of floating leaves there are to hide under.
        rotten_tail, turned_over, dead: For each fish's id, the second from which it is in that state.
        light_change: The second at which the light suddenly turns dim and warm.
        noise: What goes wrong with the boxes in `dets`.
        classifier: What goes wrong with their classes. By default, nothing.
    """

    classes: ClassVar[tuple[str, ...]] = bodies.STATES

    fish: int = 8
    _: KW_ONLY
    seconds: float = 10
    fps: float = 30
    size: tuple[int, int] = (1280, 720)
    seed: int = 0
    length: float | None = None
    alike: bool = False
    plants: int = 0
    rotten_tail: Mapping[int, float] = field(default_factory=dict)
    turned_over: Mapping[int, float] = field(default_factory=dict)
    dead: Mapping[int, float] = field(default_factory=dict)
    light_change: float | None = None
    noise: Noise = field(default_factory=Noise)
    classifier: Classifier = PERFECT

    def __post_init__(self) -> None:
        for name in ("fish", "seconds", "plants", "seed"):
            check_number(name, getattr(self, name), 0, math.inf, whole=name != "seconds")
        check_number("fps", self.fps, 0.01, math.inf)
        if not 0 < 3 * self.fish_length <= min(self.size):
            raise InputError(f"a tank of size {self.size} has no room for fish of length {self.fish_length}")
        for fish in (*self.rotten_tail, *self.turned_over, *self.dead):
            if fish not in range(1, self.fish + 1):
                raise InputError(f"there is no fish {fish!r}: ids run from 1 to {self.fish}")

    def __len__(self) -> int:
        return round(self.seconds * self.fps)

    def __iter__(self) -> Iterator[Moment]:
        swimming, detecting = np.random.default_rng(self.seed).spawn(2)
        size = (int(self.size[0]), int(self.size[1]))
        shoal = bodies.stock(self.fish, self.fish_length, size, swimming)
        shoal["speed"][self._states(np.zeros(1))[0] == bodies.DEAD] = 0
        detector = Detector(shoal["length"].copy(), size, self.fps, self.noise, self.classifier, detecting)
        ids, names = np.arange(1, self.fish + 1), np.array(self.classes)
        ids.flags.writeable = False  # every moment shares it
        run = 1 + _FISH_FRAMES_AT_ONCE // max(self.fish, 16)
        for start in range(0, len(self), run):
            states = self._states(np.arange(start, start + run) / self.fps)
            poses = np.empty(states.shape, bodies.POSE)
            boxes, visible = np.empty((*states.shape, 4)), np.empty(states.shape)
            bodies.swim(shoal, states, 1 / self.fps, size, swimming, poses)
            bodies.outline_boxes(poses.ravel(), boxes.reshape(-1, 4))
            bodies.visible_shares(poses, boxes, np.argsort(boxes[..., 0]), self.leaves, visible)
            dets = detector.detect(boxes, visible, self.classifier.shown(states, poses["flank"]))
            frames = zip(range(start, len(self)), boxes, names[states], visible, poses, dets, strict=False)
            for index, xyxy, state, share, pose, found in frames:
                yield Moment(index, index / self.fps, Truth(xyxy, ids, state, share, pose), found, self)

    @property
    def fish_length(self) -> float:
        """Of a typical fish, in pixels."""
        if self.length is not None:
            return self.length
        return min(min(self.size) / 10, math.sqrt(abs(math.prod(self.size)) / max(self.fish, 1)) / 3)

    @cached_property
    def leaves(self) -> NDArray[np.float64]:
        """The plants' round leaves, as rows of x, y, radius."""
        rng = np.random.default_rng([self.seed, 1])
        stems = rng.uniform(0.1, 0.9, (self.plants, 2)) * self.size
        centres = stems.repeat(_LEAVES_A_PLANT, axis=0)
        centres += rng.uniform(-0.75, 0.75, centres.shape) * self.fish_length
        return np.column_stack([centres, rng.uniform(0.4, 0.65, len(centres)) * self.fish_length])

    @cached_property
    def painter(self) -> "Painter":
        """What renders the frames."""
        with needs_extra("cpu"):
            from fishtrack.simulate.painter import Painter
        return Painter(self.size, self.fish_length, self.leaves, self.alike, self.seed)

    def _states(self, times: NDArray[np.float64]) -> NDArray[np.int64]:
        """(frames, fish). The gravest state that has begun wins."""
        states = np.full((len(times), self.fish), bodies.HEALTHY, np.int64)
        for state, onsets in (
            (bodies.ROTTEN_TAIL, self.rotten_tail),
            (bodies.TURNED_OVER, self.turned_over),
            (bodies.DEAD, self.dead),
        ):
            for fish, onset in onsets.items():
                states[times >= onset, fish - 1] = state
        return states
