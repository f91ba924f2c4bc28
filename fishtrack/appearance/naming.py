"""Match a recording's fish to a gallery's. A fish that is in doubt, or a stranger, gets no name."""

import numpy as np

from fishtrack.appearance import metric
from fishtrack.appearance.gallery_file import SavedFish
from fishtrack.kernels.assignment import UNMATCHED, best_matches
from fishtrack.kernels.records import Floats, Integers

_RESIDUAL = 0.5  # weight of the directions in which the saved fish do not differ, but a stranger would
# Shares of squared distances. A fish is named if it is within `_PLAINLY` of its rivals' and its neighbours'.
# Where the group is the saved one, it need only be within `_CLEARLY`, and no outlier among the group.
_PLAINLY, _CLEARLY, _OUTLIER = 0.25, 0.87, 3.0
_SAME_GROUP, _WHOLE_GROUP = 0.55, 8  # the median share for a group of so many fish; less for a smaller one
_MUTUAL = 0.7  # the least share of such a group's pairs in which each is the other's nearest
_LONE_LIMIT = 30.0  # squared distance, in a snippet's standard deviations, for a gallery of one fish
_SHARED = 3  # fish that must be in both, for what they have in common to be put down to the camera and light

_DISTINCT = 0.25  # Bhattacharyya distance under which two fish's histograms are taken for look-alikes'
_HISTOGRAM_LIMIT = 0.35  # the least distance limit of a saved histogram, since another day's light differs


def match_bodies(templates: Floats, saved: Floats, whiten: Floats) -> Integers:
    """For each template, the saved one that is plainly of the same fish, or UNMATCHED."""
    project = metric.projection(whiten, saved, _RESIDUAL)
    now, then = templates @ project, saved @ project
    offsets = [np.zeros_like(now[0])]
    if min(len(now), len(then)) >= _SHARED:
        offsets.append(now.mean(axis=0) - then.mean(axis=0))
    squares = min(
        (_align(now, then, offset) for offset in offsets), key=lambda table: np.log(table.min(axis=1)).sum()
    )
    if len(then) == 1:
        return _plain_matches(squares, np.array([_LONE_LIMIT]), _PLAINLY)
    apart = (np.exp(metric.log_distances(then, then)) + np.diag(np.full(len(then), np.inf))).min(axis=1)
    matches = _plain_matches(squares, _PLAINLY * apart, 2 * _PLAINLY)
    rows, columns = _pair_up(np.log(squares))
    own = squares[rows, columns]
    if _is_same_group(squares, rows, columns, apart):
        # Each pair must beat every exchange with another pair, and every fish or name that is left over.
        paired = squares[np.ix_(rows, columns)]
        exchanges = (own[:, None] + own) / (paired + paired.T) - np.eye(len(rows))
        left_over = np.hstack(
            [np.delete(squares[rows], columns, 1), np.delete(squares[:, columns], rows, 0).T]
        )
        is_clear = (exchanges.max(axis=1) < _CLEARLY) & (
            own < _CLEARLY * left_over.min(axis=1, initial=np.inf)
        )
        is_clear &= own < _OUTLIER * np.median(own)
        matches[:] = np.where(np.isin(matches, columns[is_clear]), UNMATCHED, matches)
        matches[rows[is_clear]] = columns[is_clear]
    return matches


def _is_same_group(squares: Floats, rows: Integers, columns: Integers, apart: Floats) -> bool:
    """Whether the pairs fit better than strangers would. A few strangers can fit well by chance."""
    is_mutual = (squares.argmin(axis=1)[rows] == columns) & (squares.argmin(axis=0)[columns] == rows)
    limit = _SAME_GROUP * min(len(rows) / _WHOLE_GROUP, 1) ** 2
    is_near = np.median(squares[rows, columns] / apart[columns]) < limit
    return bool(len(rows) >= _SHARED and is_near and is_mutual.mean() >= _MUTUAL)


def _pair_up(distances: Floats) -> tuple[Integers, Integers]:
    matches = best_matches((distances.max() + 1 - distances).astype(float))
    return np.flatnonzero(matches != UNMATCHED), matches[matches != UNMATCHED]


def _align(now: Floats, then: Floats, offset: Floats) -> Floats:
    """Squared distances, once the change that the matched fish share is taken out."""
    for _ in range(4):
        distances = metric.log_distances(now - offset, then)
        rows, columns = _pair_up(distances)
        if len(rows) < _SHARED:
            return np.exp(distances)
        nearest = np.argsort(distances[rows, columns])[: max(_SHARED, len(rows) - len(rows) // 6)]
        rows, changes = rows[nearest], now[rows[nearest]] - then[columns[nearest]]
        offset = changes.mean(axis=0)
    # Each fish is judged by the others' change alone, or it would vouch for itself.
    offsets = np.tile(offset, (len(now), 1))
    offsets[rows] = (changes.sum(axis=0) - changes) / (len(rows) - 1)
    return np.exp(metric.log_distances(now - offsets, then))


def match_histograms(histograms: Floats, saved: list[SavedFish]) -> Integers:
    """The same for the fish of a version 1 gallery. Histograms cannot tell look-alikes apart."""

    def distances_to_saved(shares: Floats) -> Floats:
        overlaps = (np.sqrt(shares) @ np.sqrt(fish.histograms).T for fish in saved)
        return np.column_stack([np.sqrt(np.maximum(1 - overlap, 0)).mean(axis=1) for overlap in overlaps])

    apart = distances_to_saved(np.array([fish.histograms.mean(axis=0) for fish in saved]))
    np.fill_diagonal(apart, np.inf)
    limits = np.array([max(1.3 * fish.limit, _HISTOGRAM_LIMIT) for fish in saved])
    return _plain_matches(distances_to_saved(histograms), limits * (apart.min(axis=1) > _DISTINCT), 0.7)


def _plain_matches(distances: Floats, limits: Floats, share: float) -> Integers:
    """Each row's nearest column, if within its limit and below this share of the other distances."""
    nearest = distances.argmin(axis=1)
    least = distances[np.arange(len(distances)), nearest]
    next_least = np.sort(np.column_stack([distances, np.full(len(distances), np.inf)]), axis=1)[:, 1]
    return np.where((least < limits[nearest]) & (least < share * next_least), nearest, UNMATCHED)
