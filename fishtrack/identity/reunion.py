"""Decide who came out of each hiding place or doubtful crossing, by all the looks before it and after it.

The gallery must judge by the first few looks at a fish that returns, which are its worst.
"""

from collections.abc import Iterator

import numpy as np

from fishtrack.identity.chains import Footage
from fishtrack.identity.gallery import ABSENT_KEPT
from fishtrack.identity.portraits import absorb, cross_distances, pairwise_distinct
from fishtrack.identity.saved_looks import SavedLooks
from fishtrack.kernels.likeness import CLEARLY, DISTINCT, PORTRAIT
from fishtrack.kernels.records import Integers, Record, Records
from fishtrack.ledger import Ledger

HIDDEN = 0.25  # seconds without a box, after which another fish may be the one that shows
FEWEST_LOOKS, MOST_LOOKS = 20, 300


def reunite(footage: Footage, links: Records, doubts: Records, saved: SavedLooks, ids: Integers) -> None:
    """Change `ids` in place. From the start of a stretch on, its id may trade places with an absent one."""
    current = np.arange(ids.max(initial=0) + 1)  # what each of the given ids has become by now
    ledger = Ledger(PORTRAIT, ABSENT_KEPT)
    for stretch in _stretches(footage, links, doubts, ids):
        start, end = footage.times[links["frame"][stretch[[0, -1]]]]
        given, clean = ids[stretch[0]], saved.places_of(stretch)
        if len(clean) >= FEWEST_LOOKS:
            owner = _owner(saved.mean(clean[:MOST_LOOKS]), ledger.records, current[given], start)
            if owner is not None and owner.last_seen < start:
                current[current == owner.id], current[given] = current[given], owner.id
        ids[stretch] = current[given]
        place = ledger.places(current[[given]])[0]
        ledger.records[place].last_seen = end
        if len(clean := clean[-MOST_LOOKS:]):
            _add_looks(ledger.records[place], saved.mean(clean)[0], len(clean))


def _stretches(footage: Footage, links: Records, doubts: Records, ids: Integers) -> Iterator[Integers]:
    """Runs of detections that are surely one fish, in the order of their starts."""
    by_id = np.argsort(ids, kind="stable")[np.count_nonzero(ids == 0) :]
    gaps = np.diff(footage.times[links["frame"][by_id]], prepend=0.0)
    is_first = (np.diff(ids[by_id], prepend=0) != 0) | (gaps > max(HIDDEN, 1.5 * footage.frame_time))
    is_first |= np.isin(by_id, [doubts["one"], doubts["other"]])
    edges = np.flatnonzero(np.append(is_first, True))
    return (by_id[edges[k] : edges[k + 1]] for k in np.argsort(by_id[edges[:-1]]))


def _owner(look: Records, portraits: Records, track_id: int, start: float) -> Record | None:
    """The portrait of the one fish that has this look, if no other comes near."""
    known = np.flatnonzero(portraits["complete"])
    # A track with a portrait is one of the fish that were absent. A newcomer may be a look-alike of any.
    if track_id in portraits["id"][known]:
        known = known[portraits["last_seen"][known] < start]
    if len(known) < 2:
        return None
    stranger = np.zeros(1, PORTRAIT)
    stranger["recent"] = look
    distances = cross_distances(stranger, portraits)[0, known]
    best, next_best = np.argsort(distances)[:2]
    is_clear = distances[best] < min(DISTINCT, CLEARLY * distances[next_best])
    if is_clear and pairwise_distinct(portraits[known[[best]]], portraits[known[[next_best]]])[0]:
        return portraits[known[best]]
    return None


def _add_looks(portrait: Record, mean: Record, count: int) -> None:
    portrait.judged = min(portrait.judged + count, MOST_LOOKS)
    absorb(portrait, mean, count / portrait.judged)
    portrait.complete = portrait.judged >= FEWEST_LOOKS
