"""Learn what each fish looks like, with no labels, and say which fish each snippet is.

The fish that are in view at one moment are distinct, so they seed the identities. Along each track, a hidden
Markov model weighs the snippets' appearance against the odds, from motion, that the track changed fish
between them. The snippets that it is sure of teach the next round. A snippet is always judged by templates
made from other stretches, so the model's own reliability is measured on what it was not fitted to.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fishtrack.appearance import metric
from fishtrack.appearance.templates import mean_by
from fishtrack.kernels.jit import entry, kernel
from fishtrack.kernels.records import Floats, Integers, Records

UNKNOWN = -1
SURE = 0.95  # the probability from which a snippet teaches, and fixes its track's id

EVEN_CHANCE = 0.45  # of a swap. From a half, the two sides have nothing to do with each other

# The chance that a track changes fish between two snippets: if it was alone throughout; if it met another
# fish or was missed; and more for each second in which it was not seen alone.
_SWAP_ALONE, _SWAP_MET, _SWAP_RATE = 1e-3, 0.02, 0.06
_UNBROKEN = 0.25  # seconds between two snippets within which the fish is taken to have been alone
_ABRUPT = 50.0  # times the usual squared change between two snippets, from which the fish may be another
_STRETCH = (
    3.0  # seconds; a snippet is judged by templates made without its own stretch of at most this length
)
_TAKEN = 1.5  # log odds against a snippet for each other that claims the same fish at that time
_LAG = 3.0  # seconds; reliability is measured this far along a track, where pose and place have changed
_SEED_RISK = 0.1  # the chance of a swap up to which a track's snippets count towards its seed
_LASTING = 0.8  # the share of the seeds' tracks that must be like some template
_DISTINCT, _FEWEST_PAIRS = 1.5, 16  # the margin that a fish which stands out has in most of so many pairs
_ENOUGH_PAIRS = 600  # to measure a median and its spread
_BLOCK = 8192  # snippets that are compared with the templates at a time, which bounds the memory
_MOST_FISH = 500
_FAIR = 1.0  # the weight of a reliability from which every fish is told from every other
_NEARLY_ALL = 0.97  # the share of sure snippets from which no other seeds are tried
_ODD = 1.0  # log distance by which a snippet may be odder in a closed tank, before it is taken for a stranger


class Snippets(NamedTuple):
    """In order of track, then of time. `swap` is the chance that the fish changed just before."""

    track: Integers
    first_frame: Integers
    last_frame: Integers
    check: Integers  # snippets that were taken together have the same
    time: Floats
    swap: Floats
    descriptor: Floats

    @property
    def tracks(self) -> list[slice]:
        edges = np.flatnonzero(np.diff(self.track, prepend=-1, append=-1))
        return [slice(*span) for span in pairwise(edges.tolist())]

    @property
    def risk(self) -> Floats:
        """A running sum. Two snippets are of one fish with the probability exp(-difference)."""
        return -np.log1p(-self.swap.clip(max=1 - 1e-9)).cumsum()


class Identities(NamedTuple):
    """Each snippet's likeliest `fish`, which is a track's id or UNKNOWN, and the probability of that."""

    fish: Integers
    probability: Floats
    is_sure: Records
    reliability: metric.Reliability


def swap_chances(
    track: Integers,
    first_frame: Integers,
    last_frame: Integers,
    first_time: Floats,
    last_time: Floats,
    descriptors: Floats,
) -> Floats:
    """For snippets in order of track and time, the chance that the fish is not that of the snippet before."""
    unseen = first_time - np.roll(last_time, 1)
    is_unbroken = (unseen < _UNBROKEN) | ((first_frame - np.roll(last_frame, 1) == 1) & (unseen < 1))
    chances = np.where(is_unbroken, _SWAP_ALONE, np.minimum(_SWAP_MET + _SWAP_RATE * unseen, 0.9))
    before, after = descriptors[:-1], descriptors[1:]  # with no copy, since a long recording has many
    squares = np.einsum("ij,ij->i", descriptors, descriptors, dtype=float)
    steps = np.append(0.0, squares[:-1] + squares[1:] - 2 * np.einsum("ij,ij->i", before, after, dtype=float))
    is_first = np.diff(track, prepend=0) != 0
    if not is_first.all():
        usual = np.quantile(steps[~is_first], 0.4)
        between_fish = (
            np.square(descriptors[:: len(steps) // 500 + 1] - descriptors.mean(axis=0)).sum(axis=1).mean()
        )
        chances = np.maximum(chances, EVEN_CHANCE * (steps > max(_ABRUPT * usual, between_fish / 10)))
    return np.where(is_first, 1.0, chances)


def identify(
    snippets: Snippets, quick: Floats, closedness: float = 0.0, rounds: int = 5, tries: int = 4
) -> Identities | None:
    """None where appearance cannot tell the fish apart. `quick` is the covariance within snippets.

    Poor seeds teach wrong templates, so others are tried until nearly every snippet is sure. Only if none
    will do are the few fish that stand out told from the rest.
    """
    layout, best, merit = _Layout.of(snippets, closedness), None, 0.0
    seedings: list[tuple[Integers, Integers]] = []
    for labels, seeds in _seedings(snippets, tries) if len(layout.pairs) else ():
        if (len(seedings[-1][1]) if seedings else 2) <= len(seeds) <= _MOST_FISH:
            seedings.append((labels, seeds))
            found = _learn(snippets, layout, labels, seeds, quick, rounds, pools=False)
            if found and (sure := found.is_sure.mean() * min(found.reliability.weight / _FAIR, 1)) > merit:
                best, merit = found, sure
        if merit > _NEARLY_ALL:
            break
    if seedings and (best is None or best.reliability.weight <= _FAIR):
        return _learn(snippets, layout, *seedings[0], quick, rounds, pools=True) or best
    return best


class _Layout(NamedTuple):
    """How the snippets hang together, whatever their fish."""

    pairs: Integers
    stretches: Integers
    blocks: list[slice]  # of whole tracks
    allowance: float  # on the distance from which a snippet is a stranger's

    @staticmethod
    def of(snippets: Snippets, closedness: float) -> "_Layout":
        firsts = np.flatnonzero(snippets.swap == 1)
        firsts = firsts[np.unique(firsts // _BLOCK, return_index=True)[1]].tolist()
        blocks = [slice(*span) for span in pairwise([*firsts, len(snippets.swap)])]
        return _Layout(_pairs_along_tracks(snippets), _stretches(snippets), blocks, _ODD * closedness)


def _learn(
    snippets: Snippets,
    layout: _Layout,
    labels: Integers,
    seeds: Integers,
    quick: Floats,
    rounds: int,
    *,
    pools: bool,
) -> Identities | None:
    """If it `pools`, the fish that cannot be told apart count as one, and motion decides among them."""
    frames, seed_labels, (pairs, stretches, blocks, allowance) = snippets.last_frame.max() + 1, labels, layout
    best, probability = labels.copy(), (labels != UNKNOWN).astype(float)
    claims = np.zeros((snippets.check.max() + 1, len(seeds) + 1), np.float32)  # on each fish, at each time
    np.add.at(claims, (snippets.check, best), probability)
    for round_ in range(rounds):
        judge = _Judge(snippets, labels, stretches, quick)
        reliability = judge.measure(pairs, pools)
        if round_ > 0 and reliability.margin < reliability.spread / 4:
            return None
        # The first templates are poor, so they get some trust on credit, which lets them improve.
        weight = max(reliability.weight, float(round_ < rounds - 1))
        for rows in blocks:
            distances = judge.distances(np.arange(rows.start, rows.stop))
            distances = np.column_stack(
                [distances, np.full(len(distances), reliability.stranger + allowance, np.float32)]
            )
            odds = -np.minimum(
                np.float32(weight) * (distances - distances.min(axis=1, keepdims=True)), metric.MOST_ODDS
            )
            _smooth_tracks(
                np.exp(odds), snippets.swap[rows], snippets.check[rows], claims, best[rows], probability[rows]
            )
        best[best == len(seeds)] = UNKNOWN
        is_claimed = (probability > SURE) & (best != UNKNOWN)
        is_sure = _keep_one_claim(snippets, best, probability, is_claimed, len(seeds), frames)
        labels = np.where(is_sure, best, UNKNOWN)
        while len(
            lost := np.setdiff1d(np.arange(len(seeds)), labels)
        ):  # a fish with no snippet gets its seed back
            labels = np.where(np.isin(seed_labels, lost), seed_labels, labels)
    # From the side, a fish may be like itself for a few seconds, and then like no template at all.
    lasting = np.mean(best[np.isin(snippets.track, seeds)] != UNKNOWN)
    if reliability.weight == 0 or lasting < _LASTING:
        return None
    return Identities(np.append(seeds, UNKNOWN)[best], probability, is_sure, reliability)


def _stretches(snippets: Snippets) -> Integers:
    """Number the runs of snippets that are surely of one fish, and at most _STRETCH long."""
    return ((snippets.swap > _SEED_RISK) | (np.diff(snippets.time // _STRETCH, prepend=-1) != 0)).cumsum()


def _seedings(snippets: Snippets, most: int) -> Iterator[tuple[Integers, Integers]]:
    """Labels for the snippets round each moment that shows most fish for longest, with the tracks' ids."""
    risk, tracks = snippets.risk, snippets.tracks
    reach = risk.searchsorted(risk + _SEED_RISK) - risk.searchsorted(risk - _SEED_RISK)
    worth = np.zeros(snippets.last_frame.max() + 2)
    for track in tracks:  # each snippet stands for its track until the next one, unless a break lies between
        starts, stops = snippets.first_frame[track], snippets.last_frame[track] + 1
        stops[:-1] = np.where(snippets.swap[track][1:] < 0.5, starts[1:], stops[:-1])
        np.add.at(worth, starts, np.log1p(reach[track]))
        np.add.at(worth, stops, -np.log1p(reach[track]))
    worth = worth.cumsum()
    for _ in range(most):
        moment, labels = worth.argmax(), np.full(len(risk), UNKNOWN)
        now = snippets.time[np.abs(snippets.first_frame - moment).argmin()]
        seeds: list[int] = []
        for track in tracks:
            is_in_view = snippets.first_frame[track.start] <= moment <= snippets.last_frame[track.stop - 1]
            if is_in_view and track.stop - track.start > 1:
                nearest = risk[track][np.abs(snippets.time[track] - now).argmin()]
                labels[track][np.abs(risk[track] - nearest) < _SEED_RISK] = len(seeds)
                seeds.append(snippets.track[track.start])
        yield labels, np.array(seeds, np.int64)
        is_near = np.abs(snippets.time - now) < _STRETCH
        worth[snippets.first_frame[is_near].min() : snippets.last_frame[is_near].max() + 1] = 0
        if worth.max() < 0.5:
            return


def _pairs_along_tracks(snippets: Snippets) -> Integers:
    """(N, 2) snippets that motion takes for one fish, as far apart as _LAG allows."""
    risk, later = snippets.risk, np.empty(len(snippets.time), np.int64)
    for track in snippets.tracks:
        later[track] = track.start + snippets.time[track].searchsorted(snippets.time[track] + _LAG) - 1
    later, earlier = np.minimum(later, risk.searchsorted(risk + 3 * _SEED_RISK) - 1), np.arange(len(risk))
    is_apart = later > earlier + 1 if (later > earlier + 1).any() else later > earlier
    return metric.thinned(np.column_stack([earlier, later])[is_apart])


class _Judge:
    """Templates and a metric, fitted to the snippets that have labels."""

    def __init__(self, snippets: Snippets, labels: Integers, stretches: Integers, quick: Floats) -> None:
        self._descriptors, self._labels = descriptors, _ = snippets.descriptor, labels
        templates, self._sizes = mean_by(descriptors, labels, labels.max() + 1)
        self._project = metric.projection(
            metric.whitening_round(templates, descriptors, labels, quick), templates
        )
        self._templates = templates @ self._project
        self._alike = labels[:0]  # the fish that only motion can tell apart
        # Where a stretch is all that its fish has, only the snippet itself can be left out.
        groups = (np.diff(stretches, prepend=-1) | np.diff(labels, prepend=-2)).astype(bool)
        is_all = np.bincount(groups.cumsum())[groups.cumsum()] == self._sizes[labels]
        self._groups = (groups | is_all).cumsum() - 1
        self._left_out, self._left_out_sizes = mean_by(descriptors, self._groups, self._groups[-1] + 1)

    def distances(self, rows: Integers) -> Floats:
        points = self._descriptors[rows] @ self._project
        distances = metric.log_distances(points, self._templates)
        taught = np.flatnonzero(self._labels[rows] != UNKNOWN)
        own, groups = self._labels[rows[taught]], self._groups[rows[taught]]
        sizes, left_out = self._sizes[own, None], self._left_out_sizes[groups, None]
        templates = self._templates[own]
        distinct, places = np.unique(groups, return_inverse=True)
        stretches = (self._left_out[distinct] @ self._project)[places]
        templates += (templates - stretches) * (left_out / np.maximum(sizes - left_out, 1))
        distances[taught, own] = metric.log_of(np.square(points[taught] - templates).sum(axis=1))
        if len(self._alike):
            distances[:, self._alike] = distances[:, self._alike].min(axis=1, keepdims=True)
        return distances

    def measure(self, pairs: Integers, pools: bool) -> metric.Reliability:
        """Whether the later snippet of each pair is nearest to the fish that the earlier one is nearest to.

        If it `pools`, and a few fish stand out from a shoal that cannot be told apart, it is of those few.
        """
        pairs = pairs[:: len(pairs) // max(_ENOUGH_PAIRS, 2 * _FEWEST_PAIRS * len(self._sizes) * pools) + 1]
        own, later = self.distances(pairs[:, 0]).argmin(axis=1), self.distances(pairs[:, 1])
        margins, own_distances = metric.margins(later, own), later[np.arange(len(own)), own]
        whole = metric.Reliability.measure(margins, own_distances)
        if not pools or whole.weight > _FAIR:
            return whole
        each = {fish: margins[own == fish] for fish in np.flatnonzero(np.bincount(own) >= _FEWEST_PAIRS)}
        distinct = [fish for fish, found in each.items() if np.quantile(found, 0.2) > _DISTINCT]
        if not 0 < len(distinct) < later.shape[1] - 1:
            return whole
        self._alike = np.setdiff1d(np.arange(later.shape[1]), distinct)
        is_distinct = np.isin(own, distinct)
        return metric.Reliability.measure(margins[is_distinct], own_distances)


@entry
def _smooth_tracks(
    likelihoods: Floats, swap: Floats, check: Integers, claims: Floats, best: Integers, probability: Floats
) -> None:
    """Decide each track in turn, given what the others claim. The last state, a stranger, is never taken."""
    start = 0
    for stop in range(1, len(swap) + 1):
        if stop < len(swap) and swap[stop] < 1:
            continue
        for k in range(start, stop):
            claims[check[k], best[k]] -= probability[k]
            for state in range(likelihoods.shape[1] - 1):
                likelihoods[k, state] *= np.exp(-_TAKEN * claims[check[k], state])
        _smooth(likelihoods[start:stop], swap[start:stop], best[start:stop], probability[start:stop])
        for k in range(start, stop):
            claims[check[k], best[k]] += probability[k]
        start = stop


@kernel
def _smooth(likelihoods: Floats, swap: Floats, best: Integers, probability: Floats) -> None:
    """The forward-backward algorithm. It sets each snippet's likeliest state, and its probability."""
    length, states = likelihoods.shape
    forward = np.empty((length, states))
    belief = np.empty(states)
    for backwards in (False, True):
        for state in range(states):
            belief[state] = 1 / states
        for step in range(length):
            k = length - 1 - step if backwards else step
            total = joint = most = 0.0
            for state in range(states):
                if backwards:
                    both = forward[k, state] * belief[state]
                    joint += both
                    if both > most:
                        most, best[k] = both, state
                belief[state] *= likelihoods[k, state]
                forward[k, state], total = belief[state], total + belief[state]
            probability[k] = most / joint if backwards else 0.0
            chance = swap[k] if backwards else swap[min(k + 1, length - 1)]
            for state in range(states):
                belief[state] = (1 - chance) * belief[state] / total + chance / states


def _keep_one_claim(
    snippets: Snippets, best: Integers, probability: Floats, is_claimed: Records, fish: int, frames: int
) -> Records:
    """No fish is in two places. Of two runs of snippets that claim it at once, the surer and longer stays."""
    claims = np.flatnonzero(is_claimed)
    is_first = (np.diff(best[claims], prepend=UNKNOWN) != 0) | (
        np.diff(snippets.track[claims], prepend=0) != 0
    )
    is_first |= snippets.swap[claims] >= 0.5
    runs = np.split(claims, np.flatnonzero(is_first)[1:]) if len(claims) else []
    is_taken, is_kept = np.zeros((fish, frames), bool), np.zeros(len(best), bool)
    for run in sorted(runs, key=lambda run: np.log(1.0001 - probability[run]).sum()):
        start = snippets.first_frame[run[0]]
        taken = is_taken[best[run[0]], start : snippets.last_frame[run[-1]] + 1]
        before = np.append(0, taken.cumsum())
        is_kept[run] = (
            before[snippets.last_frame[run] + 1 - start] == before[snippets.first_frame[run] - start]
        )
        taken[:] = True
    return is_kept
