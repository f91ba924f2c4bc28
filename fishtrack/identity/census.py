"""Fit a recording's chains to the known number of fish in a closed tank."""

import numpy as np

from fishtrack.identity.chains import EARLIER, LATER, NONE, Footage, list_chains
from fishtrack.kernels.assignment import best_matches
from fishtrack.kernels.merit import may_lie_still, merit
from fishtrack.kernels.records import Floats, Integers, Records

SETTLING_TIME = 1.5  # seconds; a chain much shorter than this has little to show for itself
LONG_VACANCY = 10.0  # seconds
UNUSED_ID_COST = 8.0
EXCUSED = 1.3  # stands for the roaming of a dead fish: more than any reflection's, so that it is not lost


def drop_surplus(footage: Footage, links: Records, count: int, still_classes: int) -> None:
    """Drop detections until at most `count` chains span any frame. The most fish-like chains stay."""
    chains, chain_of = list_chains(footage.boxes, links)
    spans = chains["last_frame"] - chains["first_frame"] + 1
    presence = chains["strength"] / (spans + SETTLING_TIME / footage.frame_time)
    roamed = np.minimum(chains["roamed"], 1.0)
    roamed[[may_lie_still(class_id, still_classes) for class_id in chains["class_id"].tolist()]] = EXCUSED
    merits = np.array(list(map(merit, presence, roamed)))
    taken = np.zeros(len(footage.times), np.int64)
    for c in np.argsort(-merits, kind="stable"):
        frames = slice(chains["first_frame"][c], chains["last_frame"][c] + 1)
        has_room = taken[frames] < count
        # A chain that was mostly one too many is a ghost, and must not stand in for a fish that hides.
        is_stand_in = chains["roamed"][c] >= 1 and has_room.sum() * footage.frame_time > LONG_VACANCY
        if has_room.mean() < 0.5 and not is_stand_in:
            has_room[:] = False
        taken[frames] += has_room
        if not has_room.all():
            first, last = chains["first"][c], chains["last"][c]
            _keep_where(links, first + np.flatnonzero(chain_of[first : last + 1] == c), has_room)


def _keep_where(links: Records, members: Integers, has_room: np.ndarray) -> None:
    frames = links["frame"][members] - links["frame"][members[0]]
    links["dropped"][members] = ~has_room[frames]
    is_cut = (np.diff(np.cumsum(~has_room)[frames]) > 0) | ~has_room[frames[:-1]]
    links["neighbours"][members[:-1][is_cut], LATER] = NONE
    links["neighbours"][members[1:][is_cut], EARLIER] = NONE


def share_ids(footage: Footage, chains: Records, count: int) -> Integers:
    """Give each chain one of the ids 1 to `count`: that of the absent fish which it most likely is."""
    ids = np.zeros(len(chains), np.int64)
    holders = np.full(min(count, len(chains)), NONE)  # each id's latest chain
    c = 0
    while c < len(chains):
        now = chains["first_frame"][c]
        free = np.flatnonzero((holders == NONE) | (chains["last_frame"][holders] < now))
        # The chains that start next have a claim too, unless this one is over by then.
        rivals = chains[c : c + len(free)]
        rivals = rivals[rivals["first_frame"] <= chains["last_frame"][c]]
        costs = np.full((len(rivals), len(free)), UNUSED_ID_COST)
        is_used = holders[free] != NONE
        costs[:, is_used] = _return_costs(footage, chains[holders[free[is_used]]], rivals)
        choices = best_matches(costs.max() + 1 - costs)
        for choice in choices[rivals["first_frame"] == now]:
            holders[free[choice]], ids[c] = c, free[choice] + 1
            c += 1
    return ids


def _return_costs(footage: Footage, ended: Records, starting: Records) -> Floats:
    """(starting, ended) negative log likelihoods, for a fish that wanders while it hides."""
    old, new = footage.boxes[ended["last"]][None, :], footage.boxes[starting["first"]][:, None]
    hidden = footage.times[starting["first_frame"]][:, None] - footage.times[ended["last_frame"]]
    old_size, new_size = (np.hypot(box["x2"] - box["x1"], box["y2"] - box["y1"]) for box in (old, new))
    across, down = (new[a] + new[b] - old[a] - old[b] for a, b in (("x1", "x2"), ("y1", "y2")))
    distance = (across**2 + down**2) / (4 * old_size * new_size)
    spread = 0.1 + np.minimum(hidden, 30.0)
    return np.log(spread) + 3 * np.log1p(distance / (4 * spread)) + 2 * np.abs(np.log(new_size / old_size))
