"""From the side: which way up a fish is, learnt from the tank's own fish against their upside-down copies.

It is kernel ridge regression on a gallery of descriptors. A sample counts only if other fish, or its own fish
at another time, show it to be upright: one that has turned over must not vouch for itself.
"""

import math

import numpy as np

from fishtrack.health.posture.samples import DESCRIPTOR, flipped, mirrored
from fishtrack.kernels.records import Floats, Integers, Records, Singles, record

_GALLERY = 768  # samples; a fit takes the cube of this
_FEWEST = 48  # samples, for a first fit
_MEMORY = 256  # galleries' worth of samples, in which the gallery is renewed
_REFIT = 0.25  # share of the gallery that is new
_SHARPNESS, _RIDGE = 2.0, 0.1
_RECENT = 60.0  # seconds in a period. A fish's samples of the same period and those next to it are left out
_RELIABLE = 0.5  # median score of the left-out samples, from which the fish have a back and a belly to tell
_LEAST_UPRIGHT = (-0.3, 0.0, 0.2)  # in each round, the mean score of a spell that is kept
_SPELL = 2.0  # seconds each way, over which a fish's scores say whether to learn from it
_LENGTH = math.prod(DESCRIPTOR)

_ENTRY = record(id=np.int64, time=float, descriptor=(np.float32, DESCRIPTOR))


class Uprightness:
    """Scores a body from about 1, like the tank's fish, to -1, like one of them upside down.

    A thing that is like neither scores about 0.

    Attributes:
        is_reliable: whether the scores were right for fish that were left out of the fit.
    """

    def __init__(self) -> None:
        self.is_reliable = False
        self._gallery: Records = np.zeros(0, _ENTRY)
        self._offered = self._fresh = 0
        self._random = np.random.default_rng(0)
        self._views, self._weights = np.zeros((0, _LENGTH), np.float32), np.zeros(0, np.float32)

    def learn(self, ids: Integers, times: Floats, descriptors: Singles) -> None:
        """Keep a random few of these samples."""
        new = np.zeros(len(ids), _ENTRY)
        new["id"], new["time"], new["descriptor"] = ids, times, descriptors
        room = min(_GALLERY - len(self._gallery), len(new))
        offered = np.minimum(self._offered + 1 + np.arange(len(new)), _MEMORY * _GALLERY)
        slots = self._random.integers(np.maximum(offered[room:], _GALLERY))
        is_taken = slots < _GALLERY
        if room:
            self._gallery = np.concatenate((self._gallery, new[:room]))
        self._gallery[slots[is_taken]] = new[room:][is_taken]
        self._offered, self._fresh = self._offered + len(new), self._fresh + room + int(is_taken.sum())

    def fit_if_due(self) -> None:
        """Fish that have turned over are in the gallery too, so each round leaves out those that seem so."""
        gallery = self._gallery
        if self._fresh < max(_FEWEST, _REFIT * len(gallery)):
            return
        self._fresh, ids, times = 0, gallery["id"], gallery["time"]
        gram = _kernel(gallery["descriptor"], _views_of(gallery["descriptor"]))
        is_same_spell = (ids[:, None] == ids) & (np.abs(times[:, None] - times) <= _SPELL)
        kept = np.arange(len(gallery))
        for least in _LEAST_UPRIGHT:
            scores = _held_out_scores(gram, gallery, kept).clip(-1, 1)
            spells = is_same_spell @ scores / is_same_spell.sum(axis=1)
            kept = np.flatnonzero((spells > least) & (scores > least - _LEAST_UPRIGHT[-1]))
        self.is_reliable = bool(np.median(scores) >= _RELIABLE)
        self._views = _views_of(gallery["descriptor"][kept])
        self._weights = _inverse(gram, kept).sum(axis=1).astype(np.float32)

    def score(self, descriptors: Singles) -> Floats:
        return (_kernel(descriptors, self._views) @ self._weights).clip(-1, 1).astype(float)


def _inverse(gram: Singles, kept: Integers) -> Floats:
    return np.asarray(np.linalg.inv(gram[np.ix_(kept, kept)] + _RIDGE * np.eye(len(kept))), float)


def _held_out_scores(gram: Singles, gallery: Records, kept: Integers) -> Floats:
    """Each entry's score by a fit to the `kept` ones, less those of its own fish at about that time."""
    inverse, ids, periods = _inverse(gram, kept), gallery["id"], gallery["time"] // _RECENT
    weights, scores, kernel = inverse.sum(axis=1), np.zeros(len(gallery)), gram[:, kept]
    for fish, period in set(zip(ids.tolist(), periods.tolist(), strict=True)):
        own = np.flatnonzero((ids[kept] == fish) & (np.abs(periods[kept] - period) <= 1))
        change = np.linalg.solve(inverse[np.ix_(own, own)], weights[own])
        rows = (ids == fish) & (periods == period)
        scores[rows] = kernel[rows] @ (weights - change @ inverse[own])
    return scores


def _views_of(descriptors: Singles) -> Singles:
    """As rows: all of them, then heading the other way, then both of those upside down."""
    upright = np.concatenate((descriptors, mirrored(descriptors)))
    return np.concatenate((upright, flipped(upright))).reshape(-1, _LENGTH)


def _kernel(descriptors: Singles, views: Singles) -> Singles:
    """Each one's likeness to each known fish heading either way, less that to the same upside down."""
    likeness = descriptors.reshape(-1, _LENGTH) @ views.T
    likeness -= 1
    likeness *= _SHARPNESS
    np.exp(likeness, out=likeness)
    same, other_way, inverted, both = np.split(likeness, 4, axis=1)
    return same + other_way - inverted - both
