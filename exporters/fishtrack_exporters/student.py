"""Tells footage from a labelled data set, and fits the training to the fish that a teacher found."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fishtrack.errors import InputError
from fishtrack_exporters.datasets import Dataset, NoLabelsError, read_dataset
from fishtrack_exporters.labelling import RECORD
from fishtrack_exporters.recipes import COARSEST_STRIDE, Recipe, choose_recipe
from fishtrack_exporters.runs import Say

_FISH_LENGTH = 40  # pixels of the network's input, for the median fish
_SIZES = (320, 1280)


def labelled_dataset(sources: Sequence[str], output: Path, label_format: str, say: Say) -> Dataset | None:
    """The data set that the one source is. None if the sources are footage, which a teacher must label."""
    # A labelling under way in `output` may lie within the photos, where its labels would pass for theirs.
    for path in () if (output / RECORD).exists() else map(Path, sources):
        if path.is_dir() or (path.suffix.lower() in (".yaml", ".yml", ".json", ".txt") and path.is_file()):
            try:
                dataset = read_dataset(path, label_format)
            except NoLabelsError:
                if label_format != "auto":
                    raise
                say(f"{path} has no YOLO, COCO or Pascal VOC labels.")
                continue
            if len(sources) > 1:
                raise InputError(f"{path} has labels, and cannot be mixed with other sources.")
            return dataset
    return None


def student_recipe(dataset: Dataset, preset: str | None = None, **changes: Any) -> Recipe:
    """`choose_recipe`, with the preset `footage` by default, and its size fitted to the fish."""
    if preset not in (None, "footage") or changes.get("network") == "faster-rcnn":
        return choose_recipe(preset, **changes)
    shares = [(s.boxes[:, 2:4] - s.boxes[:, :2]).max(axis=1) / max(s.size) for s in dataset.train]
    # Enlarging helps only the smallest fish, and a frame is never more than doubled.
    largest = min(_SIZES[1], 2 * max(max(sample.size) for sample in dataset.train))
    side = min(max(_FISH_LENGTH / np.median(np.concatenate(shares)), _SIZES[0]), largest)
    size = COARSEST_STRIDE * max(2, round(side / COARSEST_STRIDE))
    return choose_recipe("footage", **changes | {"size": changes.get("size") or size})
