"""OWL-ViT as the teacher for natural scenes."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from fishtrack.detectors import Rows
from fishtrack_backends.families.catalogue import FAMILIES
from fishtrack_backends.families.decoding import Context
from fishtrack_backends.model import DEFAULT_NMS
from fishtrack_backends.suppression import suppress
from fishtrack_backends.tiles import OVERLAP, Tiled, views_of
from fishtrack_exporters.datasets.records import Image
from fishtrack_exporters.labelling.cleaning import Thresholds
from fishtrack_exporters.networks.owlvit import OwlVit

_LOWEST_SCORE = 0.05
_SMALL = 1 / 16  # of a view's side: a fish shorter than this covers less than one and a half patches
_MOST_TILES = 3  # along the longer side
_SMALLEST_TILE = 240  # pixels; more zoom shows nothing new
_MARGIN = 0.025  # of a box, on each side: on two labelled tanks its boxes were 5% or more too long
_WORTH_TILING = 1.15  # times the fish that were seen without


class OwlVitTeacher:
    """Runs the network with the preprocessing and decoding that its export gets."""

    def __init__(self, network: OwlVit, device: torch.device) -> None:
        self._network, self._device = network.to(device), device

    def __call__(self, image: Image, /) -> Rows:
        family, size = FAMILIES["owlvit"], (self._network.size,) * 2
        tensor, placed = family.preprocessing.apply(image, size, size)
        with torch.inference_mode():
            outputs = self._network(torch.from_numpy(tensor)[None].to(self._device))
        rows = family.decode([each[0].cpu().numpy() for each in outputs], Context(size, (), 1, _LOWEST_SCORE))
        rows = suppress(rows, DEFAULT_NMS)
        rows[:, :4] = placed.to_frame(rows[:, :4])
        return rows[(rows[:, 2:4] - rows[:, :2]).min(axis=1) >= 1]

    def look(self, image: Image, tiles: int, mirrored: bool = False) -> Rows:
        """x1, y1, x2, y2, score. Seen in a mirror, a frame's errors differ from those of its neighbours."""
        rows = Tiled(self, _tile_side(image, tiles))(
            np.ascontiguousarray(image[:, ::-1]) if mirrored else image
        )
        if mirrored:
            rows[:, [0, 2]] = image.shape[1] - rows[:, [2, 0]]
        return rows[:, :5]

    def tiles_for(self, images: Sequence[Image], whole: Sequence[Rows]) -> int:
        """How many tiles should span these frames, in which it saw `whole` with none."""
        longer = max(max(image.shape) for image in images)
        best, seen = 1, sure_boxes(whole)
        for tiles in range(2, _MOST_TILES + 1):
            # The lower quartile, since the smallest fish are those that it misses.
            length = np.quantile((seen[:, 2:4] - seen[:, :2]).max(axis=1), 0.25) if len(seen) else 0
            if length >= _SMALL * longer / _span(best) or longer / _span(tiles) < _SMALLEST_TILE:
                break
            closer = sure_boxes([self.look(image, tiles) for image in images])
            if closer[:, 4].sum() > _WORTH_TILING * seen[:, 4].sum():
                best, seen = tiles, closer
        return best


def owlvit_thresholds(frames: Sequence[Rows]) -> Thresholds:
    """Its scores for rocks and leaves rise and fall with those for the scene's clearest fish."""
    top = float(np.quantile([rows[:, 4].max(initial=0) for rows in frames], 0.75))
    return Thresholds(still=max(0.6 * top, 0.4), moving=max(0.28 * top, 0.18), unsure=max(0.16 * top, 0.1))


def tightened(rows: Rows) -> Rows:
    margins = _MARGIN * (rows[:, 2:4] - rows[:, :2])
    return np.column_stack([rows[:, :2] + margins, rows[:, 2:4] - margins, rows[:, 4:]])


def sure_boxes(frames: Sequence[Rows]) -> Rows:
    rows = np.concatenate(frames)
    return rows[rows[:, 4] >= owlvit_thresholds(frames).alone]


def looks_a_frame(image: Image, tiles: int) -> int:
    return len(views_of(image.shape[1], image.shape[0], _tile_side(image, tiles)))


def _span(tiles: int) -> float:
    """The length of so many overlapping tiles, in sides."""
    return 1 + (tiles - 1) * (1 - OVERLAP)


def _tile_side(image: Image, tiles: int) -> int:
    shorter, longer = sorted(image.shape[:2])
    side = math.ceil(longer / _span(tiles)) + 1
    return max(side, shorter) if shorter < 1.15 * side else side  # no second row for a sliver
