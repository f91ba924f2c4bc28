"""From a path to the right kind of source."""

from collections.abc import Iterator, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fishtrack.common.options import check_number
from fishtrack.errors import InputError
from fishtrack.formats import find_sequence_info, read_box_file, read_detections
from fishtrack.video.decoding import VideoFile
from fishtrack.video.frames import FrameSource, ask_for_fps
from fishtrack.video.images import ImageFiles, list_images, open_stack
from fishtrack.video.joining import Parts, in_playing_order

Source = str | Path | Sequence[str | Path]

TEXT_SUFFIXES = {".csv", ".gz", ".tsv", ".txt"}


class DetectionsFile:
    """Boxes that were found earlier. It has the attributes of a `FrameSource`, but no pictures."""

    size: tuple[int, int] | None = None

    def __init__(self, path: Path, fps: float | None) -> None:
        self.path = path
        self.damage: list[str] = []
        file = read_box_file(path)
        self._boxes, self.classes = file.boxes, file.classes
        if not len(self._boxes):
            raise InputError(f"{path} holds no detections")
        info = find_sequence_info(path)
        if not (fps := fps or file.fps or info.fps):
            raise ask_for_fps(path)
        self.fps = fps
        self.length = max(self._boxes.length, info.length or 0)

    def detections(self, every: int = 1) -> Iterator[tuple[int, float, NDArray[np.float64]]]:
        """The index, time and boxes of frames 0, every, 2 x every, ..."""
        for index, dets in islice(enumerate(self._boxes.detections(self.length)), 0, None, every):
            yield index, index / self.fps, dets


class SavedDetections(DetectionsFile):
    """A run's detections.npz. `about` is as in `fishtrack.formats.saved.Saved`."""

    def __init__(self, path: Path, fps: float | None) -> None:
        self.path, self.damage = path, []
        self._frames, self._rows, self.about = read_detections(path)
        source, self.classes = self.about["source"], self.about["classes"]
        self.fps, self.length = fps or source["fps"], int(self._frames["frame"].max(initial=-1)) + 1
        self.size = (source["width"], source["height"]) if source["width"] else None
        if fps:
            self._frames["time"] = self._frames["frame"] / fps

    def detections(self, every: int = 1) -> Iterator[tuple[int, float, NDArray[np.float64]]]:
        stop = 0
        for index, time, count in self._frames.tolist():
            stop += count
            if index % every == 0:
                yield index, time, self._rows[stop - count : stop]


def open_source(path: Source, fps: float | None = None) -> FrameSource | DetectionsFile:
    """Open a video, a TIFF stack, a folder of images, a detections file, or a MOTChallenge sequence's folder.

    Args:
        path: what to open; or a list of the files that one recording was split over, in order.
        fps: frames a second. It replaces a video's own clock and a seqinfo.ini's frameRate.
    """
    if fps is not None:
        check_number("fps", fps, 1e-6, 1e6)
    paths = [Path(each).expanduser() for each in ([path] if isinstance(path, str | PathLike) else path)]
    if not paths:
        raise InputError("no recording was given")
    if len(paths) == 1:
        return _open(paths[0], fps)
    parts = []
    for each in in_playing_order(paths):
        if not isinstance(part := _open(each, fps), FrameSource):
            raise InputError(f"{each} holds detections, and only footage can be tracked in several parts")
        parts.append(part)
    return Parts(parts)


def _open(path: Path, fps: float | None) -> FrameSource | DetectionsFile:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_dir():
        return _open_folder(path, fps)
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device: give a file, which can be read more than once")
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty")
    if path.suffix.lower() == ".npz":
        return SavedDetections(path, fps)
    if open_stack(path):
        if not (fps := fps or find_sequence_info(path).fps):
            raise ask_for_fps(path)
        return ImageFiles(path, [path], fps)
    return DetectionsFile(path, fps) if path.suffix.lower() in TEXT_SUFFIXES else VideoFile(path, fps)


def _open_folder(path: Path, fps: float | None) -> FrameSource | DetectionsFile:
    info = find_sequence_info(path)
    for folder in (path / info.image_folder, path):
        if folder.is_dir() and (files := list_images(folder)):
            if not (fps := fps or info.fps):
                raise ask_for_fps(path)
            return ImageFiles(path, files, fps)
    if (detections := path / "det" / "det.txt").is_file():
        return DetectionsFile(detections, fps)
    raise InputError(f"{path} holds no images. To track each video in a folder, use fishtrack batch")
