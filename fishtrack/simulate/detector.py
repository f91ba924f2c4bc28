"""A simulated detector: the true boxes and states, spoilt the way a neural network spoils them."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fishtrack.common.options import Options, option
from fishtrack.simulate.bodies import HEALTHY, ROTTEN_TAIL, STATES

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_ERRORS_LAST = 0.25  # seconds: a detector makes much the same mistake on much the same picture
_GHOSTS_LAST = 0.3  # seconds


@dataclass(frozen=True)
class Noise(Options):
    """What goes wrong with the boxes. Hidden fish get lower scores and are missed, whatever is set here.

    Errors last for some tenths of a second, as a neural detector's do.

    Attributes:
        jitter: Standard deviation of each edge's error, as a share of the fish's length.
        misses: Share of frames in which a fish in plain view gets no box.
        duplicates: Share of boxes that come with a second, poorer box.
        ghosts: False boxes in a frame, for each fish in the tank.
    """

    jitter: float = option(0.025, high=1)
    misses: float = option(0.02, high=1)
    duplicates: float = option(0.01, high=1)
    ghosts: float = option(0.02, high=1)


@dataclass(frozen=True)
class Classifier(Options):
    """What goes wrong with the classes.

    Attributes:
        accuracy: Share of frames in which a fish's best box has the class that the fish shows.
        burst: Mean seconds for which an error lasts. With 0, frames err independently.
        rivals: Share of frames in which a fish also gets a box of another class, with a lower score.
        tail_shows: Share of the time for which a rotten tail is in view. Otherwise the fish looks healthy.
    """

    accuracy: float = option(0.8, high=1)
    burst: float = option(0.2)
    rivals: float = option(0.5, high=1)
    tail_shows: float = option(0.7, high=1)

    def shown(self, states: Ints, flanks: Floats) -> Ints:
        """The states that the camera can see."""
        return np.where((states == ROTTEN_TAIL) & (flanks < 1 - self.tail_shows), HEALTHY, states)


PERFECT = Classifier(accuracy=1, burst=0, rivals=0, tail_shows=1)


class _Lasting:
    """Uniform random numbers that keep their value, and are drawn afresh with a given chance a frame."""

    def __init__(self, shape: tuple[int, ...], chance: float, rng: np.random.Generator) -> None:
        self._chance, self._rng = chance, rng
        self._values = rng.random(shape)

    def draw(self, frames: int) -> Floats:
        """(frames, *shape). The numbers along the last axis change together."""
        fresh = self._rng.random((frames, len(self._values))) < self._chance
        pool = np.concatenate([self._values, self._rng.random((fresh.sum(), self._values.shape[1]))])
        drawn = len(self._values) - 1 + fresh.cumsum().reshape(fresh.shape)
        values = pool[np.maximum.accumulate(np.where(fresh, drawn, np.arange(len(self._values))))]
        self._values = values[-1]
        return values


class Detector:
    """Turns the truth into detections, a run of frames at a time."""

    def __init__(
        self,
        lengths: Floats,
        size: tuple[int, int],
        fps: float,
        noise: Noise,
        classifier: Classifier,
        rng: np.random.Generator,
    ) -> None:
        self._lengths, self._size, self._noise, self._classifier = lengths, size, noise, classifier
        self._rng, self._class_rng = rng.spawn(2)  # so that the classifier's settings move no box
        fish = len(lengths)
        self._memory = math.exp(-1 / (fps * _ERRORS_LAST))
        self._errors = self._rng.standard_normal((fish, 5))
        self._luck = _Lasting((fish, 2), 1 - self._memory**3, self._rng)
        self._ghosts = _Lasting((fish, 7), 1 / (fps * _GHOSTS_LAST), self._rng)
        # A fresh draw ends an error only when it comes out right, hence the accuracy.
        frames_held = max(1.0, classifier.burst * fps * classifier.accuracy)
        self._verdicts = _Lasting((fish, 2), 1 / frames_held, self._class_rng)

    def detect(self, boxes: Floats, visible: Floats, shown: Ints) -> list[Floats]:
        """An (N, 6) array for each frame, best score first. The arguments are (frames, fish[, 4])."""
        errors, luck = self._drift(len(boxes)), self._luck.draw(len(boxes))
        spread = self._noise.jitter * self._lengths * (2 - visible)
        rows = np.empty((*visible.shape, 6))
        rows[..., :4] = boxes + errors[..., :4] * spread[..., None]
        rows[..., 4] = (0.84 + 0.06 * errors[..., 4]) * (0.15 + 0.85 * visible)
        rows[..., 5] = self._classify(shown)
        found = luck[..., 0] < (1 - self._noise.misses) * np.clip((visible - 0.2) / 0.5, 0, 1)
        doubled = found & (luck[..., 1] < self._noise.duplicates)

        parts = [
            (found, rows[found]),
            (doubled, self._poorer(rows[doubled], 0.15, self._rng)),
            self._ghost_boxes(len(boxes)),
            *self._rival_boxes(rows, found, shown),
        ]
        frames = np.concatenate([np.nonzero(where)[0] for where, _ in parts])
        dets = np.concatenate([part for _, part in parts])
        dets[:, :4] = np.clip(dets[:, :4], 0, self._size * 2)
        dets[:, 4] = np.clip(dets[:, 4], 0.02, 0.99)
        has_area = (dets[:, 2] > dets[:, 0]) & (dets[:, 3] > dets[:, 1])
        frames, dets = frames[has_area], dets[has_area]
        dets = dets[np.argsort(frames - dets[:, 4])]
        ends = np.bincount(frames, minlength=len(boxes)).cumsum().tolist()
        return [dets[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def _drift(self, frames: int) -> Floats:
        """Standard normal errors of the four edges and the score, correlated in time."""
        errors = self._rng.standard_normal((frames, *self._errors.shape)) * math.sqrt(1 - self._memory**2)
        for row in errors:
            row += self._memory * self._errors
            self._errors = row
        return errors

    def _classify(self, shown: Ints) -> Ints:
        verdicts = self._verdicts.draw(len(shown))
        return np.where(verdicts[..., 0] < self._classifier.accuracy, shown, _other(shown, verdicts[..., 1]))

    def _rival_boxes(
        self, rows: Floats, found: NDArray[np.bool], shown: Ints
    ) -> list[tuple[NDArray[np.bool], Floats]]:
        """The runners-up that NMS within each class leaves. After a wrong best box comes the right one."""
        if not self._classifier.rivals:
            return []
        chance = self._class_rng.random(found.shape)
        second, third = (found & (chance < self._classifier.rivals**rank) for rank in (1, 3))
        runners_up = self._poorer(rows[second], 0.02, self._class_rng)
        best, right = runners_up[:, 5].astype(np.int64), shown[second]
        runners_up[:, 5] = np.where(best == right, _other(best, self._class_rng.random(len(best))), right)

        stragglers = self._poorer(runners_up[third[second]], 0.02, self._class_rng)
        preference = self._class_rng.random((len(stragglers), len(STATES)))
        for taken in (best[third[second]], stragglers[:, 5].astype(np.int64)):
            preference[np.arange(len(taken)), taken] = -1
        stragglers[:, 5] = preference.argmax(axis=1)
        return [(second, runners_up), (third, stragglers)]

    def _ghost_boxes(self, frames: int) -> tuple[NDArray[np.bool], Floats]:
        ghosts = self._ghosts.draw(frames)
        present = ghosts[..., 0] < self._noise.ghosts
        place, shape, (score, state) = ghosts[present, 1:3], ghosts[present, 3:5], ghosts[present, 5:].T
        half = (0.15 + 0.35 * shape) * self._lengths[np.nonzero(present)[1], None]
        centre = place * self._size + 0.1 * half * self._rng.standard_normal(half.shape)
        classes = np.where(state < self._classifier.accuracy, HEALTHY, _other(HEALTHY, shape[:, 0]))
        return present, np.column_stack([centre - half, centre + half, 0.1 + 0.6 * score**2, classes])

    @staticmethod
    def _poorer(rows: Floats, shift: float, rng: np.random.Generator) -> Floats:
        """Copies of `rows` with lower scores, and edges moved by about `shift` of the box."""
        poorer = rows.copy()
        poorer[:, :4] += shift * np.tile(rows[:, 2:4] - rows[:, :2], 2) * rng.standard_normal((len(rows), 4))
        poorer[:, 4] *= rng.uniform(0.25, 0.9, len(rows))
        return poorer


def _other(states: Ints | int, uniform: Floats) -> Ints:
    """Any state but the given one."""
    return (states + 1 + (uniform * (len(STATES) - 1)).astype(np.int64)) % len(STATES)
