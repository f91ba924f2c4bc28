"""What the label readers produce, and the checked data set that is made from it."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fishtrack.errors import InputError

Image = NDArray[Any]  # BGR uint8, which OpenCV's stubs cannot promise
Boxes = NDArray[np.float64]  # rows of x1, y1, x2, y2, class

# A box with this name, and in training this class, is taught neither as a fish nor as background.
UNSURE_NAME, UNSURE = "maybe fish", -1


class Box(NamedTuple):
    name: str
    xyxy: Sequence[float]
    where: str  # follows the file's name in a message, such as ":12"


class Labels(NamedTuple):
    """What one label file says of one image, not yet checked against it."""

    image: Path
    source: Path
    boxes: list[Box]
    drawn_on: tuple[int, int] | None = None
    in_fractions: bool = False


class Sample(NamedTuple):
    """One image, with its width and height, and its boxes in pixels. `unsure` ones may be fish."""

    image: Path
    size: tuple[int, int]
    boxes: Boxes
    unsure: Boxes = np.empty((0, 5))


@dataclass(frozen=True)
class Dataset:
    """Checked samples. `notes` say what was left out or chosen on the user's behalf."""

    classes: tuple[str, ...]
    train: Sequence[Sample]
    held_out: Sequence[Sample]
    notes: tuple[str, ...] = ()
    origin: tuple[str, str] = ("", "auto")  # the path and the label format, to read it again
    teacher: str = ""  # the model that made the labels, if one did

    @property
    def busiest_held_out(self) -> Path:
        return max(self.held_out, key=lambda sample: len(sample.boxes)).image

    @property
    def fingerprint(self) -> str:
        """Changes with the training labels, but not when the folder moves."""
        digest = hashlib.sha256(repr(self.classes).encode())
        for sample in self.train:
            digest.update(
                ascii(sample.image.name).encode() + sample.boxes.tobytes() + sample.unsure.tobytes()
            )
        return digest.hexdigest()


def class_counts(samples: Iterable[Sample], classes: int) -> NDArray[np.int64]:
    """(samples, classes): how many boxes of each class each sample has."""
    return np.array([np.bincount(sample.boxes[:, 4].astype(int), minlength=classes) for sample in samples])


def read_image(path: Path) -> Image:
    """The picture the way up that its EXIF tag says, as labelling tools show it."""
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except (OSError, cv2.error):
        image = None
    if image is None:
        raise InputError(f"{path} cannot be read as an image.")
    return image


def number(value: object) -> float:
    """A finite number. Tools in some locales write a decimal comma."""
    try:
        result = float(str(value).replace(",", "."))
    except ValueError:
        result = math.nan
    if not math.isfinite(result):
        raise InputError(f"{str(value)[:40]!r} is not a number.")
    return result


def stated_size(width: object, height: object) -> tuple[int, int] | None:
    """The image size in a label file. Tools that do not know it leave it out, or write 0."""
    size = round(number(width or 0)), round(number(height or 0))
    return size if min(size) > 0 else None
