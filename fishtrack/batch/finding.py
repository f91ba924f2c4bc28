"""Which recordings a folder holds, and what each one's results are called."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from fishtrack.errors import InputError
from fishtrack.video.images import list_images
from fishtrack.video.run.files import DETECTIONS, RECORD, VIDEO

_VIDEO_SUFFIXES = {
    *(".3gp", ".asf", ".avi", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mkv"),
    *(".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"),
}


def find_recordings(folder: Path, output: Path, *, with_images: bool) -> dict[str, Path]:
    """Each recording under `folder`, by the name of its results' folder in `output`."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder" + (": use fishtrack track" if folder.exists() else ""))
    # With no footage, the folder may be an earlier batch's results, to be tracked again.
    found = sorted(_footage(folder, output, with_images)) or sorted(folder.glob(f"*/**/{DETECTIONS}"))
    if not found:
        raise InputError(f"{folder} holds no videos. Folders of images count if --fps is given")
    places = [(path.parent if path.name == DETECTIONS else path).relative_to(folder) for path in found]
    stems = [place.with_suffix("") if (folder / place).is_file() else place for place in places]
    # a.mp4 and a.avi keep their suffixes, also if only a disk that ignores case would confuse them.
    uses = Counter(stem.as_posix().casefold() for stem in stems)
    return {
        (stem if uses[stem.as_posix().casefold()] == 1 else place).as_posix(): path
        for path, place, stem in zip(found, places, stems, strict=True)
    }


def _footage(top: Path, output: Path, with_images: bool) -> Iterator[Path]:
    for name, folders, files in os.walk(top, onerror=_refuse):
        folder = Path(name)
        if folder != top and ("seqinfo.ini" in files or (with_images and len(list_images(folder)) > 1)):
            yield folder
        if "seqinfo.ini" in files and folder != top:
            folders.clear()
            continue
        folders[:] = [each for each in folders if each[0] != "." and (folder / each).resolve() != output]
        for file in files:
            is_ours = file == VIDEO and RECORD in files
            if Path(file).suffix.lower() in _VIDEO_SUFFIXES and file[0] != "." and not is_ours:
                yield folder / file


def _refuse(error: OSError) -> None:
    raise InputError(f"cannot look into {error.filename}: {error.strerror}")
