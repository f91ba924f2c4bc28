"""Fit a recording's tracklets to the known number of fish in a closed tank."""

import numpy as np

from fishtrack.kernels.assignment import best_matches
from fishtrack.kernels.records import Integers, Records
from fishtrack.methods.fish.track_quality import may_lie_still, track_quality
from fishtrack.refine.stitching import Ends, filter_ends, return_gains
from fishtrack.refine.tracklets import EARLIER, LATER, NONE, Detections, list_tracklets

SETTLING_TIME = 1.5  # seconds; a tracklet much shorter than this has little to show for itself
LONG_VACANCY = 10.0  # seconds
EXCUSED = 1.3  # `moved` of a motionless dead fish: above 1, so that it outranks a reflection


def drop_surplus(recorded: Detections, links: Records, count: int, models: Records) -> None:
    """Drop detections until at most `count` tracklets span any frame. The most fish-like tracklets stay."""
    _cut_false_absences(links, count)
    tracklets, tracklet_of = list_tracklets(recorded, links)
    frame_time = models[0].frame_time
    spans = tracklets["last_frame"] - tracklets["first_frame"] + 1
    presence = tracklets["strength"] / (spans + SETTLING_TIME / frame_time)
    is_excused = [
        may_lie_still(class_id, models[0]) for class_id in tracklets["votes"]["classes"][:, 0].tolist()
    ]
    qualities = np.array([*map(track_quality, presence, np.where(is_excused, EXCUSED, tracklets["moved"]))])
    taken = np.zeros(len(recorded.times), np.int64)
    for c in np.argsort(-qualities, kind="stable"):
        frames = slice(tracklets["first_frame"][c], tracklets["last_frame"][c] + 1)
        has_room = taken[frames] < count
        # A tracklet that was mostly one too many is false, and must not stand in for a fish that hides.
        is_stand_in = tracklets["moved"][c] >= 1 and has_room.sum() * frame_time > LONG_VACANCY
        if has_room.mean() < 0.5 and not is_stand_in:
            has_room[:] = False
        taken[frames] += has_room
        if not has_room.all():
            first, last = tracklets["first"][c], tracklets["last"][c]
            _keep_where(links, first + np.flatnonzero(tracklet_of[first : last + 1] == c), has_room)


def _cut_false_absences(links: Records, count: int) -> None:
    """No fish is hiding while all are in view, so a link across such frames would only crowd one out."""
    frames, following = links["frame"], links["neighbours"][:, LATER]
    is_full = np.bincount(frames[links["followed"]], minlength=frames.max(initial=0) + 1) >= count
    full_frames = is_full.cumsum()
    lasts = np.flatnonzero((following != NONE) & (frames[following] > frames + 1))
    firsts = following[lasts]
    missed = frames[firsts] - frames[lasts] - 1
    is_false = 2 * (full_frames[frames[firsts] - 1] - full_frames[frames[lasts]]) > missed
    links["neighbours"][lasts[is_false], LATER] = links["neighbours"][firsts[is_false], EARLIER] = NONE


def _keep_where(links: Records, members: Integers, has_room: np.ndarray) -> None:
    frames = links["frame"][members] - links["frame"][members[0]]
    links["dropped"][members] = ~has_room[frames]
    is_cut = (np.diff(np.cumsum(~has_room)[frames]) > 0) | ~has_room[frames[:-1]]
    links["neighbours"][members[:-1][is_cut], LATER] = NONE
    links["neighbours"][members[1:][is_cut], EARLIER] = NONE


def share_ids(
    recorded: Detections, links: Records, tracklets: Records, count: int, models: Records
) -> Integers:
    """Give each tracklet one of the ids 1 to `count`: that of the absent fish which it most likely is."""
    ids = np.zeros(len(tracklets), np.int64)
    holders = np.full(min(count, len(tracklets)), NONE)  # each id's latest tracklet
    ends, c = filter_ends(recorded, links, tracklets, models), 0
    while c < len(tracklets):
        now = tracklets["first_frame"][c]
        free = np.flatnonzero((holders == NONE) | (tracklets["last_frame"][holders] < now))
        # The tracklets that start next have a claim too, unless this one is over by then.
        rivals = c + np.flatnonzero(tracklets["first_frame"][c : c + len(free)] <= tracklets["last_frame"][c])
        gains, is_used = np.zeros((len(rivals), len(free))), holders[free] != NONE
        absent = Ends(ends.last[holders[free[is_used]]], ends.first[rivals])
        gains[:, is_used] = return_gains(recorded, links, absent, models)
        gains[:, ~is_used] = (
            -1e-6 * np.subtract.outer(range(len(rivals)), range((~is_used).sum())) ** 2
        )  # in order
        choices = best_matches(gains - gains.min() + 1)
        for choice in choices[tracklets["first_frame"][rivals] == now]:
            holders[free[choice]], ids[c] = c, free[choice] + 1
            c += 1
    return ids
