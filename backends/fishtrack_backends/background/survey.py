"""Decide which of the things that move in the samples are the fish, and what threshold shows them whole."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fishtrack.kernels.records import Floats, Image, Records
from fishtrack_backends.background.blobs import BLOB, Background, find_blobs, run_buffer
from fishtrack_backends.background.bodies import SLENDER, Species
from fishtrack_backends.background.options import POLARITIES, BackgroundOptions
from fishtrack_backends.background.parts import NO_JOINING, Build

_THRESHOLD = 0.39  # of a fish's mean change
_LEAST_AREA = 6.0  # pixels
_MOST_COMPARED = 600  # blobs
_DEEPEST_SHADE = 0.25  # of a fish's usual contrast
_FULL_LIGHT = np.ones(256)


class Cut(NamedTuple):
    """A threshold in grey levels for a tank of this `level`, the fish's polarity, and what to join."""

    threshold: float
    darker: bool
    lighter: bool
    level: float | None = None
    whole: Build = NO_JOINING

    @property
    def shade(self) -> Floats:
        """A fish's contrast falls with the light. That of a light fish also falls as the tank nears white."""
        if self.level is None:
            return _FULL_LIGHT
        levels = np.arange(256)
        shade = (levels + 1) / (self.level + 1)
        if self.lighter:
            shade = np.minimum(shade, (256 - levels) / (256 - self.level))
        return np.clip(shade, _DEEPEST_SHADE, 2)


class Found(NamedTuple):
    """The blobs of all samples, the sample of each, and its vote on what a fish is like.

    `changed` has the number of pixels that differ in each sample.
    """

    blobs: Records
    sample: np.ndarray
    votes: Floats
    changed: Floats

    @property
    def elongations(self) -> Floats:
        return self.blobs["major"] / self.blobs["minor"]

    def by_sample(self) -> list[Records]:
        return [self.blobs[self.sample == each] for each in range(len(self.changed))]

    def only(self, kept: NDArray[np.bool_]) -> "Found":
        return Found(self.blobs[kept], self.sample[kept], self.votes[kept], self.changed)

    def typical(self, values: Floats, quantile: float = 0.5) -> float:
        """The value that has this share of the votes below it. `np.quantile` is much slower."""
        order = values.argsort()
        below = self.votes[order].cumsum()
        return float(values[order[below.searchsorted(quantile * below[-1])]])


class Survey:
    """The samples, and a picture of the empty tank to compare them with.

    Args:
        floor: the grey levels by which noise may change a pixel.
        raised: a least margin for each pixel.
    """

    def __init__(
        self, stack: Sequence[Image], image: Image, floor: float, raised: Image, options: BackgroundOptions
    ) -> None:
        self.stack, self.floor, self._image, self._options = stack, floor, image, options
        # The least tremor would light up sharp edges, such as the tank's.
        self._raised = cv2.max(cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3))), raised)
        self._runs = run_buffer(image.shape)

    def background(self, cut: Cut) -> Background:
        shade = cut.shade
        thresholds = (
            np.clip(cut.threshold * shade, min(self.floor, cut.threshold), 255).round().astype(np.uint8)
        )
        margin = cv2.max(self._raised, cv2.LUT(self._image, thresholds))
        return Background(self._image, np.asarray(margin, np.uint8), cut.darker, cut.lighter, shade)

    def find(self, cut: Cut) -> Found | None:
        """What this cut shows, or None if that is next to nothing."""
        background = self.background(cut)
        each, shares = zip(
            *(
                find_blobs(sample, background, _LEAST_AREA, cut.whole, self._runs, False)
                for sample in self.stack
            ),
            strict=True,
        )
        blobs, sample = (
            np.concatenate(each, dtype=BLOB),
            np.repeat(np.arange(len(each)), list(map(len, each))),
        )
        is_clear = (blobs["outline"] > 0.6) & (
            blobs["change"] > 1.25 * cut.threshold * cut.shade[blobs["level"].astype(int)]
        )
        if is_clear.sum() < max(2, len(each) / 8):
            return None
        blobs, sample = blobs[is_clear], sample[is_clear]
        votes = self._votes(blobs)
        # A hand or a splash is in few samples, so no sample has more say than is usual.
        totals = np.bincount(sample, votes)
        most = np.quantile(totals[totals > 0], 0.75, method="lower")
        return Found(
            blobs, sample, votes * np.minimum(most / totals[sample], 1), np.array(shares) * self._image.size
        )

    def _votes(self, blobs: Records) -> Floats:
        """More for a blob that is large, marked, slender and solid, in calm water, and wholly in view."""
        calm = np.interp(blobs["ripple"] / blobs["change"], [0.05, 0.25], [1, 0.05])
        votes = (
            blobs["area"]
            * blobs["change"] ** 2
            * _shapeliness(blobs)
            * calm
            * np.where(blobs["is_cut_off"], 0.01, 1)
        )
        if self._options.length:
            votes *= np.maximum(
                np.exp(-np.square(np.log(4 * blobs["major"] / self._options.length) / 0.3)), 1e-9
            )
        return np.asarray(votes)

    def best_cut(self) -> tuple[Cut, Found] | None:
        """The cut that shows the fish whole, and what it shows. None if nothing swims."""
        sides = [self._options.polarity] if self._options.polarity else ["darker", "lighter"]
        tried = {cut: self.find(cut) for cut in (Cut(self.floor, *POLARITIES[side]) for side in sides)}
        votes = {cut: 0 if found is None else found.votes.sum() for cut, found in tried.items()}
        chosen = [cut for cut in votes if 3 * votes[cut] >= max(votes.values())]
        darker, lighter = any(cut.darker for cut in chosen), any(cut.lighter for cut in chosen)
        cut, best = Cut(self.floor, darker, lighter), None
        # From the noise upwards, since a fish that is fainter than a hand would be missed from above.
        for _ in range(5):
            if (found := tried[cut] if cut in tried else self.find(cut)) is None:
                break
            best = cut, found
            level = found.typical(found.blobs["level"])
            threshold = max(_THRESHOLD * found.typical(found.blobs["change"], 0.3), self.floor)
            if cut.level is not None and threshold < 1.1 * cut.threshold:
                break
            cut = Cut(threshold, darker, lighter, level)
        if best is None:
            return None
        # Blobs are compared in pairs, so a few samples must do where there are many.
        cut, found = best
        few = found.only(found.sample % (1 + len(found.blobs) // _MOST_COMPARED) == 0)
        return (
            (self._with_pale_body(cut, few) or self._with_clear_body(cut, few) or best)
            if len(few.blobs)
            else best
        )

    def _with_pale_body(self, cut: Cut, found: Found) -> tuple[Cut, Found] | None:
        """A lower cut, if the blobs of this one are mostly small parts of fish that it shows."""
        lower = cut._replace(threshold=self.floor)
        if not self._options.polarity:
            lower = lower._replace(darker=True, lighter=True)
        if (wholes := self.find(lower)) is None:
            return None
        is_part = np.zeros(len(found.blobs), bool)
        for sample in np.unique(found.sample):
            parts = found.blobs[found.sample == sample][:, None]
            hosts = wholes.blobs[wholes.sample == sample]
            hosts = hosts[_shapeliness(hosts) > 0.7]
            dx, dy = parts["x"] - hosts["x"], parts["y"] - hosts["y"]
            cos, sin = np.cos(hosts["angle"]), np.sin(hosts["angle"])
            is_inside = (
                np.hypot((dx * cos + dy * sin) / hosts["major"], (dy * cos - dx * sin) / hosts["minor"]) < 2.5
            )
            is_longer = (hosts["major"] > 1.7 * parts["major"]) | (is_inside.sum(axis=0) > 1) & (
                hosts["major"] > 1.15 * parts["major"]
            )
            is_part[found.sample == sample] = (is_inside & is_longer).any(axis=1)
        return (lower, wholes) if np.average(is_part, weights=found.votes) > 0.5 else None

    def _with_clear_body(self, cut: Cut, found: Found) -> tuple[Cut, Found] | None:
        """A cut that joins blobs, if they are stubby and keep one distance apart, as eyes and gut do."""
        blobs, gaps = found.blobs, np.full(len(found.blobs), 1e9)
        major, area = found.typical(blobs["major"]), found.typical(blobs["area"])
        if found.typical(found.elongations) > SLENDER:
            return None
        for sample in np.unique(found.sample):
            own, others = (
                blobs[found.sample == sample],
                blobs[(found.sample == sample) & (blobs["area"] > area / 8)],
            )
            apart = np.hypot(own["x"][:, None] - others["x"], own["y"][:, None] - others["y"])
            gaps[found.sample == sample] = np.where(apart > 0, apart, 1e9).min(axis=1, initial=1e9)
        near, far = np.quantile(gaps[blobs["area"] > area / 3], [0.25, 0.75]).tolist()
        if far > min(1.15 * near + 1, 20 * major):
            return None
        joined = cut._replace(whole=Build(4 * area, 0.7 * far, major))
        wholes = self.find(joined)
        return (joined, wholes) if wholes and wholes.typical(wholes.elongations) > SLENDER else None


def _shapeliness(blobs: Records) -> Floats:
    """Near 1 for a slender, filled ellipse. Clumps, bubbles and fronds have less."""
    slender = np.interp(blobs["major"] / blobs["minor"], [1.2, 2.2, 14, 20], [0.1, 1, 1, 0.1])
    filled = np.interp(blobs["area"] / (4 * np.pi * blobs["major"] * blobs["minor"]), [0.4, 0.8], [0.1, 1])
    return np.asarray(slender * filled)


def species_of(found: Found) -> tuple[Species, list[Records]]:
    """The typical fish, and each sample's blobs that are one such fish."""
    blobs = found.blobs
    # Specks are many and clumps are large, so votes by area find the bulk, and then each blob has one.
    bulk, contrast = found.typical(blobs["area"], 0.4), found.typical(blobs["contrast"], 0.4)
    by_head = found._replace(votes=found.votes / blobs["area"] / blobs["change"])
    fish = by_head.only((blobs["area"] > bulk / 4) & (blobs["contrast"] >= contrast / 2))
    small, area = (fish.typical(fish.blobs["area"], quantile) for quantile in (0.25, 0.5))
    largest = area * max(1.5, (area / small) ** 2.5)
    ceiling = 1.25 * np.quantile(
        [each["area"].max(initial=0) for each in found.by_sample()], 0.25
    )  # with leeway
    singles = fish.only(np.abs(fish.blobs["area"] / area - 1) < 0.3)
    one = singles.blobs
    measures = (
        one["major"],
        one["minor"],
        one["contrast"],
        one["ripple"] / one["change"],
        one["area"] / one["runs"],
    )
    return Species(area, largest, float(ceiling), *map(singles.typical, measures)), singles.by_sample()
