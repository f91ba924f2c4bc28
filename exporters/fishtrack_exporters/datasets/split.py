"""Divides samples into those to train on and those to score on."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from fishtrack.errors import InputError
from fishtrack_exporters.datasets.folder import Folder, read_lines, shared_ending, words
from fishtrack_exporters.datasets.records import Sample, class_counts

_SIDES = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_STRETCHES = 5  # one of them is held out
_LONGEST_GAP = 10  # images
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-(?=.)")  # Label Studio's, which would shuffle the frames


def divide(
    samples: Sequence[Sample], sources: Sequence[Path], folder: Folder
) -> tuple[list[Sample], list[Sample]]:
    """The data set's own split if it has one. `sources` are the samples' label files."""
    listed = _described_sides(folder) or _listed_sides(folder)
    folder.refuse_problems()
    sides: dict[str | None, list[Sample]] = {"train": [], "val": [], "test": [], None: []}
    for sample, source in sorted(zip(samples, sources, strict=True), key=lambda pair: _in_order(pair[0])):
        side = _side_by_path(sample, source, folder)
        if listed:
            side = listed.get(sample.image, "test" if side == "test" else None)
        sides[side].append(sample)
    train, held_out = sides["train"], sides["val"] or sides["test"]
    if train:
        folder.note_some("Left out images in no part of the split", [s.image for s in sides[None]])
    elif held_out and sides[None]:
        train = sides[None]
    else:
        train, held_out = sorted(samples, key=_in_order), []
    if not held_out:
        train, held_out = _hold_out_a_stretch(train, folder)
    for part, name in ((train, "training"), (held_out, "held-out")):
        if not any(len(sample.boxes) for sample in part):
            raise InputError(f"None of the {len(part)} {name} images in {folder.root} has a box.")
    return train, held_out


def side_named_in(path: Path) -> str | None:
    """The last such word wins: `train_data/val2017` is for validation."""
    return next((_SIDES[word] for word in reversed(words(path)) if word in _SIDES), None)


def _side_by_path(sample: Sample, source: Path, folder: Folder) -> str | None:
    labels = source.relative_to(folder.root)
    # A COCO file is named after its side, and the others after their image.
    by_labels = side_named_in(labels if source.suffix.lower() == ".json" else labels.parent)
    return by_labels or side_named_in(sample.image.parent.relative_to(folder.root))


def _described_sides(folder: Folder) -> dict[Path, str]:
    """From a YOLO `.yaml` file, whose paths are often those of another computer."""
    places = {*folder.files(".txt"), *(parent for image in folder.images for parent in image.parents)}
    places = {place for place in places if place.is_relative_to(folder.root)}
    sides = {}
    for side in ("test", "val", "train"):  # what is listed twice is trained on, and never scored
        entries = folder.description.get(side) or []
        for entry in [entries] if isinstance(entries, str) else entries:
            place = _place(str(entry), places)
            if place is None and side != "test":
                raise InputError(
                    f"The .yaml file has `{side}: {entry}`, but no such images are in {folder.root}."
                )
            if place:
                sides.update(dict.fromkeys(_images_in(place, folder), side))
    return sides if "train" in sides.values() else {}


def _place(entry: str, places: set[Path]) -> Path | None:
    """The one of `places` that shares the longest ending with the entry."""
    wanted = PureWindowsPath(entry)
    best = min(places, key=lambda place: (-shared_ending(place, wanted), len(place.parts), place))
    if not wanted.parts:  # "."
        return best
    shared = shared_ending(best, wanted)
    rivals = sum(shared_ending(place, wanted) == shared for place in places) - 1
    return best if shared == len(wanted.parts) or (shared and not rivals) else None


def _listed_sides(folder: Folder) -> dict[Path, str]:
    """From `train.txt` and its fellows, as in Darknet and in VOC's ImageSets/Main."""
    lists = [file for file in folder.files(".txt") if file.stem.lower() in _SIDES]
    lists = [file for file in lists if file.parent.name == "Main"] or lists
    sides = {}
    for name in ("trainval", "test", "testing", "val", "valid", "validation", "train", "training"):
        for file in lists:
            if file.stem.lower() == name:
                sides.update(dict.fromkeys(_images_in(file, folder), _SIDES[name]))
    return sides if "train" in sides.values() else {}


def _images_in(place: Path, folder: Folder) -> list[Path]:
    """Those under a folder, or those that a text file lists."""
    if place.is_dir():
        return [image for image in folder.images if image.is_relative_to(place)]
    with folder.reading(place):
        return [image for line in read_lines(place) if (image := folder.image_for(place, line))]
    return []


def _in_order(sample: Sample) -> list[str]:
    """A sort key that puts the frames of a video in order, with frame 9 before frame 10."""
    name = _UPLOAD_PREFIX.sub("", sample.image.name)
    return [word.zfill(20) if word.isdigit() else word for word in words(sample.image.parent / name)]


def _hold_out_a_stretch(samples: list[Sample], folder: Folder) -> tuple[list[Sample], list[Sample]]:
    """Neighbouring frames look alike, so scattering the held-out ones would flatter the scores."""
    if len(samples) < _STRETCHES:
        raise InputError(
            f"{folder.root} has {len(samples)} labelled images. At least {_STRETCHES} are needed."
        )
    counts = class_counts(samples, 1 + int(max(sample.boxes[:, 4].max(initial=0) for sample in samples)))

    def imbalance(stretch: NDArray[np.int64]) -> float:
        shares = counts[stretch].sum(axis=0) / counts.sum(axis=0).clip(min=1)
        return float(np.square(shares - 1 / _STRETCHES).sum().round(9))

    stretch = min(reversed(np.array_split(np.arange(len(samples)), _STRETCHES)), key=imbalance)
    start, stop = stretch[0], stretch[-1] + 1
    gap = min(_LONGEST_GAP, len(samples) // 25)
    train, held_out = samples[: max(0, start - gap)] + samples[stop + gap :], samples[start:stop]
    folder.notes.append(
        f"No split is given, so {folder.short(held_out[0].image)} to {folder.short(held_out[-1].image)} are "
        f"held out, and {len(samples) - len(train) - len(held_out)} neighbours of theirs are unused."
    )
    return train, held_out
