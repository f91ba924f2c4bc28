"""Match a recording's fish to a gallery's. A fish that is in doubt, or a stranger, gets no name."""

import numpy as np

from fishtrack.appearance import metric
from fishtrack.appearance.gallery_file import SavedFish
from fishtrack.kernels.assignment import UNMATCHED, best_matches
from fishtrack.kernels.records import Floats, Integers, Records

# Logs of squared distances, in a snippet's standard deviations. How far a fish is from its own saved template
# depends on the day, so that level is unknown, but it is about the same for all.
_LEVELS = np.arange(-2.4, 12.0, 0.2)[:, None]
_USUAL_LEVEL, _LEVEL_SPREAD = np.log(10), 1.0
_OWN_SPREAD = 0.3  # of the fishes' own distances round that level
_ODDNESS = 0.35  # a fish that is further from the rest is further from its own template, by this share
_OTHER_SPREAD = 0.5  # of the distance between two fish, round what their distances from the rest suggest
_USUAL_APART, _APART_SPREAD = np.log(90), 0.6  # two look-alikes, for when too few are known to measure it
_WHOLE_GROUP = 0.5  # the chance, before looking, that no stranger has taken the place of a saved fish
_STRANGER_RISK = 0.005  # the highest chance of being a stranger at which a fish is named
_USUAL = 1.0  # standard deviations over the usual own distance, from which a fish may be a near twin
_TWINS = 2.0  # by which twins can be nearer than two fish are expected to be
_CLEARLY = 2.0  # log odds by which its name must beat any exchange of names
_SHARED = 3  # fish that must be in both, for what they have in common to be put down to the camera and light

_DISTINCT = 0.25  # Bhattacharyya distance under which two fish's histograms are taken for look-alikes'
_HISTOGRAM_LIMIT = 0.35  # the least distance limit of a saved histogram, since another day's light differs


def match_bodies(templates: Floats, saved: Floats, whiten: Floats) -> Integers:
    """For each template, the saved one that is plainly of the same fish, or UNMATCHED."""
    now, then = templates @ whiten, saved @ whiten
    offsets = [np.zeros_like(now[0])]
    if min(len(now), len(then)) >= _SHARED:
        offsets.append(now.mean(axis=0) - then.mean(axis=0))
    distances = min((_align(now, then, each) for each in offsets), key=lambda table: table.min(axis=1).sum())
    apart, other_spread = _expected_apart(now, then)
    oddness = _ODDNESS * (apart - apart.mean())
    rows, columns = _pair_up(distances)
    order = np.argsort((distances - (apart + oddness) / 2)[rows, columns])  # the best pairs first
    rows, columns = rows[order], columns[order]

    # Each account of the recording has a level, and takes so many of the pairs for the same fish.
    priors = _log_priors(len(now), len(then))
    paired = distances[rows, columns], apart[rows, columns], oddness[rows, columns]
    odds, deviations = _same_fish_odds(*paired, _LEVELS, apart.mean(), other_spread)
    accounts = np.pad(odds.cumsum(axis=1), ((0, 0), (1, 0))) + priors
    accounts -= ((_LEVELS - _USUAL_LEVEL) / _LEVEL_SPREAD) ** 2 / 2
    level, taken = np.unravel_index(accounts.argmax(), accounts.shape)
    chances = np.exp(accounts - accounts.max()).sum(axis=0)
    is_known = chances.cumsum()[:-1] < _STRANGER_RISK * chances.sum()
    is_known &= odds[level] + np.diff(priors)[max(taken - 1, 0)] > -np.log(_STRANGER_RISK)
    if taken < len(rows):  # there are strangers, and some fish have near twins
        is_known &= (deviations[level] < _USUAL) | ((apart - distances)[rows, columns] > _TWINS)

    every_pair, _ = _same_fish_odds(distances, apart, oddness, _LEVELS[level], apart.mean(), other_spread)
    is_named = is_known & _beat_exchanges(every_pair, rows, columns)
    matches = np.full(len(now), UNMATCHED)
    matches[rows[is_named]] = columns[is_named]
    return matches


def _expected_apart(now: Floats, then: Floats) -> tuple[Floats, float]:
    """The log distance of each fish from each saved one if they are two, and its spread.

    An odd fish is far from all.
    """
    tables = [metric.log_distances(each, each) * (1 - np.eye(len(each))) for each in (now, then)]
    pairs = sum(table.size - len(table) for table in tables) / 2
    usual = (sum(table.sum() for table in tables) / 2 + _USUAL_APART) / (pairs + 1)
    rows, columns = ((table.sum(axis=1) + 2 * usual) / (len(table) + 1) for table in tables)
    return rows[:, None] + columns - usual, np.sqrt(_OTHER_SPREAD**2 + _APART_SPREAD**2 / (pairs + 1))


def _same_fish_odds(
    distances: Floats, apart: Floats, oddness: Floats, level: Floats, usual_apart: float, other_spread: float
) -> tuple[Floats, Floats]:
    """Each pair's log odds of being one fish, and its standard deviations over one fish's usual distance."""
    spread = np.maximum(_OWN_SPREAD, (apart - level) / 10)  # fish that are very unlike also vary more
    deviations = (distances - level - oddness) / spread
    as_one = deviations**2 / 2 + np.log(spread)
    as_two = (np.minimum(distances - apart, 0) / other_spread) ** 2 / 2 + np.log(other_spread)
    return np.where(level < usual_apart - 2 * _OWN_SPREAD, as_two - as_one, -1e3), deviations


def _log_priors(present: int, saved: int) -> Floats:
    """Of any one way to make 0, 1, 2... pairs, but for a constant."""
    factorials = np.append(0, np.log(np.arange(1, max(present, saved) + 1)).cumsum())
    pairs = np.arange(min(present, saved) + 1)
    chances = (1 - _WHOLE_GROUP) / len(pairs) + _WHOLE_GROUP * (pairs == pairs[-1])
    return np.log(chances) + factorials[pairs] + factorials[present - pairs] + factorials[saved - pairs]


def _beat_exchanges(odds: Floats, rows: Integers, columns: Integers) -> Records:
    """Whether each pair beats every exchange with another pair, and every fish or name that is left over."""
    own, paired = odds[rows, columns], odds[np.ix_(rows, columns)]
    exchanges = paired + paired.T - own
    np.fill_diagonal(exchanges, -np.inf)
    left_over = np.delete(odds[rows], columns, 1), np.delete(odds[:, columns], rows, 0).T
    return own > np.hstack([exchanges, *left_over]).max(axis=1) + _CLEARLY


def _pair_up(distances: Floats) -> tuple[Integers, Integers]:
    matches = best_matches((distances.max() + 1 - distances).astype(float))
    return np.flatnonzero(matches != UNMATCHED), matches[matches != UNMATCHED]


def _align(now: Floats, then: Floats, offset: Floats) -> Floats:
    """Log distances, once the change that the matched fish share is taken out."""
    for _ in range(4):
        distances = metric.log_distances(now - offset, then)
        rows, columns = _pair_up(distances)
        if len(rows) < _SHARED:
            return distances
        nearest = np.argsort(distances[rows, columns])[: max(_SHARED, len(rows) - len(rows) // 6)]
        rows, changes = rows[nearest], now[rows[nearest]] - then[columns[nearest]]
        offset = changes.mean(axis=0)
    # Each fish is judged by the others' change alone, or it would vouch for itself.
    offsets = np.tile(offset, (len(now), 1))
    offsets[rows] = (changes.sum(axis=0) - changes) / (len(rows) - 1)
    return metric.log_distances(now - offsets, then)


def match_histograms(histograms: Floats, saved: list[SavedFish]) -> Integers:
    """The same for the fish of a version 1 gallery. Histograms cannot tell look-alikes apart."""

    def distances_to_saved(shares: Floats) -> Floats:
        overlaps = (np.sqrt(shares) @ np.sqrt(fish.histograms).T for fish in saved)
        return np.column_stack([np.sqrt(np.maximum(1 - overlap, 0)).mean(axis=1) for overlap in overlaps])

    apart = distances_to_saved(np.array([fish.histograms.mean(axis=0) for fish in saved]))
    np.fill_diagonal(apart, np.inf)
    limits = np.array([max(1.3 * fish.limit, _HISTOGRAM_LIMIT) for fish in saved])
    limits *= apart.min(axis=1) > _DISTINCT
    distances = distances_to_saved(histograms)
    nearest = distances.argmin(axis=1)
    least = distances[np.arange(len(distances)), nearest]
    next_least = np.sort(np.column_stack([distances, np.full(len(distances), np.inf)]), axis=1)[:, 1]
    return np.where((least < limits[nearest]) & (least < 0.7 * next_least), nearest, UNMATCHED)
