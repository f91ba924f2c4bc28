"""`labelling.json`: the sampled frames and what the teacher saw in each, from which the work resumes."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from fishtrack.common.staging import replace_file
from fishtrack.detectors import Rows
from fishtrack.errors import InputError

_VERSION = 1


@dataclass
class Still:
    """A sampled frame. `time` is in seconds, and None for a photo.

    Attributes:
        burst: Its burst's number within the source.
        boxes: The teacher's x1, y1, x2, y2, score, once it has looked.
    """

    file: str
    burst: int
    time: float | None
    boxes: list[list[float]] | None = None

    @property
    def rows(self) -> Rows:
        return np.array(self.boxes, float).reshape(-1, 5)


@dataclass
class Footage:
    """What has been done for one source. `tiles` is how many of OWL-ViT's span a frame's longer side."""

    name: str
    key: str
    stills: list[Still] = field(default_factory=list)
    teacher: str | None = None
    tiles: int = 1
    asked: int | None = None  # frames, if the user said


def save_record(footage: list[Footage], path: Path) -> None:
    content = {"version": _VERSION, "sources": [asdict(each) for each in footage]}
    replace_file(path, json.dumps(content).encode())


def load_record(path: Path) -> list[Footage]:
    try:
        content = json.loads(path.read_bytes())
        if (version := content["version"]) == _VERSION:
            return [
                Footage(**{**each, "stills": [Still(**still) for still in each["stills"]]})
                for each in content["sources"]
            ]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or is not fishtrack's. Choose a new folder with -o.") from None
    raise InputError(f"{path} has format version {version!r}, and this fishtrack reads {_VERSION}.")
