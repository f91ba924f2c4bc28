"""What a run found, for the user and for run.json."""

import hashlib
import json
import platform
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from fishtrack.detectors import Detector
from fishtrack.sequence import Crossing
from fishtrack.tracker import Tracker
from fishtrack.video.frames import FrameSource, as_clock
from fishtrack.video.settings import DetectorSettings, Settings
from fishtrack.video.sources import DetectionsFile

FORMAT = 1  # of run.json, and of the CSV files beside it
_CROSSINGS_SHOWN = 5
_PACKAGES = (
    "fishtrack",
    "numpy",
    "numba",
    "av",
    "opencv-python",
    "onnxruntime",
    "onnxruntime-gpu",
    "openvino",
)


@dataclass
class Summary:
    """The outcome of `track_video`. `str(summary)` is what the command prints.

    Attributes:
        frames: how many were tracked.
        duration: seconds of the recording that they cover.
        ids: how many different ids were given.
        boxes, filled: rows of tracks.csv, and how many of them were predicted or filled in.
        crossings: least sure first, with the source's own frame numbers.
        warnings: damage to the source, and detections that had to be skipped.
        elapsed: seconds that the run took.
    """

    detector: str
    method: str
    refined: bool
    frames: int = 0
    duration: float = 0.0
    ids: int = 0
    boxes: int = 0
    filled: int = 0
    crossings: list[Crossing] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    elapsed: float = 0.0
    files: list[Path] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"Tracked {self.frames:,} frames ({as_clock(self.duration)}) in {self.elapsed:.1f} s."
        yield f"  Detector  {self.detector}"
        yield f"  Method    {self.method}{', refined' if self.refined else ''}"
        yield (
            f"  Fish      {self.ids:,} ids, {self.boxes / max(self.frames, 1):.1f} in a frame on average"
            + (f", {self.filled / self.boxes:.1%} of boxes filled in" if self.filled else "")
        )
        if self.crossings:
            yield f"Least sure crossings, of {len(self.crossings):,}:"
        for frame, time, (first, second), confidence in self.crossings[:_CROSSINGS_SHOWN]:
            yield f"  {as_clock(time):>9}  frame {frame:<7} ids {first} and {second}, {confidence:.0%} sure"
        yield f"Wrote {', '.join(map(str, self.files))}"


def write_record(
    path: Path,
    source: FrameSource | DetectionsFile,
    detector: Detector | DetectorSettings | None,
    settings: Settings,
    tracker: Tracker,
    summary: Summary,
) -> None:
    """Write run.json: enough to tell how the results beside it were made."""
    width, height = source.size or (None, None)
    record = {
        "format": FORMAT,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"python": platform.python_version(), **dict(_installed_versions())},
        "source": {"path": source.path.absolute(), "width": width, "height": height, "fps": source.fps},
        "detector": {"description": summary.detector, **_about(detector)},
        "settings": {
            **vars(settings),
            "options": asdict(tracker.options),
            "names": [name._asdict() for name in settings.names],
        },
        "results": {
            name: getattr(summary, name)
            for name in ("frames", "duration", "ids", "boxes", "filled", "warnings")
        },
    }
    path.write_text(json.dumps(record, indent=2, default=_as_json) + "\n", encoding="utf-8")


def _about(detector: Detector | DetectorSettings | None) -> dict[str, Any]:
    if not isinstance(detector, DetectorSettings):
        return {}
    model = Path(detector.model or "").expanduser()
    # An OpenVINO model keeps its weights in a second file.
    files = [model, model.with_suffix(".bin")] if model.suffix.lower() == ".xml" else [model]
    return {**vars(detector), "sha256": {file.name: _sha256(file) for file in files if file.is_file()}}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _installed_versions() -> Iterator[tuple[str, str]]:
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            yield package, version(package)


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "__name__", None) or str(value)
