"""Videos, cameras and folders of photos, each as bursts of frames from which to choose."""

import hashlib
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from threading import Event
from typing import NamedTuple

import numpy as np

from fishtrack.common.options import check_number
from fishtrack.errors import FishtrackError, InputError
from fishtrack.monitor.camera import STREAM_SCHEMES, Camera, is_device, is_stream
from fishtrack.video.decoding import VideoFile
from fishtrack.video.frames import Frame
from fishtrack.video.run.fingerprints import identify
from fishtrack_exporters.datasets.folder import Folder
from fishtrack_exporters.datasets.records import read_image

Burst = list[Frame]

BURST = 3  # frames: the fewest in which a miss or a flicker is outvoted
STEP = 0.1  # seconds between them
_LONGEST_DECODED = 3000  # frames; in a longer video it is quicker to seek
_PATIENCE = 20.0  # seconds without a picture from a camera


class Source(NamedTuple):
    """Where frames come from. Neither `name` nor `key` holds any part of a camera's address.

    Attributes:
        key: Is the same for the same footage, wherever it lies.
        bursts: Given a count, yields up to that many, from start to end. Each has its place, from 0 to 1.
        burst: How many frames a burst has.
        notes: What had to be left out, once the bursts have been read.
    """

    name: str
    key: str
    bursts: Callable[[int], Iterator[tuple[float, Burst]]]
    burst: int
    notes: Callable[[], Sequence[str]] = tuple


def open_sources(given: Sequence[str | Path], duration: float | None, output: Path) -> list[Source]:
    """Check every source before any is read. `duration` is in seconds, for each camera."""
    if not given:
        raise InputError("Give a video, a camera's address or a folder of photos.")
    if duration is not None:
        check_number("duration", duration, 1, math.inf)
        if not any(is_camera(str(each)) for each in given):
            raise InputError("--duration is for a camera. Frames are taken from all over a video.")
    return [
        _camera(str(each), number, duration) if is_camera(str(each)) else _on_disk(Path(each), output)
        for number, each in enumerate(given, 1)
    ]


def is_camera(source: str) -> bool:
    # An address that lacks its scheme must not be quoted as a missing file, password and all.
    looks_like_one = is_stream(source) or is_device(source) or "@" in source
    return looks_like_one and not (Path(source).is_file() or Path(source).is_dir())


def _on_disk(path: Path, output: Path) -> Source:
    path = path.expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    return _photos(path, output) if path.is_dir() else _video(path)


def _video(path: Path) -> Source:
    video = VideoFile(path)
    every = max(1, round(STEP * video.fps))
    length = video.length or sum(every for _ in video.frames(every, grey=True))
    seconds = length / video.fps

    def bursts(count: int) -> Iterator[tuple[float, Burst]]:
        sought = _sought(video, every, seconds, count) if length > _LONGEST_DECODED else iter(())
        first = next(sought, None)  # there is none if the video is short, or has no index to seek in
        return chain([first], sought) if first else _cut(video.frames(every), seconds, count)

    return Source(path.name, identify(path)["contents"], bursts, BURST, lambda: video.damage)


def _sought(video: VideoFile, every: int, seconds: float, count: int) -> Iterator[tuple[float, Burst]]:
    """Bursts from key frames, which cost least. Where those are too few, decoding goes on from the last."""
    frames: Iterator[Frame] = iter(())
    reached = -math.inf
    for number in range(count):
        due = seconds * number / count
        from_key = video.frames_near(due, every)
        if (key := next(from_key, None)) and key.time > reached:
            frames, due = chain([key], from_key), key.time
        if burst := list(islice((frame for frame in frames if frame.time >= due), BURST)):
            reached = burst[-1].time
            yield number / count, burst


def _cut(frames: Iterable[Frame], seconds: float, count: int) -> Iterator[tuple[float, Burst]]:
    """Bursts that start at even intervals, or back to back if there is no room between them."""
    burst: Burst = []
    due = 0.0
    for frame in frames:
        if burst or frame.time >= due:
            burst.append(frame)
        if len(burst) == BURST:
            yield burst[0].time / seconds, burst
            due, burst = (math.floor(burst[0].time * count / seconds) + 1) * seconds / count, []


def _photos(path: Path, output: Path) -> Source:
    folder = Folder(path)
    own = output.resolve()
    files = [file for file in folder.images if own == folder.root or not file.is_relative_to(own)]
    if own == folder.root:
        raise InputError(f"{path} holds the photos. Choose another folder for the results with -o.")
    if not files:
        raise InputError(f"{path} holds no photos. To train on the videos in it, name them: {path / '*.mp4'}")

    def bursts(count: int) -> Iterator[tuple[float, Burst]]:
        unreadable = []
        for index in np.unique(np.linspace(0, len(files) - 1, count).round().astype(int)).tolist():
            with suppress(InputError):
                yield index / len(files), [Frame(index, math.nan, read_image(files[index]))]
                continue
            unreadable.append(files[index])
        folder.note_some("Left out files that cannot be read as images", unreadable)

    key = hashlib.sha256(ascii([(file.name, file.stat().st_size) for file in files]).encode()).hexdigest()
    return Source(folder.root.name, key, bursts, 1, lambda: folder.notes)


def _camera(address: str, number: int, duration: float | None) -> Source:
    name = f"camera {number}"
    if not is_device(address):
        scheme, _, rest = address.partition("://")
        if scheme.lower() not in STREAM_SCHEMES:
            starts = " or ".join(f"{each}://" for each in STREAM_SCHEMES)
            raise InputError(f"Source {number} is no file, and a camera's address starts with {starts}.")
        address = f"{scheme.lower()}://{rest}"  # FFmpeg knows the lower case only
    if duration is None:
        raise InputError("Say for how many seconds to film the camera, such as --duration 600.")

    def bursts(count: int) -> Iterator[tuple[float, Burst]]:
        return _cut(_filmed(address, name, duration, notes), duration, count)

    notes: list[str] = []
    return Source(name, "camera", bursts, BURST, lambda: notes)


def _filmed(address: str, name: str, duration: float, notes: list[str]) -> Iterator[Frame]:
    """A frame every `STEP`, with its time from the first. The camera connects again if it is cut off."""
    camera, first, start = Camera(address, Event()), None, time.monotonic()
    camera.start()
    try:
        while time.monotonic() - start < (_PATIENCE if first is None else duration):
            time.sleep(STEP)
            if frame := camera.take():
                if first is None:
                    first, start = frame.time, time.monotonic()
                latest = frame.time - first
                yield Frame(frame.index, latest, frame.image)
    finally:
        camera.stop()
    if first is None:
        raise FishtrackError(
            f"No picture came from {name}: {camera.trouble}. In a password, write / as %2F and # as %23."
        )
    if duration - latest > _PATIENCE:
        notes.append(f"{name} sent pictures for only {latest:.0f} s: {camera.trouble}.")
