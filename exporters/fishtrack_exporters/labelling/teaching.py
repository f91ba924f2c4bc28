"""Picks the teacher for each source, and has it look at the frames."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from fishtrack.detectors import Rows
from fishtrack.errors import InputError
from fishtrack_exporters.datasets.records import read_image
from fishtrack_exporters.labelling.background_teacher import BACKGROUND_THRESHOLDS, Subtracted, subtract
from fishtrack_exporters.labelling.cleaning import Thresholds
from fishtrack_exporters.labelling.owlvit_teacher import (
    OwlVitTeacher,
    looks_a_frame,
    owlvit_thresholds,
    sure_boxes,
    tightened,
)
from fishtrack_exporters.labelling.record import Footage, Still
from fishtrack_exporters.networks.owlvit import load_owlvit
from fishtrack_exporters.training import choose_device

OWLVIT, BACKGROUND = "owlvit", "background"
TEACHERS = {OWLVIT: "OWL-ViT", BACKGROUND: "the background detector"}
_TRIAL_FRAMES = 3
_FEWEST_BURSTS = 6  # however many tiles a frame needs


class Teachers:
    """Both teachers. OWL-ViT is loaded, and downloaded, only if a source needs it.

    Args:
        frames: The folder of the sampled frames.
        wanted: A teacher's name, or "auto".
        owlvit: A folder with a copy of OWL-ViT.
    """

    def __init__(
        self, frames: Path, wanted: str, owlvit: Path | None, device: str, say: Callable[[str], None]
    ) -> None:
        self._frames, self._wanted, self._copy, self._say = frames, wanted, owlvit, say
        self._device = choose_device(device)

    @cached_property
    def _owlvit(self) -> OwlVitTeacher:
        return OwlVitTeacher(load_owlvit(self._copy, self._say), self._device)

    def choose(self, footage: Footage, looks: int) -> None:
        """Set the teacher. If it needs tiles, keep only as many frames as about `looks` of them cover."""
        files = [self._frames / still.file for still in footage.stills]
        subtracted = None if self._wanted == OWLVIT else subtract(files, insist=self._wanted == BACKGROUND)
        if self._wanted == BACKGROUND and not subtracted:
            raise InputError(
                f"The background detector finds nothing that swims in {footage.name}. Leave out --teacher."
            )
        if subtracted and (subtracted.is_plain or self._wanted == BACKGROUND):
            return _adopt(footage, subtracted)
        trial = [read_image(files[index]) for index in _spread(len(files), _TRIAL_FRAMES)]
        whole = [self._owlvit.look(image, tiles=1) for image in trial]
        if subtracted and len(sure_boxes(whole)) / len(trial) < subtracted.fish_a_frame / 2:
            return _adopt(footage, subtracted)
        footage.tiles = self._owlvit.tiles_for(trial, whole)
        bursts = sorted({still.burst for still in footage.stills})
        affordable = looks * len(bursts) // (looks_a_frame(trial[0], footage.tiles) * len(files))
        kept = {
            bursts[index]
            for index in _spread(len(bursts), max(affordable, min(_FEWEST_BURSTS, looks // 20), 1))
        }
        footage.stills = [still for still in footage.stills if still.burst in kept]
        footage.teacher = OWLVIT
        return None

    def teach(self, footage: Footage) -> Iterator[Still]:
        """Fill in the boxes of each frame that has none yet."""
        for number, still in enumerate(footage.stills):
            if still.boxes is None:
                image = read_image(self._frames / still.file)
                _keep(still, self._owlvit.look(image, footage.tiles, mirrored=number % 2 == 1))
                yield still


def boxes_to_clean(footage: Footage) -> tuple[list[Rows], Thresholds]:
    """The teacher's rows for each frame, and what its scores mean in this footage."""
    frames = [still.rows for still in footage.stills]
    if footage.teacher == BACKGROUND:
        return frames, BACKGROUND_THRESHOLDS
    return [tightened(rows) for rows in frames], owlvit_thresholds(frames)


def _adopt(footage: Footage, subtracted: Subtracted) -> None:
    footage.teacher = BACKGROUND
    for still, rows in zip(footage.stills, subtracted.frames, strict=True):
        _keep(still, rows)


def _keep(still: Still, rows: Rows) -> None:
    still.boxes = rows.round(3).tolist()


def _spread(length: int, count: int) -> list[int]:
    """The middles of up to `count` equal stretches."""
    return np.unique(((np.arange(count) + 0.5) * length / count).astype(int)).tolist()
