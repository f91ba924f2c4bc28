"""Before tracking: the setup, a look at the detector, and the run."""

from collections.abc import Iterator
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Any

import numpy as np

from fishtrack.common.inputs import as_rows
from fishtrack.detectors import Detector
from fishtrack.errors import InputError
from fishtrack.experiment.placing import statistics_for
from fishtrack.experiment.setup import Setup, as_setup, read_setup
from fishtrack.health.shapes import corners_of
from fishtrack.review.conflict import check_version
from fishtrack.review.footage import as_jpeg
from fishtrack.review.run_review import RunReview
from fishtrack.review.setup_file import as_table, write_setup
from fishtrack.video import DetectorSettings, open_source, track_video
from fishtrack.video.frames import FrameSource, Image, with_channels
from fishtrack.video.pipeline import calibrate
from fishtrack.video.run.stored import sha256


class SetupReview:
    """`successor` is the review of the run, once that has finished. A `place` is a frame's index."""

    PAGE, ACTIONS = "setup.html", ("save", "track")

    def __init__(self, path: Path, file: Path, output: Path, model: str | None, fps: float | None) -> None:
        source = open_source(path, fps)
        if not isinstance(source, FrameSource):
            raise InputError(
                f"{path} holds detections, and no picture to draw on: track it, and review the run"
            )
        self._source, self._file, self._output, self._fps = source, file, output, fps
        self._length = source.length or sum(1 for _ in source.frames(grey=True))
        self._chosen = DetectorSettings(model)
        self._detector: tuple[Detector, bool] | None = None  # and whether it takes grey
        self._saving, self._detecting, self._is_closed = Lock(), Lock(), Event()
        self._thread: Thread | None = None
        self._progress: dict[str, Any] = {}
        self.successor: RunReview | None = None
        self._setup()  # a slip in the file shows in the terminal

    def state(self) -> dict[str, Any]:
        setup = self._setup()
        return {
            "title": self._source.path.name,
            "size": self._source.size,
            "length": self._length,
            "fps": self._source.fps,
            "file": str(self._file),
            "output": str(self._output),
            "version": self._version(),
            "setup": as_table(setup),
            "shapes": [*self._shapes(setup)],
            "progress": self._progress,
        }

    def jpeg(self, place: int) -> bytes:
        return as_jpeg(self._image(place), place)

    def boxes(self, start: int, stop: int) -> list[list[float]]:
        """The detector's, in frame `start` alone."""
        if (image := self._image(start)) is None:
            return []
        with self._detecting:
            if self._detector is None:
                detector = self._chosen.load(None)
                self._detector = detector, calibrate(detector, self._source)
            detector, grey = self._detector
            boxes = as_rows(detector(with_channels(image, grey=grey)))[:, :4]
            return boxes[np.isfinite(boxes).all(axis=1)].tolist()

    def act(self, action: str, version: str, given: dict[str, Any]) -> None:
        with self._saving:
            check_version(version, self._version())
            if self._progress.get("stage"):
                raise InputError("the run has started, so its setup cannot change")
            if action == "track":
                self._progress = {"stage": "Starting"}
                self._thread = Thread(target=self._track)
                self._thread.start()
                return
            setup = as_setup(given)
            if not setup.plate or setup.corners:
                statistics_for(setup, 1 / self._source.fps, 1, self._source.size)  # it must fit the picture
            write_setup(self._file, setup)

    def close(self) -> None:
        """Stop any run, which then removes its unfinished files."""
        self._is_closed.set()
        if self._thread:
            self._thread.join()

    def _setup(self) -> Setup:
        return read_setup(self._file) if self._file.exists() else Setup()

    def _version(self) -> str:
        return sha256(self._file) if self._file.exists() else ""

    def _image(self, frame: int) -> Image | None:
        """What is shown at the slider's time, which for a variable rate is another frame than its number."""
        if (image := self._source.still(frame, time := frame / self._source.fps)) is None:
            for shown in self._source.frames():
                if shown.time > time + 0.5 / self._source.fps:
                    break
                image = shown.image
        return image

    def _shapes(self, setup: Setup) -> Iterator[dict[str, Any]]:
        named = [("exclude", "", shape) for shape in setup.exclude]
        for arena in (
            () if setup.plate and not setup.corners else setup.enclosures((0, 0, *self._source.size))
        ):
            named += [("arena", arena.name, arena.outline)] if setup.has_outlines else []
            named += [("zone", zone.name, zone.shape) for zone in arena.zones if not zone.is_inverse]
            named += [("exclude", "", shape) for shape in arena.exclude]
            named += [("line", name, ends) for name, ends in arena.lines.items()]
        for kind, name, shape in named:
            points = np.reshape(shape, (2, 2)) if kind == "line" else corners_of(shape)
            yield {"kind": kind, "name": name, "points": points.round(1).tolist()}

    def _track(self) -> None:
        def show(stage: str, done: float, total: float | None) -> None:
            if self._is_closed.is_set():
                raise InputError("the review was closed")
            self._progress = {"stage": stage, "share": done / total if total else None}

        try:
            setup = self._file if as_table(self._setup()) else None
            track_video(
                self._source.path, self._output, self._chosen, setup=setup, fps=self._fps, progress=show
            )
            self.successor = RunReview(self._output)
        except Exception as error:  # this thread has no other way to the user
            self._progress = {"error": str(error).removesuffix(", or add --overwrite")}
