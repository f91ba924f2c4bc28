"""Appearance, as one component for every method: portraits, id correction and names."""

import warnings
from os import PathLike

import numpy as np

from fishtrack.errors import InputError
from fishtrack.identity.correction import LEEWAY, find_moves
from fishtrack.identity.gallery_file import Album, write_album
from fishtrack.identity.portraits import Rules, cross_distances, study
from fishtrack.kernels.assignment import UNMATCHED, best_matches
from fishtrack.kernels.likeness import PORTRAIT
from fishtrack.kernels.looks import describe
from fishtrack.kernels.records import Floats, Image, Integers, Records
from fishtrack.ledger import Ledger

ABSENT_KEPT = 200
ANOTHER_DAY = 0.35  # the distance that a fish may always be from its saved portrait
_A_MOMENT = 0.25  # seconds
NAME_MARGIN = 0.8  # a name's distance must be below this share of the next name's


class Gallery:
    """What each fish looks like, and what it is called."""

    def __init__(self, rules: Rules, album: Album | None = None) -> None:
        self.rules = rules
        self.names: dict[int, str] = {}
        self._album = album or Album([], np.zeros(0, PORTRAIT), np.zeros(3))
        self._recognised: dict[str, float] = {}  # how near each name's fish came to its saved portrait
        self._ledger = Ledger(PORTRAIT, ABSENT_KEPT)
        self._usual_light, self._light = self._album.light.copy(), np.ones(3)
        self._present = np.zeros(0, np.int64)
        self.frame = 0  # counts from 1

    @property
    def portraits(self) -> Records:
        return self._ledger.records

    def afresh(self) -> "Gallery":
        """An adaptive gallery that has seen no fish yet, with the same saved ones and the same light."""
        return Gallery(Rules(), self._album._replace(light=self._usual_light))

    def renumber(self, numbers: Integers) -> None:
        """Each id becomes `numbers[id]`, or is forgotten for a 0."""
        present = numbers[self.portraits["id"][self._present]]
        self._ledger.renumber(numbers)
        self._present = self._ledger.places(present[present > 0])
        self.names = {int(numbers[old]): name for old, name in self.names.items() if numbers[old]}

    def label(self, track_id: int, name: str) -> None:
        self._give_name(track_id, name, 0.0)  # the keeper's word beats any likeness

    def save(self, path: str | PathLike[str]) -> None:
        """Write the named fish to a file, for `Tracker(gallery=path)`.

        If no fish has a name, those in view are saved as "fish 1" and so on.
        """
        names = self.names
        if not names and not self._album.names:
            names = {track_id: f"fish {track_id}" for track_id in self._in_view()}
        saved = dict(zip(self._album.names, self._album.portraits, strict=True))
        for portrait in self.portraits:
            name = names.get(portrait.id)
            if name is not None and (portrait.complete or (portrait.stored and name not in saved)):
                saved[name] = portrait
        if not saved:
            raise InputError("There is no fish to save: the gallery needs frames that show a fish on its own")
        if unseen := set(names.values()) - set(saved):
            warnings.warn(
                f"Never seen alone, so not in the gallery: {', '.join(sorted(unseen))}", stacklevel=2
            )
        write_album(path, Album(list(saved), np.array(list(saved.values()), PORTRAIT), self._usual_light))

    def describe(self, frame: Image, dets: Floats) -> Records | None:
        """The look of each detection, or None in a frame that the paper's check will not use."""
        rules = self.rules
        is_checked = -(self.frame + 1) % rules.check_period < rules.wrong_frames
        if rules.adaptive or is_checked or self._is_learning():
            return describe.call(frame, dets, self._usual_light, self._light, rules.adaptive)
        return None

    def review(self, ids: Integers, indices: Integers, looks: Records | None, time: float) -> dict[int, int]:
        """Take in a frame's tracks. Returns the ids that are to be exchanged, old to new."""
        self.frame += 1
        self._present = self._ledger.places(ids)
        if looks is None:
            return {}
        study.call(self.portraits, self._present, indices, looks, self.frame, time, self.rules)
        if self.frame % self.rules.check_period:
            return {}
        moves = find_moves(self.portraits, self._present, self.rules)
        if not moves and self._album.names:
            self._recognise()
        return moves

    def settle(self, moves: dict[int, int]) -> None:
        """Start afresh with the ids that were exchanged."""
        for place in np.searchsorted(self.portraits["id"], list(moves)):
            portrait = self.portraits[place]
            is_newcomer = portrait.misses == 0 and portrait.last_frame == self.frame
            if is_newcomer:  # its portrait shows the fish that has just been given its own id back
                portrait.stored = portrait.judged = portrait.batches = portrait.last_frame = 0
                portrait.complete = False
                if portrait.id in self.names:
                    self._give_name(moves[portrait.id], self.names[portrait.id], 0.0)
            portrait.misses, portrait.batch, portrait.verified = 0, 0, self.frame

    def _in_view(self) -> list[int]:
        """A fish that was missed for a moment counts."""
        ids, last_seen = self.portraits["id"], self.portraits["last_seen"]
        is_recent = last_seen >= last_seen.max(initial=-np.inf) - _A_MOMENT
        return np.union1d(ids[self._present], ids[is_recent]).tolist()

    def _is_learning(self) -> bool:
        return self.frame == 0 or not self.portraits["complete"][self._present].all()

    def _give_name(self, track_id: int, name: str, distance: float) -> None:
        self._recognised[name] = distance
        self.names = {other: old for other, old in self.names.items() if old != name} | {track_id: name}
        self._ledger.pinned = set(self.names)

    def _recognise(self) -> None:
        """Give the saved names to the fish in view that clearly look like them."""
        present = self.portraits[self._present]
        is_in_doubt = self.rules.adaptive & (present["misses"] > 0)
        present = present[(present["judged"] >= self.rules.wrong_frames) & ~is_in_doubt]
        saved = self._album.portraits
        distances = cross_distances(present, saved)
        limits = np.maximum(LEEWAY * saved["limit"], ANOTHER_DAY)
        in_view = set(self.portraits["id"][self._present].tolist())
        for i, j in enumerate(best_matches(limits - distances)):
            if j == UNMATCHED:
                continue
            track_id, name = int(present["id"][i]), self._album.names[j]
            holder = next((other for other, held in self.names.items() if held == name), None)
            # The match must clearly beat the other names, the fish's own name, and the name's fish in view.
            to_beat = np.delete(distances[i], j).tolist()
            to_beat += [self._recognised[self.names[track_id]]] if track_id in self.names else []
            to_beat += [self._recognised[name]] if holder in in_view else []
            if distances[i, j] < NAME_MARGIN * min(to_beat, default=np.inf):
                self._give_name(track_id, name, distances[i, j])
