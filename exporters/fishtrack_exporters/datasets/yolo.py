"""YOLO labels: a text file for each image, with a class number and a box or polygon on each line."""

import re
from pathlib import Path

from fishtrack.errors import InputError
from fishtrack_exporters.datasets.folder import Folder, read_lines, read_text
from fishtrack_exporters.datasets.records import Box, Labels, number

_NAME_LISTS = ("classes.txt", "labels.txt", "_classes.txt")
_LARGEST_FRACTION = 1.5  # a box may overhang the edge a little


def find(folder: Folder) -> list[Path]:
    return [file for file in folder.files(".txt") if folder.images_named(file.stem)]


def read(files: list[Path], folder: Folder) -> list[Labels]:
    names = _class_names(folder)
    folder.declared_classes += names.values()
    has_keypoints = "kpt_shape" in folder.description
    found = []
    for file in files:
        with folder.reading(file):
            boxes = []
            for line_number, line in enumerate(read_text(file).splitlines(), 1):
                if fields := _fields(line):
                    with folder.reading(file, where := f":{line_number}"):
                        xyxy = _bounds(fields[1 : 5 if has_keypoints else None])
                        boxes.append(Box(_name(fields[0], names), xyxy, where))
            if image := folder.image_for(file, file.stem):
                found.append(Labels(image, file, boxes, in_fractions=True))
    return found


def _class_names(folder: Folder) -> dict[float, str]:
    """By class number. Empty if the data set has no list."""
    if names := folder.description.get("names"):
        if isinstance(names, str):
            raise InputError(f"`names` in the .yaml file must be a list, such as [{names}].")
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        return {number(index): str(name) for index, name in numbered}
    files = [file for file in folder.files(".txt") if file.name.lower() in _NAME_LISTS]
    longest: list[str] = []
    for file in (*files, *folder.files(".names", ".labels")):
        with folder.reading(file):
            # labelImg keeps a list in each folder, and adds to it as classes turn up.
            shorter, longest = sorted((longest, read_lines(file)), key=len)
            if longest[: len(shorter)] != shorter:
                raise InputError("disagrees with another list of class names in the data set.")
    folder.refuse_problems()
    return dict(enumerate(longest))


def _fields(line: str) -> list[str]:
    """Split at spaces if there are enough of them, so that a decimal comma stays inside its number."""
    text = line.partition("#")[0]
    fields = text.split() if len(text.split()) >= 5 else re.split(r"[\s,;]+", text)
    return [field.strip(",;") for field in fields if field.strip(",;")]


def _name(field: str, names: dict[float, str]) -> str:
    index = number(field)
    if not names:
        if index:
            raise InputError(f"class {field} has no name. List the names in classes.txt, one on each line.")
        return "fish"
    if index not in names:
        raise InputError(
            f"there is no class {field}: the {len(names)} names are numbered from {min(names):g}."
        )
    return names[index]


def _bounds(fields: list[str]) -> tuple[float, float, float, float]:
    values = [number(field) for field in fields]
    if len(values) == 5:  # a score or a track id follows the box
        del values[4]
    if len(values) < 4 or len(values) % 2:
        raise InputError(f"expected a class and 4 numbers, or a polygon, but found {len(fields) + 1} values.")
    if abs(largest := max(values, key=abs)) > _LARGEST_FRACTION:
        raise InputError(f"{largest:g} is not a fraction of the image. YOLO labels run from 0 to 1.")
    if len(values) > 4:
        return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    x, y, width, height = values
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
