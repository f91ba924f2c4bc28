"""Every fitted number of the fish method and of refinement. `python -m benches.fit` refits them.

Times are in seconds, and lengths in body sizes. Worths and costs are log odds. A strength is a score over
the detector's usual one, and evidence is in seconds of strength.
"""

from typing import NamedTuple


class Parameters(NamedTuple):
    # The Kalman filter
    speed_memory: float = 2.0  # seconds in which a velocity fades
    turn_memory: float = 0.2  # the same for the rate at which a box changes shape
    memory_of_means: float = 0.65  # seconds over which a fish's size, strength and course are averaged
    agitation_memory: float = 0.1  # and its own process noise
    calmest: float = 0.25  # the least process noise of a resting fish, over the scene's
    centre_wander: float = 0.0068  # seconds squared: how far the centre drifts beside its velocity
    shape_wander: float = 0.2  # the same for the shape
    first_step: float = 0.29  # body sizes a frame that a new fish may be making
    least_noise: float = 0.029  # the least measurement noise, as a standard deviation in body sizes
    edge_noise: float = 0.35  # share of a change of size that one edge made, which moves the centre
    merged_noise: float = 9.4  # extra variance of a box that covers a second fish, over the usual
    tails: float = 4.5  # Student-t degrees of freedom

    # Association
    match_worth: float = 5.6  # of a detection that fits a track, against clutter
    strength_worth: float = 2.6  # for each unit of the log of its strength
    strength_cost: float = 5.8  # for each unit by which that differs from the track's
    shape_weight: float = 0.54  # on the shape's likelihood, since width and height are not independent
    size_cost: float = 4.0  # for each unit of the log of its size over the track's usual one. Also in returns
    gap_cost: float = 2.2  # for each unit of the log of the frames missed
    coasting: float = 1.0  # seconds for which a missed fish is predicted, and is filled in by refinement
    thumbnail_weight: float = 0.5  # on the thumbnails' likelihood, since successive ones are not independent

    # Returns
    link_worth: float = 3.6  # of joining two tracklets
    return_worth: float = 12.0  # more if both are surely fish, which do not vanish
    turnover_cost: float = 4.0  # less for each unit of the log of the rate at which new fish arrive
    absence_cost: float = 0.63  # for each second between them
    hiding: float = 0.35  # share of these costs of absence that a sure fish pays where none can leave
    overlap_cost: float = 22.0  # for each second in which both were in view
    edge_cost: float = 3.0  # extra `gap_cost` for each end that heads out of the view
    velocity_weight: float = 0.47  # on the likelihood of their velocities
    course_cost: float = 1.4  # for each unit of the log of the squared change of their mean velocities

    # False positives
    clutter: float = 0.75  # the strength above which a box that never moves is evidence of a fish
    moving_clutter: float = 0.34  # the same for a track that has moved
    duplicate_cost: float = 2.3  # strength lost by a box that coincides with another fish's
    nesting: float = 0.2  # a box within another duplicates it by the ratio of their areas to this power
    miss_cost: float = 1.0  # strength lost by a frame with no box
    confirming: float = 0.03  # the evidence at which a track is reported
    certain: float = 0.35  # the evidence at which it is surely a fish

    # Boxes
    filter_share: float = 0.21  # how far a live box lies from its detection towards the filter's
    vaguest_shown: float = 0.11  # body sizes; the standard deviation up to which a predicted box is reported
    shape_smoothing: float = 3.8  # factor on the shape's measurement noise when smoothing


FITTED = Parameters()
