"""Number a recording's chains when the number of fish is not known."""

import numpy as np

from fishtrack.identity.chains import NONE, Footage
from fishtrack.kernels.records import Integers, Records

SETTLED = 1.0  # seconds from the start, until which a chain is no arrival
CLOSED = 0.6  # the share of the arrivals' boxes that returning fish must have, for the scene to be a tank


def number_chains(footage: Footage, chains: Records, chain_of: Integers, live_ids: Integers) -> Integers:
    """Each chain's id. In a tank, one that goes on with the live id of an ended chain is that fish again.

    Links must be plain to see, so they break where a fish hides for seconds. The live tracker guesses
    across such gaps, which is right where few new fish arrive, and wrong in a river.
    """
    own = np.arange(len(chains))
    first_of_fish = _follow_live_ids(chains, chain_of, live_ids)
    is_arrival = footage.times[chains["first_frame"]] > footage.times[0] + SETTLED
    if chains["strength"][first_of_fish != own].sum() < CLOSED * chains["strength"][is_arrival].sum():
        return own + 1
    return np.unique(first_of_fish, return_inverse=True)[1] + 1


def _follow_live_ids(chains: Records, chain_of: Integers, live_ids: Integers) -> Integers:
    """For each chain, the first chain of its fish."""
    tracked = np.flatnonzero((live_ids > 0) & (chain_of != NONE))
    opening, closing = np.zeros((2, len(chains)), np.int64)
    for live, detections in ((opening, tracked[::-1]), (closing, tracked)):  # the last one written stays
        live[chain_of[detections]] = live_ids[detections]
    first_of_fish = np.arange(len(chains))
    latest: dict[int, int] = {}  # the chain that closes with each live id, until it has a sequel
    for c in np.flatnonzero(opening):
        before = latest.get(opening[c])
        if before is not None and chains["last_frame"][before] < chains["first_frame"][c]:
            first_of_fish[c] = first_of_fish[latest.pop(opening[c])]
        latest[closing[c]] = int(c)
    return first_of_fish
