"""From snippets with labels to a template of each fish."""

import numpy as np

from fishtrack.appearance import metric
from fishtrack.kernels.jit import entry
from fishtrack.kernels.records import Floats, Integers, Records, Singles

_AT_ONCE = 4096  # snippets, which bounds the memory


def robust_templates(
    descriptors: Floats, labels: Integers, count: int, quick: Floats
) -> tuple[Floats, Floats]:
    """Each fish's template, and the whitening. An odd snippet, as of two fish, counts for little."""
    weights = np.ones(len(labels), np.float32)
    for is_last in (False, False, True):
        templates = _weighted_means(descriptors, labels, weights, count)[0]
        whiten = metric.whitening_round(templates, descriptors, labels, quick)
        if is_last or not len(labels):
            break
        for start in range(0, len(labels), _AT_ONCE):
            rows = slice(start, start + _AT_ONCE)
            weights[rows] = np.square((descriptors[rows] - templates[labels[rows]]) @ whiten).sum(axis=1)
        weights = 1 / (1 + np.square(weights / np.float32(np.median(weights) + 0.1)))
    return templates, whiten


def mean_by(descriptors: Floats, groups: Integers, count: int) -> tuple[Records, Records]:
    """The mean descriptor of each group, and its size. A group below 0 is none."""
    return _weighted_means(descriptors, groups, np.ones(len(groups), np.float32), count)


@entry
def _weighted_means(
    descriptors: Floats, groups: Integers, weights: Singles, count: int
) -> tuple[Records, Records]:
    sums, totals = np.zeros((count, descriptors.shape[1]), np.float32), np.zeros(count, np.float32)
    for k, group in enumerate(groups):
        if group >= 0:
            totals[group] += weights[k]
            for i in range(descriptors.shape[1]):
                sums[group, i] += weights[k] * descriptors[k, i]
    for group, total in enumerate(totals):
        for i in range(descriptors.shape[1]):
            sums[group, i] /= total if total > 0 else 1
    return sums, totals
