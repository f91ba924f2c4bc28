"""What each fish is called, and the saved fish whose names can be given back."""

import warnings
from collections import Counter
from collections.abc import Callable
from os import PathLike
from typing import NamedTuple

import numpy as np

from fishtrack.appearance.gallery_file import SavedFish, SavedGallery, write_gallery
from fishtrack.appearance.metric import whitening_of
from fishtrack.appearance.naming import match_bodies, match_histograms
from fishtrack.errors import InputError
from fishtrack.kernels.assignment import UNMATCHED
from fishtrack.kernels.records import Floats, Integers, Records


class Templates(NamedTuple):
    """The fish that have been seen alone, and all that are `in_view`. `whiten` is their metric's."""

    ids: Integers
    templates: Floats
    in_view: Integers
    whiten: Floats


class Gallery:
    """`templates` gives the fish as they are known at the time of asking."""

    def __init__(self, templates: Callable[[], Templates], saved: SavedGallery | None = None) -> None:
        self.names: dict[int, str] = {}
        self.saved = saved or SavedGallery({})
        self._templates = templates
        self._labelled: set[str] = set()  # by the user, whom no match by appearance overrules
        self._whitenings: tuple[Floats, Floats] | None = None  # the recording's last one, and the pooled one

    def label(self, track_id: int, name: str) -> None:
        self._give_name(track_id, name)
        self._labelled.add(name)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the named fish to a file, for `Tracker(gallery=path)`.

        If no fish has a name, those in view are saved as "fish 1" and so on.
        """
        ids, templates, in_view, whiten = self._templates()
        names, fish = self.names, dict(self.saved.fish)
        if not names and not fish:
            names = {track_id: f"fish {track_id}" for track_id in in_view.tolist()}
        for track_id, template in zip(ids.tolist(), templates, strict=True):
            if track_id in names:
                fish[names[track_id]] = SavedFish(template)
        if not fish:
            raise InputError("There is no fish to save: the gallery needs frames that show a fish on its own")
        if unseen := set(names.values()) - set(fish):
            warnings.warn(
                f"Never seen alone, or perhaps swapped, so not in the gallery: {', '.join(sorted(unseen))}",
                stacklevel=2,
            )
        noise = self._pooled_noise(whiten) if len(ids) else self.saved.noise
        write_gallery(path, self.saved._replace(fish=fish, noise=noise))

    def recognise(self, ids: Integers, templates: Floats, whiten: Floats) -> None:
        """Give the saved names to those of these fish that plainly have the saved bodies."""
        saved = {name: fish.template for name, fish in self.saved.fish.items() if fish.template is not None}
        if saved and len(ids):
            if self._whitenings is None or self._whitenings[0] is not whiten:
                self._whitenings = whiten, whitening_of(self._pooled_noise(whiten))
            matches = match_bodies(templates, np.array([*saved.values()]), self._whitenings[1])
            self._take_matches(ids, matches, list(saved))

    def _pooled_noise(self, whiten: Floats) -> Floats:
        """The covariance of one fish's snippets, over this recording and the saved one."""
        noise = np.linalg.inv(whiten.astype(float) @ whiten.T)
        return noise if self.saved.noise is None else (noise + self.saved.noise) / 2

    def recognise_histograms(self, ids: Integers, histograms: Records) -> None:
        """The same for the fish of a version 1 gallery."""
        saved = {name: fish for name, fish in self.saved.fish.items() if fish.template is None}
        if saved and len(ids):
            self._take_matches(ids, match_histograms(histograms, [*saved.values()]), list(saved))

    def _take_matches(self, ids: Integers, matches: Integers, names: list[str]) -> None:
        """A name that two of these fish would get goes to neither."""
        claims = Counter(matches.tolist())
        for track_id, match in zip(ids.tolist(), matches.tolist(), strict=True):
            is_free = match != UNMATCHED and self._labelled.isdisjoint(
                [names[match], self.names.get(track_id)]
            )
            if is_free and claims[match] == 1:
                self._give_name(track_id, names[match])

    def _give_name(self, track_id: int, name: str) -> None:
        self.names = {other: old for other, old in self.names.items() if old != name} | {track_id: name}
