"""Folders of images, through OpenCV."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fishtrack.errors import InputError
from fishtrack.video.frames import (
    SAMPLES_FOR_LOOKS,
    Frame,
    FrameSource,
    Image,
    is_coloured,
    to_8_bits,
    white_level,
    with_channels,
)

_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


def list_images(folder: Path) -> list[Path]:
    """A folder's images in natural order, so 2.png before 10.png, without hidden files."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in _SUFFIXES and file.name[0] != ".")
    return sorted(files, key=_natural_order)


class ImageFolder(FrameSource):
    """One image for each frame, all of one size. An unreadable file leaves a gap in the frames."""

    def __init__(self, path: Path, files: list[Path], fps: float) -> None:
        self.path, self.fps, self.length, self.damage = path, fps, len(files), []
        self._files = files
        first = next(self._readable(files), None)
        if first is None:
            raise InputError(f"none of the images in {path} can be read: they are empty or corrupt")
        self.size = first.shape[1], first.shape[0]
        deep = first.dtype != np.uint8
        self._white = white_level(self._readable(self._spread(SAMPLES_FOR_LOOKS))) if deep else 2**16 - 1

    def frames(self, every: int = 1, *, grey: bool = False, also_grey: bool = False) -> Iterator[Frame]:
        self.damage = []
        unreadable = []
        for index in range(0, len(self._files), every):
            if (image := self._image(self._files[index], grey)) is None:
                unreadable.append(index)
            else:
                copy = with_channels(image, grey=True) if also_grey else None
                yield Frame(index, index / self.fps, image, copy)
        if unreadable:
            self.damage.append(
                f"{len(unreadable)} of the images cannot be read and were left out, "
                f"first {self._files[unreadable[0]]} (frame {unreadable[0]})"
            )

    def sample(self, count: int, *, grey: bool = False) -> list[Image]:
        return [image for file in self._spread(count) if (image := self._image(file, grey)) is not None]

    def still(self, index: int, time: float, slack: float = 0.0) -> Image | None:
        return self._image(self._files[index], grey=False) if index < len(self._files) else None

    def has_colour(self) -> bool:
        return any(map(is_coloured, self.sample(SAMPLES_FOR_LOOKS)))

    def _spread(self, count: int) -> list[Path]:
        places = np.unique(np.linspace(0, len(self._files) - 1, count).round().astype(int))
        return [self._files[place] for place in places]

    def _readable(self, files: Iterable[Path]) -> Iterator[NDArray[Any]]:
        return (image for image in map(_read, files) if image is not None)

    def _image(self, file: Path, grey: bool) -> Image | None:
        if (image := _read(file, grey)) is None:
            return None
        if image.shape[1::-1] != self.size:
            raise InputError(
                f"{file} is {image.shape[1]}x{image.shape[0]}, but the first image is "
                f"{self.size[0]}x{self.size[1]}: the frames of one recording have one size"
            )
        return with_channels(image if image.dtype == np.uint8 else to_8_bits(image, self._white), grey=grey)


def _read(file: Path, grey: bool = False) -> NDArray[Any] | None:
    # Not imread, which fails on some Windows paths. Not IMREAD_UNCHANGED, which ignores the rotation tag.
    data = np.fromfile(file, np.uint8)
    channels = cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_ANYCOLOR
    return cv2.imdecode(data, channels | cv2.IMREAD_ANYDEPTH) if data.size else None


def _natural_order(file: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", file.stem.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], file.name
