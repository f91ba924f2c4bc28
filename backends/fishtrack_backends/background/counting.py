"""Decide how many fish each blob holds: those that swam into it, unless its size and shape say otherwise."""

import math

from fishtrack.kernels.jit import entry, loop
from fishtrack.kernels.records import Record, Records
from fishtrack_backends.background.bodies import SLENDER, Species
from fishtrack_backends.background.scoring import CLEAR, FLAWLESS, SURE, calmness

_PATIENCE = 48  # frames for which a blob may seem to hold too few fish before one body is dropped
_LITTLE_PATIENCE = 6  # the same, if it was never seen alone and whole
_MOST_OVERLAP = 0.75  # share of a body that can hide under others and raise no doubt
_LEAST_SPARE = 0.3  # of a typical fish's area, for a blob to be split because of the count
_LARGEST_ARRIVAL = 12  # fish; a blob that appears with room for more is a hand or a net


@entry
def count_fish(
    bodies: Records, groups: Records, blobs: Records, species: Species, count: int, usual: int, is_calm: bool
) -> None:
    """Add bodies to the groups and take them away. `count` is the number of fish, or 0 if unknown.

    A body in doubt is soon given up while there are more than that, or than `usual`: its fish is elsewhere.
    Unless the water `is_calm`, only a missing fish is added, if it is typical, and size splits no blob.
    """
    fish = followed = 0
    for index, group in enumerate(groups):
        _spend_credit(bodies, group, blobs[index], species)
        followed += group.fish
    is_full = 0 < usual <= followed
    for index, group in enumerate(groups):
        blob = blobs[index]
        if (
            not (is_full and (not is_calm or (blob.is_cut_off and blob.area > species.largest_area)))
            and group.fish == 0 < group.capacity
            and blob.area < _LARGEST_ARRIVAL * species.area
            and _may_arrive(blob, species, is_calm)
        ):
            _add(bodies, group, species)
        for body in bodies[group.first : group.first + group.fish]:
            fish += not body.mirrored and (group.fish > 1 or blob.score >= SURE)

    for index, group in enumerate(groups):
        blob = blobs[index]
        if group.fish > 1:
            surplus = fish - count if count else 1 if 0 < usual < fish else -1
            fish -= _doubt(bodies, group, blob, species, surplus)
        may_split = is_calm and not (is_full and blob.is_cut_off)
        while may_split and not 0 < count <= fish and _hides_another(bodies, group, blob, species):
            _add(bodies, group, species)
            fish += 1

    # Doubtful blobs may be the missing fish, and the tracker can judge. They do not count as found.
    for index, group in enumerate(groups):
        if (
            fish < count
            and group.fish == 0 < group.capacity
            and blobs[index].area < _LARGEST_ARRIVAL * species.area
        ):
            _add(bodies, group, species)
            fish += blobs[index].score >= SURE

    for _ in range(count - fish):
        roomiest = _roomiest(bodies, groups, blobs, species)
        if roomiest < 0:  # the rest are hidden, or missing
            break
        _add(bodies, groups[roomiest], species)

    if 0 < count <= fish:
        for index, group in enumerate(groups):
            if group.fish == 1 and blobs[index].score < SURE:
                group.fish = 0


@loop
def _may_arrive(blob: Record, species: Species, is_calm: bool) -> bool:
    """Whether a blob that no fish has swum into is one. If it is too stout, it may be a clump or a bubble."""
    is_slender = (
        blob.minor < 2 * species.minor * max(blob.major / species.major, 1.0)
        and blob.area > 5 * blob.major * blob.minor
    )
    if _is_a_pellet(blob, species):
        return False
    if not is_calm:
        return blob.score >= CLEAR and blob.area > 0.6 * species.area and _looks_single(blob, species)
    calm = calmness(blob, species)
    return _is_credible(blob, calm) if is_slender else calm * blob.score >= CLEAR


@loop
def _is_a_pellet(blob: Record, species: Species) -> bool:
    """Whether a blob is a disc or a ring among slender fish: food, a bubble, or briefly a fish end-on."""
    is_solid = blob.area > 0.85 * 4 * math.pi * blob.major * blob.minor  # which a curled fish is not
    is_disc = is_solid and blob.major < 1.4 * blob.minor and blob.area < species.largest_area
    is_ring = not is_solid and blob.major < 1.15 * blob.minor
    return (is_disc or is_ring) and species.major > SLENDER * species.minor


@loop
def _is_credible(blob: Record, calm: float) -> bool:
    """Whether a blob is a sure fish, or a pale one with nothing else wrong."""
    return calm * blob.score >= SURE or calm * blob.form >= FLAWLESS


@loop
def _spend_credit(bodies: Records, group: Record, blob: Record, species: Species) -> None:
    """A fish may be in doubtful blobs for as many frames as it has been in sure ones. Spray soon runs out."""
    kept = 0
    for body in bodies[group.first : group.first + group.fish]:
        is_whole = not body.guessed and body.area > 0.7 * species.area
        body.was_slender |= is_whole and body.major > SLENDER * body.minor
        is_pellet = _is_a_pellet(blob, species) and not body.was_slender
        body.credit += 1 if _is_credible(blob, 1.0) and not is_pellet else -1
        if body.credit >= 0:
            bodies[group.first + kept] = body
            kept += 1
    group.fish = kept


@loop
def _roomiest(bodies: Records, groups: Records, blobs: Records, species: Species) -> int:
    """The blob that is likeliest to hold a fish that the count says is somewhere, or -1 if none may."""
    roomiest, most = -1, _LEAST_SPARE * species.area
    for index, group in enumerate(groups):
        blob = blobs[index]
        spare = min(_spare_area(bodies, group, blob), blob.area - group.fish * species.area)
        if 0 < group.fish < group.capacity and spare > most and not _is_a_large_fish(blob, species):
            roomiest, most = index, spare
    return roomiest


@loop
def _doubt(bodies: Records, group: Record, blob: Record, species: Species, surplus: int) -> int:
    """Doubt the least likely body of a blob that seems to hold fewer. Returns 1 if it is given up.

    `surplus` is how many more fish there are than the known or the usual number, and 0 only if it is known.
    """
    members = bodies[group.first : group.first + group.fish]
    weakest, worst = 0, -math.inf
    for index, body in enumerate(members):
        weakness = 2 * (body.doubt > 0) + body.guessed + body.misfit
        if weakness > worst:
            weakest, worst = index, weakness
    suspect = members[weakest]
    has_no_room = _spare_area(bodies, group, blob) < -_MOST_OVERLAP * suspect.area
    if surplus:
        is_one_fish = _looks_single(blob, species)
    else:  # `count` confirms the bodies, unless one large fish is being split to make up the number
        is_one_fish = suspect.guessed and _is_a_large_fish(blob, species)
    is_proven = not suspect.guessed and suspect.area > 0.7 * species.area
    patience = 1 if surplus > 0 else _PATIENCE if is_proven else _LITTLE_PATIENCE
    doubt = suspect.doubt + 1 / patience if has_no_room or is_one_fish else 0.0
    for body in members:
        body.doubt = 0
    suspect.doubt = doubt
    if doubt < 1:
        return 0
    members[weakest] = members[-1]
    group.fish -= 1
    return 1


@loop
def _hides_another(bodies: Records, group: Record, blob: Record, species: Species) -> bool:
    return (
        0 < group.fish < group.capacity
        and calmness(blob, species) * blob.score >= CLEAR
        and _spare_area(bodies, group, blob) > species.area / 2
        and blob.area > species.largest_area * (1 + 0.6 * (group.fish - 1))
        and not _looks_single(blob, species)
    )


@loop
def _spare_area(bodies: Records, group: Record, blob: Record) -> float:
    spare = blob.area
    for body in bodies[group.first : group.first + group.fish]:
        spare -= body.area
    return spare


@loop
def _looks_single(blob: Record, species: Species) -> bool:
    """Whether a blob has the proportions of one fish, however large."""
    scale = math.sqrt(blob.area / species.area)
    return (
        abs(blob.major / species.major / scale - 1) < 0.15
        and abs(blob.minor / species.minor / scale - 1) < 0.2
    )


@loop
def _is_a_large_fish(blob: Record, species: Species) -> bool:
    """Whether a blob is better explained by the largest fish in the tank than by two."""
    return blob.area < species.ceiling and _looks_single(blob, species)


@loop
def _add(bodies: Records, group: Record, species: Species) -> None:
    body = bodies[group.first + group.fish]
    body.area, body.major, body.minor = species.area, species.major, species.minor
    body.skew = body.dx = body.dy = body.misfit = body.doubt = body.mirrored = body.credit = body.age = 0
    body.guessed = body.new = True
    body.was_slender = False
    group.fish += 1
