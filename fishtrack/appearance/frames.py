"""All that a tracker does with a frame after matching: poses, re-identification and names."""

from typing import NamedTuple

import numpy as np

from fishtrack.appearance.gallery import Gallery, Templates
from fishtrack.appearance.gallery_file import SavedGallery
from fishtrack.appearance.histogram_check import HistogramCheck, HistogramRules
from fishtrack.appearance.histograms import take_histograms
from fishtrack.appearance.live import Reidentifier
from fishtrack.kernels.records import Floats, Image, Records
from fishtrack.kernels.rows import DET_INDEX, ID

_PAPER_PERIOD = 5  # frames; the guppy method needs bodies only for its gallery and for refinement
_YOUNG = 30  # snippets; until a template has this many, the names are matched at every check
_NAME_EVERY = 8  # checks, after that


class Seen(NamedTuple):
    """What a frame showed."""

    rows: Floats  # the tracks, with their poses and their ids put right
    is_from_body: Records  # for each, whether its heading is the body's own
    moves: dict[int, int]  # the ids that were exchanged, old to new
    snippets: Records | None  # those that ended before this frame


class Appearance:
    """With `rules`, ids are corrected by the guppy paper's histograms, and else by the fishes' bodies."""

    def __init__(self, rules: HistogramRules | None, saved: SavedGallery | None) -> None:
        self.bodies = Reidentifier(1 if rules is None else _PAPER_PERIOD)
        self.gallery = Gallery(self._templates, saved)
        self.corrects = rules is None  # by their bodies
        self._paper = None if rules is None else HistogramCheck(rules)
        self._usual_light, self._light = self.gallery.saved.light.copy(), np.ones(3)
        self._histograms: dict[int, Floats] = {}  # of each track in view, for a gallery of version 1

    def label(self, track_id: int, name: str) -> None:
        self.gallery.label(track_id, name)
        self.bodies.table.pinned = set(self.gallery.names)

    def see(self, frame: Image, dets: Floats, rows: Floats, elapsed: float) -> Seen:
        ids, bodies, snippets = rows[:, ID].astype(np.int64), self.bodies, None
        moves: dict[int, int] = {}
        if is_due := bodies.is_due(elapsed):
            snippets = bodies.open_snippets()
            moves, newcomers = bodies.check(snippets.copy(), corrects=self.corrects)
            for newcomer in self.gallery.names.keys() & newcomers:
                self.label(moves[newcomer], self.gallery.names[newcomer])
        if self._paper is not None:
            moves = self._paper.review(frame, dets, ids, rows[:, DET_INDEX].astype(np.int64))
            bodies.close_snippets(list(moves))
        if moves:
            rows[:, ID] = ids = np.array([moves.get(old, old) for old in ids.tolist()], np.int64)
        rows, is_from_body = bodies.observe(frame, dets, rows, ids, elapsed)
        if (is_due or not bodies.checks) and self.gallery.saved.fish:
            self._recognise(frame, dets, rows)
        return Seen(rows, is_from_body, moves, snippets)

    def _recognise(self, frame: Image, dets: Floats, rows: Floats) -> None:
        bodies, gallery = self.bodies, self.gallery
        fish = bodies.table.records[bodies.table.places(rows[:, ID].astype(np.int64))]
        fish = fish[(fish["weight"] > 1) & (fish["doubt"] == 0)]
        if (fish["weight"] < _YOUNG).any() or bodies.checks % _NAME_EVERY == 0:
            gallery.recognise(fish["id"], fish["template"], bodies.whiten)
        if any(each.template is None for each in gallery.saved.fish.values()):
            histograms = take_histograms.call(frame, dets, self._usual_light, self._light, True)
            means = {}
            for track_id, index in rows[:, [ID, DET_INDEX]].astype(np.int64).tolist():
                mean = self._histograms.get(track_id)
                if index >= 0 and histograms["clean"][index]:
                    shares = histograms["roots"][index] ** 2
                    mean = shares if mean is None else mean + (shares - mean) / 4
                if mean is not None:
                    means[track_id] = mean
            self._histograms = means
            gallery.recognise_histograms(np.array(list(means)), np.array([*means.values()]))
        bodies.table.pinned = set(gallery.names)

    def _templates(self) -> Templates:
        """With the snippets that are still open, so that a few frames are enough."""
        fish = self.bodies.table.records
        is_in_view = (fish["last_seen"] >= max(self.bodies.checks, 1)) | (fish["snippet"]["samples"] > 0)
        templates = np.where(fish["weight"][:, None] > 0, fish["template"], fish["snippet"]["descriptor"])
        is_known = (fish["weight"] > 0) | (fish["snippet"]["samples"] > 0)
        return Templates(
            fish["id"][is_known], templates[is_known], fish["id"][is_in_view], self.bodies.whiten
        )
