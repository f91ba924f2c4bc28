"""detections.npz: every box that the detector gave, exactly, so that tracking again needs no detector."""

import json
import shutil
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from struct import pack
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from fishtrack.errors import InputError
from fishtrack.health.posture.marks import MARK, NO_MARKS

FILE, FORMAT = "detections.npz", 1
_PICTURE = "picture_"
_FRAME = np.dtype([("frame", "<i8"), ("time", "<f8"), ("boxes", "<i8")])
_BOX = np.dtype(("<f8", 6))


class Saved(NamedTuple):
    """A run's detections.

    Attributes:
        frames: a record for each tracked frame: its number `frame`, its `time`, and how many `boxes` it has.
        boxes: (N, 6) x1, y1, x2, y2, score, class, frame after frame.
        about: `every`, `classes`, and the `source` and `detector` of the run that found them.
    """

    frames: NDArray[np.void]
    boxes: NDArray[np.float64]
    about: dict[str, Any]


class DetectionsWriter:
    """Takes one frame at a time, and keeps it on disk."""

    def __init__(self, frames: IO[bytes], boxes: IO[bytes], marks: IO[bytes]) -> None:
        self._frames, self._boxes, self._marks = frames, boxes, marks

    def write(self, frame: int, time: float, dets: NDArray[np.float64]) -> None:
        self._frames.write(pack("<qdq", frame, time, len(dets)))
        self._boxes.write(dets.astype(_BOX.base, copy=False).tobytes())

    def write_marks(self, marks: NDArray[np.void]) -> None:
        self._marks.write(marks.tobytes())

    def save(self, path: Path, about: dict[str, Any], pictures: Mapping[int, bytes] | None = None) -> None:
        """`pictures` are JPEGs of a few frames, by their number."""
        with ZipFile(path, "w") as archive:
            for frame, jpeg in (pictures or {}).items():
                with archive.open(f"{_PICTURE}{frame}.npy", "w") as member:
                    np.save(member, np.frombuffer(jpeg, np.uint8))
            with archive.open("about.npy", "w") as member:
                np.save(member, json.dumps({"format": FORMAT, **about}))
            spools = [("frames", self._frames, _FRAME), ("boxes", self._boxes, _BOX)]
            spools += [("marks", self._marks, MARK)] if self._marks.tell() else []
            for name, spool, row in spools:
                shape = (spool.tell() // row.itemsize, *row.shape)
                header = {
                    "descr": np.lib.format.dtype_to_descr(row.base),
                    "fortran_order": False,
                    "shape": shape,
                }
                spool.seek(0)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(member, header)
                    shutil.copyfileobj(spool, member)


@contextmanager
def spooled_detections(folder: Path) -> Iterator[DetectionsWriter]:
    with (
        TemporaryFile(dir=folder) as frames,
        TemporaryFile(dir=folder, buffering=2**20) as boxes,
        TemporaryFile(dir=folder) as marks,
    ):
        yield DetectionsWriter(frames, boxes, marks)


def read_detections(path: str | Path) -> Saved:
    """Read a detections.npz."""
    with _opened(path) as (archive, about):
        frames, boxes = archive["frames"], archive["boxes"]
        if frames.dtype != _FRAME or boxes.shape != (frames["boxes"].sum(), 6):
            raise ValueError
    return Saved(frames, boxes, about)


def read_about(path: str | Path) -> dict[str, Any]:
    """Only the `about` of a detections.npz."""
    with _opened(path) as (_, about):
        return about


def read_pictures(path: str | Path) -> dict[int, bytes]:
    """The JPEGs in a detections.npz, by frame. The first release kept none."""
    with _opened(path) as (archive, _):
        names = [name for name in archive.files if name.startswith(_PICTURE)]
        return {int(name.removeprefix(_PICTURE)): archive[name].tobytes() for name in names}


def read_marks(path: str | Path) -> NDArray[np.void]:
    """What the pictures showed of the bodies. Most runs have no marks, and the first release kept none."""
    with _opened(path) as (archive, _):
        marks = archive["marks"] if "marks" in archive.files else NO_MARKS
        if marks.dtype != MARK or marks.ndim != 1:
            raise ValueError
        return marks


def sample_detections(
    path: str | Path, wanted: Collection[int], count: int
) -> list[tuple[int, float, NDArray[np.float64]]]:
    """The number, time and boxes of only the `wanted` frames, or else of `count` from all over."""
    with _opened(path) as (archive, _), archive.zip.open("boxes.npy") as member:
        frames, found = archive["frames"], []
        np.lib.format.read_magic(member)
        np.lib.format.read_array_header_1_0(member)
        starts = member.tell() + _BOX.itemsize * (np.cumsum(frames["boxes"]) - frames["boxes"])
        spread = (2 * np.arange(count) + 1) * len(frames) // (2 * count)
        for place in np.unique(frames["frame"].searchsorted([*wanted]) if wanted else spread):
            frame, time, boxes = frames[place].tolist()
            member.seek(starts[place])
            values = np.frombuffer(member.read(boxes * _BOX.itemsize), "<f8")
            found.append((frame, time, values.reshape(-1, 6)))
    return found


@contextmanager
def _opened(path: str | Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    try:
        with Path(path).open("rb") as file, np.load(file) as archive:
            about = json.loads(archive["about"].item())
            if about["format"] != FORMAT:
                raise InputError(f"{path} has format {about['format']}, and this fishtrack reads {FORMAT}")
            yield archive, about
    except InputError:
        raise
    except (BadZipFile, EOFError, LookupError, TypeError, ValueError, zlib.error):
        raise InputError(f"{path} is damaged, or is not a detections.npz that fishtrack wrote") from None
