"""Reads labelled images in the YOLO, COCO and Pascal VOC formats. It needs no PyTorch."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from fishtrack.errors import InputError
from fishtrack_exporters.datasets import coco, split, voc, yolo
from fishtrack_exporters.datasets.folder import Folder
from fishtrack_exporters.datasets.records import UNSURE, UNSURE_NAME, Dataset, Labels, Sample, read_image

__all__ = ["Dataset", "NoLabelsError", "Sample", "read_dataset", "read_image"]

_READERS = {"coco": coco, "voc": voc, "yolo": yolo}
_SMALLEST_SHARE_INSIDE = 0.25  # tools let a box overhang the edge, but not by this much


class NoLabelsError(InputError):
    """The folder has no label file of any format."""


def read_dataset(path: Path, label_format: str = "auto") -> Dataset:
    """Read and check a folder of images and labels, or a YOLO data set's `.yaml` file.

    Raises:
        InputError: Listing the bad labels by file and line.
    """
    if label_format not in ("auto", *_READERS):
        raise InputError(f"The label format is yolo, coco, voc or auto, not {label_format!r}.")
    folder = Folder(path)
    labelled = _one_for_each_image(_read_labels(folder, label_format), folder)
    classes = _classes(labelled, folder)
    with ThreadPoolExecutor() as pool:
        sizes = list(pool.map(_size, (labels.image for labels in labelled)))
    samples = [_sample(labels, size, classes, folder) for labels, size in zip(labelled, sizes, strict=True)]
    folder.refuse_problems()
    if not any(len(sample.boxes) for sample in samples):
        raise InputError(f"The label files in {folder.root} hold no boxes.")
    train, held_out = split.divide(samples, [labels.source for labels in labelled], folder)
    origin = (str(path.resolve()), label_format)
    return Dataset(tuple(classes.values()), train, held_out, tuple(folder.notes), origin)


def _read_labels(folder: Folder, label_format: str) -> list[Labels]:
    if label_format == "auto" and folder.description:
        label_format = "yolo"
    files = {
        name: found
        for name, reader in _READERS.items()
        if label_format in ("auto", name) and (found := reader.find(folder))
    }
    if not files:
        folder.refuse_problems()
        raise NoLabelsError(
            f"Found {len(folder.images)} images in {folder.root}, but no labels for them. Expected YOLO .txt "
            "or Pascal VOC .xml files named after the images, or a COCO .json file."
        )
    chosen = "coco" if "coco" in files else max(files, key=lambda name: len(files[name]))
    if len(files) > 1:
        folder.notes.append(f"Found {' and '.join(files)} labels, and read {chosen}. --format chooses.")
    return _READERS[chosen].read(files[chosen], folder)


def _one_for_each_image(found: Sequence[Labels], folder: Folder) -> list[Labels]:
    by_image: dict[Path, Labels] = {}
    for labels in found:
        if (first := by_image.setdefault(labels.image, labels)) is not labels:
            image, other = folder.short(labels.image), folder.short(first.source)
            folder.problem(labels.source, f"labels {image}, which {other} labels too. Keep one.")
    # An image that nobody has labelled may well show fish, so it must not be taught as empty water.
    folder.note_some("Left out images with no label file", [i for i in folder.images if i not in by_image])
    return list(by_image.values())


def _key(name: str) -> str:
    return " ".join(name.split()).casefold()


def _classes(labelled: Sequence[Labels], folder: Folder) -> dict[str, str]:
    """The classes that have a box, in the declared order or else sorted. `Fish` and `fish` are one class."""
    used = {box.name for labels in labelled for box in labels.boxes if _key(box.name) != UNSURE_NAME}
    classes: dict[str, str] = {}
    for name in (*(name for name in folder.declared_classes if name in used), *sorted(used)):
        classes.setdefault(_key(name), " ".join(name.split()))
    unused = [
        name for name in dict.fromkeys(folder.declared_classes) if _key(name) not in (*classes, UNSURE_NAME)
    ]
    folder.note_some("Left out classes with no box", unused)
    return classes


def _size(image: Path) -> tuple[int, int] | None:
    """Width and height. The whole image is decoded, so that a broken one cannot stop training later."""
    try:
        height, width = read_image(image).shape[:2]
    except InputError:
        return None
    return width, height


def _sample(labels: Labels, size: tuple[int, int] | None, classes: dict[str, str], folder: Folder) -> Sample:
    if size is None:
        folder.problem(labels.image, "cannot be read as an image.")
        return Sample(labels.image, (0, 0), np.empty((0, 5)))
    if labels.drawn_on not in (None, size):
        folder.problem(
            labels.source,
            "the boxes were drawn on {}x{} pixels, but {} is {}x{}. Was it resized or turned?".format(
                *labels.drawn_on, folder.short(labels.image), *size
            ),
        )
    rows, class_ids = [], {key: index for index, key in enumerate(classes)} | {UNSURE_NAME: UNSURE}
    for box in labels.boxes:
        corners = np.sort(np.reshape(box.xyxy, (2, 2)), axis=0) * (size if labels.in_fractions else 1)
        inside = corners.clip(0, size)
        area = np.diff(corners, axis=0).prod()
        if not _key(box.name):
            folder.problem(labels.source, "the box's class has no name.", box.where)
        elif area == 0:
            folder.notes.append(f"{folder.short(labels.source)}{box.where}: left out a box with no area.")
        elif np.diff(inside, axis=0).prod() < _SMALLEST_SHARE_INSIDE * area:
            folder.problem(labels.source, "the box lies outside the {}x{} image.".format(*size), box.where)
        else:
            rows.append((*inside.ravel().tolist(), class_ids[_key(box.name)]))
    boxes = np.array(list(dict.fromkeys(rows))).reshape(-1, 5)
    return Sample(labels.image, size, boxes[boxes[:, 4] != UNSURE], boxes[boxes[:, 4] == UNSURE])
