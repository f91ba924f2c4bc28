"""COCO labels: one JSON file for many images."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fishtrack.errors import InputError
from fishtrack_exporters.datasets.folder import Folder, read_text
from fishtrack_exporters.datasets.records import Box, Labels, number, stated_size
from fishtrack_exporters.datasets.split import side_named_in


def find(folder: Folder) -> list[Path]:
    files = []
    for file in folder.files(".json"):
        with folder.reading(file):
            text = read_text(file)
            if '"images"' in text and '"category_id"' in text:
                files.append(file)
    # A file of all labels often lies beside the train and val files that were cut from it.
    sides = {file: side_named_in(file.relative_to(folder.root)) for file in files}
    return [file for file in files if sides[file]] if "train" in sides.values() else files


def read(files: list[Path], folder: Folder) -> list[Labels]:
    found = []
    for file in files:
        with _entry(folder, file):
            try:
                content = json.loads(read_text(file))
            except json.JSONDecodeError as error:
                folder.problem(file, f"is not valid JSON: {error.msg}.", f":{error.lineno}:{error.colno}")
            else:
                found += _read_file(file, content, folder)
    return found


def _read_file(file: Path, content: Any, folder: Folder) -> list[Labels]:
    names = {_id(category["id"]): str(category.get("name") or "") for category in content["categories"]}
    folder.declared_classes += names.values()
    boxes: dict[str, list[Box]] = {}
    found, missing, crowds = [], [], []
    for index, entry in enumerate(content["images"]):
        with _entry(folder, file, f", images[{index}]"):
            if (image_id := _id(entry["id"])) in boxes:
                raise InputError(f"another image has the id {image_id} too.")
            boxes[image_id] = []
            if image := folder.image_for(file, entry["file_name"]):
                size = stated_size(entry.get("width"), entry.get("height"))
                found.append(Labels(image, file, boxes[image_id], size))
            else:
                missing.append(entry["file_name"])
    for index, entry in enumerate(content["annotations"]):
        with _entry(folder, file, where := f", annotations[{index}]"):
            if (image_id := _id(entry["image_id"])) not in boxes:
                raise InputError(f"no image has the id {image_id}.")
            if (category := _id(entry["category_id"])) not in names:
                raise InputError(f"no category has the id {category}.")
            if entry.get("iscrowd") in (1, "1"):
                crowds.append(f"annotations[{index}]")
            else:
                boxes[image_id].append(Box(names[category], _corners(entry["bbox"]), where))
    if missing and not found:
        raise InputError(f"none of its images, such as {missing[0]}, is in the data set's folder.")
    folder.note_some(f"Left out images that {file.name} lists but the folder lacks", missing)
    folder.note_some(f"Left out crowd regions in {file.name}", crowds)
    return found


def _id(value: object) -> str:
    """The same for 1, 1.0 and "1"."""
    return str(value).removesuffix(".0")


def _corners(bbox: Any) -> tuple[float, float, float, float]:
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise InputError(f"bbox must be [x, y, width, height], not {bbox}.")
    x, y, width, height = map(number, bbox)
    if max(x + width, y + height) <= 1.01 and width * height > 0:
        raise InputError(f"bbox {bbox} looks like fractions of the image. COCO boxes are in pixels.")
    return x, y, x + width, y + height


@contextmanager
def _entry(folder: Folder, file: Path, where: str = "") -> Iterator[None]:
    with folder.reading(file, where):
        try:
            yield
        except KeyError as error:
            raise InputError(f"{error} is missing.") from None
        except (TypeError, AttributeError) as error:
            raise InputError(f"is not laid out as COCO's detection format ({error}).") from None
