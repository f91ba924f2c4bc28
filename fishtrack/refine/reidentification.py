"""Refine ids by appearance: from a recording's snippets to new ids, templates, and how sure they are."""

from typing import NamedTuple

import numpy as np

from fishtrack.appearance.descriptors import LENGTH
from fishtrack.appearance.identities import (
    EVEN_CHANCE,
    UNKNOWN,
    Identities,
    Snippets,
    identify,
    swap_chances,
)
from fishtrack.appearance.templates import robust_templates
from fishtrack.kernels.records import Floats, Integers, Records, record
from fishtrack.refine.linking import Linked, confidence_of
from fishtrack.refine.relabelling import Anchor, relabel
from fishtrack.refine.tracklets import Detections

# A snippet as a recording keeps it: its first and last detection, the check that ended it, and its
# descriptor.
STORED_SNIPPET = record(first=int, last=int, check=int, descriptor=(np.float16, (LENGTH,)))

_AT_ONCE = 4096  # snippets that are converted at a time, so that a long recording's are not copied twice
_SETTLING = 3.0  # seconds; a crossing is settled if a fish is surely known this soon before it and after it


class Appearances(NamedTuple):
    linked: Linked  # with the new ids, and without the crossings that appearance settled
    accuracy: dict[int, float]  # the estimated share of each fish's detections that have the right id
    ids: Integers  # of the fish that have templates
    templates: Floats
    whiten: Floats


def refine_by_appearance(
    recorded: Detections, linked: Linked, stored: Records, quick: Floats, count: int | None, closedness: float
) -> Appearances:
    ids, links, doubts = linked
    kept = np.flatnonzero((ids[stored["first"]] > 0) & (ids[stored["first"]] == ids[stored["last"]]))
    kept = kept[np.lexsort((stored["first"][kept], ids[stored["first"][kept]]))]
    first, snippets = stored["first"][kept], _as_snippets(recorded, linked, stored, kept)
    closedness = 1.0 if count else float(closedness)
    identities = identify(snippets, quick, closedness) if len(kept) else None
    accuracy: dict[int, float] = {}
    if identities is not None and identities.is_sure.any():
        ids = relabel(recorded, links, ids, _anchors(snippets, identities), count or 0, closedness > 0.5)
        is_right = ids[first] == identities.fish
        doubts = doubts[~_are_settled(recorded, links, ids, doubts, first[identities.is_sure & is_right])]
        is_used = np.bincount(ids, minlength=1) > 0
        is_used[0] = False
        numbers = is_used.cumsum()  # without gaps
        judged, ids = numbers[np.unique(identities.fish[identities.is_sure & is_right])], numbers[ids]
        is_judged = identities.fish != UNKNOWN
        chances = np.where(is_right, identities.probability, 1 - identities.probability) * is_judged
        # One more snippet, which may be wrong, so that a few of them do not claim certainty.
        shares = (np.bincount(ids[first], chances) + 0.9) / (np.bincount(ids[first], is_judged) + 1)
        accuracy = {fish: float(shares[fish]) for fish in judged.tolist()}

    known, groups = np.unique(ids[first], return_inverse=True)
    templates, whiten = robust_templates(snippets.descriptor, groups, len(known), quick)
    return Appearances(Linked(ids, links, doubts), accuracy, known, templates, whiten)


def _as_snippets(recorded: Detections, linked: Linked, stored: Records, kept: Integers) -> Snippets:
    ids, links, doubts = linked
    track = ids[stored["first"][kept]]
    first, last = (links["frame"][stored[end][kept]].astype(np.int64) for end in ("first", "last"))
    descriptors: Records = np.empty((len(kept), LENGTH), np.float32)
    for start in range(0, len(kept), _AT_ONCE):
        descriptors[start : start + _AT_ONCE] = stored["descriptor"][kept[start : start + _AT_ONCE]]
    times = recorded.times
    swap = swap_chances(track, first, last, times[first], times[last], descriptors)
    # Each doubt of the relinking counts for the first snippet of its track that ends after it.
    frames, detections = len(recorded.times), np.append(doubts["one"], doubts["other"])
    places = (track * frames + last).searchsorted(ids[detections] * frames + links["frame"][detections])
    swap = np.append(swap, 1.0)
    np.maximum.at(swap, places, np.tile(np.minimum(1 - confidence_of(doubts["margin"]), EVEN_CHANCE), 2))
    return Snippets(track, first, last, stored["check"][kept], times[first], swap[:-1], descriptors)


def _anchors(snippets: Snippets, identities: Identities) -> list[Anchor]:
    """One for each run of sure snippets of one track and one fish."""
    sure = np.flatnonzero(identities.is_sure)
    track, fish = snippets.track[sure], identities.fish[sure]
    starts = np.flatnonzero(np.diff(track, prepend=0) | np.diff(fish, prepend=0))
    stops = np.append(starts[1:], len(sure)) - 1
    columns = (
        track[starts],
        fish[starts],
        snippets.first_frame[sure[starts]],
        snippets.last_frame[sure[stops]],
    )
    return [Anchor(*row) for row in np.column_stack(columns).tolist()]


def _are_settled(
    recorded: Detections, links: Records, ids: Integers, doubts: Records, sure: Integers
) -> Records:
    """Whether either fish of each doubt has `sure` detections just before it and just after it."""
    span = recorded.times[-1] + 2 * _SETTLING

    def keys(detections: Integers) -> Floats:
        return ids[detections] * span + recorded.times[links["frame"][detections]]

    known, is_settled = (
        np.concatenate([[-np.inf], np.sort(keys(sure)), [np.inf]]),
        np.zeros(len(doubts), bool),
    )
    for key in (keys(doubts["one"]), keys(doubts["other"])):
        after = known.searchsorted(key)
        is_settled |= (known[after] - key < _SETTLING) & (key - known[after - 1] < _SETTLING)
    return is_settled
