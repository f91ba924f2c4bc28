"""Distances between snippets and templates, and how far they can be relied on. It needs no labels.

How one fish varies from moment to moment says what does not matter, so descriptors are whitened by that. Of
what is left, the directions in which the known fish differ count most. This is linear discriminant analysis.
"""

from typing import NamedTuple

import numpy as np

from fishtrack.kernels.records import Floats, Integers

_SHRINKAGE = 0.05  # share of the mean variance that is added to each, since the scatter is estimated from few
_LEAST_VARIANCE = 1e-5  # of a descriptor's numbers, for footage with no noise
_RESIDUAL = 0.03  # weight of the directions in which the known fish do not differ. Strangers do
_STRANGER = 1.5  # log ratio of squared distances, over a fish's usual one, that is three deviations or so
_MOST_MARGIN = 6.0  # log ratio of squared distances; beyond it, one snippet is no surer
_MOST_SAMPLES = 20_000  # snippets that a covariance or a reliability is measured on
MOST_ODDS = 5.0  # log odds that one snippet can give


def whitening(quick: Floats, slow: Floats) -> Floats:
    """The matrix that makes a snippet's noise alike in all directions.

    `quick` is the covariance of descriptors within a snippet, and `slow` that of one fish's snippets.
    """
    covariance = (quick / 4 + slow).astype(float)
    covariance[np.diag_indices_from(covariance)] += (
        _SHRINKAGE * covariance.diagonal().mean() + _LEAST_VARIANCE
    )
    return whitening_of(covariance)


def whitening_of(covariance: Floats) -> Floats:
    return np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)


def whitening_round(templates: Floats, descriptors: Floats, labels: Integers, quick: Floats) -> Floats:
    """`whitening`, from how the descriptors lie round their own templates. A label below 0 is none."""
    sample = thinned(np.flatnonzero(labels >= 0))
    residuals = descriptors[sample] - templates[labels[sample]]
    return whitening(quick, residuals.T @ residuals / max(len(residuals), 1))


def thinned(rows: Integers) -> Integers:
    return rows[:: len(rows) // _MOST_SAMPLES + 1]


def projection(whiten: Floats, templates: Floats) -> Floats:
    """The matrix after which plain distances tell these fish apart best."""
    apart = (templates[1:] - templates[0]) @ whiten
    basis, kept = np.linalg.qr(apart.T)[0], np.float32(np.sqrt(_RESIDUAL))
    return kept * whiten + (1 - kept) * (whiten @ basis) @ basis.T


def log_distances(points: Floats, templates: Floats) -> Floats:
    """(points, templates) logs of squared distances. Logs have heavy tails, so an odd snippet says little."""
    middle = templates.mean(axis=0)
    points, templates = points - middle, templates - middle
    squares = (
        np.square(points).sum(axis=1)[:, None] + np.square(templates).sum(axis=1) - 2 * points @ templates.T
    )
    return log_of(squares)


def log_of(squares: Floats) -> Floats:
    return np.log(np.maximum(squares, 0) + 0.1)


def margins(distances: Floats, own: Integers) -> Floats:
    """By how much each row is nearer to its `own` column than to any other."""
    rows, others = np.arange(len(distances)), distances.copy()
    others[rows, own] = np.inf
    return np.clip(others.min(axis=1) - distances[rows, own], -_MOST_MARGIN, _MOST_MARGIN)


class Reliability(NamedTuple):
    """How well appearance tells these fish apart, measured on snippets that the templates have not seen."""

    margin: float  # by which a snippet is usually nearer to its own fish than to any other
    spread: float  # the standard deviation of that
    own: float  # the usual log distance from its own fish

    @staticmethod
    def measure(margins: Floats, own_distances: Floats) -> "Reliability":
        """By medians, since some of the tracks are swapped. Few samples widen the spread."""
        margin = float(np.median(margins))
        spread = float(np.median(np.abs(margins - margin))) / 0.6745
        return Reliability(
            margin, np.sqrt(spread**2 + 0.05 + 2 / len(margins)), float(np.median(own_distances))
        )

    @property
    def weight(self) -> float:
        """The log odds for each unit of margin. It is 0 where a third of the snippets would be misjudged."""
        separation = self.margin / self.spread
        return min(max(separation - 0.5, 0.0), 1.0) * self.margin / self.spread**2

    @property
    def stranger(self) -> float:
        """The log distance from which a snippet is likelier to be of a fish that has no template."""
        return self.own + max(_STRANGER, self.margin / 2)

    def odds(self, margins: Floats) -> Floats:
        return np.clip(self.weight * margins, -MOST_ODDS, MOST_ODDS)
