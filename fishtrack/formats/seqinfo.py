"""The seqinfo.ini of a MOTChallenge sequence."""

import configparser
import math
from dataclasses import dataclass
from pathlib import Path

from fishtrack.errors import InputError
from fishtrack.formats.mot import MOST_FRAMES


@dataclass(frozen=True)
class SequenceInfo:
    """What a seqinfo.ini says. `fps`, `length` and `count` are frameRate, seqLength and fishCount."""

    fps: float | None = None
    length: int | None = None
    count: int | None = None
    image_folder: str = "img1"


def read_sequence_info(path: str | Path) -> SequenceInfo:
    """Read a seqinfo.ini."""
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    try:
        # Stripped, because configparser would join an indented line to the value above it.
        parser.read_file(map(str.strip, Path(path).read_text(encoding="utf-8-sig").splitlines()), str(path))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (OSError, configparser.Error) as error:
        raise InputError(f"cannot read {path}: {' '.join(str(error).split())}") from None
    values = {key: text.strip("\"'") for section in parser.values() for key, text in section.items()}

    def number(key: str, *, whole: bool) -> float | None:
        if not (text := values.get(key.lower())):
            return None
        try:
            value = int(text) if whole else float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not 0 < value <= MOST_FRAMES:
            kind = "a whole number" if whole else "a number"
            raise InputError(f"{path}: {key} must be {kind} above 0 and up to {MOST_FRAMES:,}, not {text!r}")
        return value

    length, count = (number(key, whole=True) for key in ("seqLength", "fishCount"))
    return SequenceInfo(
        fps=number("frameRate", whole=False),
        length=int(length) if length else None,
        count=int(count) if count else None,
        image_folder=values.get("imdir", "img1"),
    )


def find_sequence_info(source: Path) -> SequenceInfo:
    """The seqinfo.ini of a folder or file: in it or beside it, or above det/, gt/ or the images."""
    folder = source.resolve() if source.is_dir() else source.resolve().parent
    if (folder / "seqinfo.ini").is_file():
        return read_sequence_info(folder / "seqinfo.ini")
    if (folder.parent / "seqinfo.ini").is_file():
        info = read_sequence_info(folder.parent / "seqinfo.ini")
        if folder.name in ("det", "gt", info.image_folder):
            return info
    return SequenceInfo()
