"""How each body moves: under its own power, or stiff and carried by a current. Lengths are body lengths."""

import numpy as np

from fishtrack.common.id_table import IdTable
from fishtrack.health.immobility import SPOT
from fishtrack.health.posture.samples import SAMPLE, SLENDER
from fishtrack.kernels.records import Integers, Records, record

_LONGEST_SAMPLE = 1.0  # seconds that one sample can count for
_LONGEST_STEP = 2.0  # seconds between samples, in which a fish may have swum any way unseen
_SMOOTHING = 1.5  # seconds over which a velocity is averaged
_SLOWEST, _FASTEST = 0.02, 0.6  # a second: a slower fish only drifts on its spot, and a faster one swims
HEADWAY = 0.3  # a second along its axis, from which a fish plainly swims
_SIDEWAYS = 0.7  # a body whose axis has a smaller cosine with its way is not swimming there
_STIFF = 0.05  # a silhouette's change, which is one less its correlation with the fish's recent ones
_STIFFER = 0.25  # of the swimmers' usual change, under which a body is stiff though it goes head first
_CARRIED_AFTER, _MOST_CREDIT = 2.0, 6.0  # seconds
_FLEXING_AFTER = 5.0  # seconds by which a body in the clear has flexed for longer than it was stiff
_BENDING_COST = 2  # seconds of stiffness that are lost for each in which the body swims
_MEMORY = 1000  # frames, over which the swimmers' usual change is averaged
_ABSENT_KEPT = 200

# `velocity` is along the `axis` and across it, so that it stays the same while a fish swims round a bend.
# `drift` is the same from only the steps of a stiff body in the clear, so that a passer-by adds none.
_FISH = record(
    id=np.int64,
    **dict.fromkeys(("last_seen", "stiff_for", "flexed_for"), float),
    **dict.fromkeys(("first", "place", "axis", "velocity", "drift"), complex),
    **dict.fromkeys(("is_known", "has_moved", "was_stiff"), bool),
    silhouette=SAMPLE["silhouette"],
)
# `seconds` is the time that a sample stands for. `headway` is its speed along its own axis.
MOTION = record(seconds=float, headway=float, has_moved=bool, is_carried=bool, flexes=bool)


class Motions:
    """Follows each id's place and silhouette from one sampled frame to the next."""

    def __init__(self) -> None:
        self._table = IdTable(_FISH, _ABSENT_KEPT)
        self._usual_change, self._measured = 0.0, 0

    def update(self, ids: Integers, samples: Records, time: float) -> Records:
        """A MOTION for each sample."""
        rows = self._table.places(ids)
        fish, motions = self._table.records[rows], np.zeros(len(ids), MOTION)
        places, is_new = samples["x"] + 1j * samples["y"], ~fish["is_known"]
        fish["first"][is_new] = fish["place"][is_new] = places[is_new]
        elapsed = np.where(is_new, 0.0, time - fish["last_seen"])
        seconds = motions["seconds"] = np.minimum(elapsed, _LONGEST_SAMPLE)
        axes = np.exp(1j * samples["heading"])
        axes[(axes * fish["axis"].conj()).real < 0] *= -1  # either end may be taken for the head
        step = (places - fish["place"]) / samples["length"] * np.exp(-1j * np.angle(axes + fish["axis"]))
        span = np.maximum(elapsed, _SMOOTHING)
        fish["velocity"] += (step - fish["velocity"] * elapsed) / span
        fish["has_moved"] |= np.abs(places - fish["first"]) > SPOT * samples["length"]
        speed, along = np.abs(fish["velocity"]), np.abs(fish["velocity"].real)

        is_clear = samples["clean"] & ~is_new  # a body that another touches is taken to go on as before
        change = _compare(fish["silhouette"], samples["silhouette"], samples["clean"])
        is_sideways = (samples["elongation"] >= SLENDER) & (along < _SIDEWAYS * speed)
        limit = np.where(is_sideways, _STIFF, min(_STIFF, _STIFFER * self._usual_change))
        gain = np.where((change < limit) & (speed < _FASTEST) & (elapsed <= _LONGEST_STEP), 1, -_BENDING_COST)
        fish["stiff_for"] = (fish["stiff_for"] + is_clear * gain * seconds).clip(0, _MOST_CREDIT)
        looks_stiff = is_clear & (change < _STIFF)
        glides, fish["was_stiff"] = looks_stiff & fish["was_stiff"], looks_stiff
        fish["drift"] += glides * (step - fish["drift"] * elapsed) / span
        darts = glides & (np.abs(step) > _FASTEST * elapsed)  # a current is steady
        fish["drift"][darts] = fish["stiff_for"][darts] = 0
        is_stiff = fish["stiff_for"] >= _CARRIED_AFTER
        motions["is_carried"] = is_stiff & (np.abs(fish["drift"]) > _SLOWEST) & (speed < _FASTEST)
        flexed = np.where(change >= _STIFF, seconds, -seconds) * is_clear
        fish["flexed_for"] = (fish["flexed_for"] + flexed).clip(0, 2 * _FLEXING_AFTER)
        motions["flexes"] = (
            (fish["flexed_for"] >= _FLEXING_AFTER) & (speed < HEADWAY) & ~motions["is_carried"]
        )
        motions["has_moved"], motions["headway"] = fish["has_moved"], along
        if (swims := is_clear & (along >= HEADWAY) & ~is_stiff).any():
            self._measured = min(self._measured + 1, _MEMORY)
            self._usual_change += (change[swims].clip(0, 1).mean() - self._usual_change) / self._measured

        fish["place"], fish["axis"], fish["last_seen"], fish["is_known"] = places, axes, time, True
        self._table.records[rows] = fish
        return motions


def _compare(recent: Records, silhouettes: Records, is_clean: Records) -> Records:
    """How much each silhouette has changed. The clean ones are then averaged into the `recent` ones."""
    turned = silhouettes[:, ::-1, ::-1]  # the wrong end may have been taken for the head
    straight, backwards = (np.einsum("nij,nij->n", recent, each) for each in (silhouettes, turned))
    norms = np.sqrt(np.einsum("nij,nij->n", recent, recent)).clip(1e-6)
    aligned = np.where((straight >= backwards)[:, None, None], silhouettes, turned)
    recent += (aligned - recent) * (is_clean / np.float32(4))[:, None, None]
    return 1 - np.maximum(straight, backwards) / norms
