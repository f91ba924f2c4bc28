"""Track one recording into one folder of results."""

import pickle
from array import array
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from time import perf_counter
from typing import IO, Any

import numpy as np

from fishtrack.detectors import Detector
from fishtrack.errors import InputError
from fishtrack.formats import TracksWriter, write_crossings
from fishtrack.sequence import Recording
from fishtrack.tracker import Tracker
from fishtrack.tracks import Tracks
from fishtrack.video.drawing import Annotator
from fishtrack.video.encoding import VideoWriter
from fishtrack.video.folder import staged
from fishtrack.video.frames import FrameSource
from fishtrack.video.naming import Namer
from fishtrack.video.pipeline import Step, follow
from fishtrack.video.settings import DetectorSettings, Settings
from fishtrack.video.sources import DetectionsFile, open_source
from fishtrack.video.summary import Summary, write_record
from fishtrack.video.threads import ahead

RESULTS = TRACKS, CROSSINGS, VIDEO, RECORD = "tracks.csv", "crossings.csv", "annotated.mp4", "run.json"

Progress = Callable[[str, float, float | None], None]
Tracked = tuple[int, float, Tracks]


def no_progress(stage: str, done: float, total: float | None) -> None:
    """Show nothing."""


def track_video(
    source: str | Path,
    output: str | Path,
    detector: Detector | DetectorSettings | None = None,
    *,
    video: bool = False,
    save_gallery: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
    **settings: Any,
) -> Summary:
    """Do what `fishtrack track` does.

    Args:
        source: a video, a folder of images or a detections file.
        output: the folder for tracks.csv and the other results.
        detector: any callable from a BGR frame to boxes, or which to load. None is the background detector.
        video: also write annotated.mp4.
        save_gallery: a file for the fish's looks and names, which a later run can load as `gallery`.
        overwrite: replace earlier results, once the new ones are complete.
        progress: is called with a stage's name, the work done, and the total if that is known.
        **settings: see `Settings`.
    """
    started = perf_counter()
    chosen, output = Settings(**settings), Path(output).expanduser()
    opened = open_source(source, chosen.fps)
    results = [(output / name).resolve() for name in RESULTS]
    if opened.path.resolve() in results:
        raise InputError(f"the results would replace their own source, {opened.path}: choose another folder")
    if isinstance(opened, FrameSource):
        detector = DetectorSettings() if detector is None else detector
    elif video or save_gallery or chosen.gallery or detector not in (None, DetectorSettings()):
        raise InputError(
            f"{opened.path} holds detections: a detector, a video or a gallery needs the pictures"
        )

    gallery = None if save_gallery is None else Path(save_gallery).expanduser()
    if gallery and gallery.resolve() in [opened.path.resolve(), *results]:
        raise InputError(f"the gallery needs a file of its own, not {gallery}")

    # Both places are checked before the work. The gallery is saved last, so its failure loses no tracks.
    with staged(gallery.parent, [gallery.name], overwrite=overwrite) if gallery else nullcontext() as scratch:
        with staged(output, RESULTS, overwrite=overwrite) as folder:
            detect = detector.load(chosen.count) if isinstance(detector, DetectorSettings) else detector
            tracker = chosen.tracker(opened.fps, getattr(detect, "classes", None))
            if gallery and not tracker.options.appearance:
                raise InputError(f"to save a gallery, the {chosen.method} method needs --set appearance=true")
            summary = _write_results(folder, opened, detect, tracker, chosen, video, progress)
            write_record(folder / RECORD, opened, detector, chosen, tracker, summary)
        summary.files = [output / name for name in RESULTS if (output / name).exists()]
        if gallery and scratch:
            try:
                tracker.gallery.save(scratch / gallery.name)
            except InputError as error:
                raise InputError(f"the results are in {output}, but no gallery was saved. {error}") from None
            summary.files.append(gallery)
    summary.elapsed = perf_counter() - started
    return summary


def _write_results(
    folder: Path,
    source: FrameSource | DetectionsFile,
    detector: Detector | None,
    tracker: Tracker,
    settings: Settings,
    video: bool,
    progress: Progress,
) -> Summary:
    summary = Summary("", settings.method, bool(settings.refine))
    with (
        closing(_track(source, detector, tracker, settings, progress)) as steps,
        # Tracks wait on disk for the video's own pass, so memory holds neither them nor any frames.
        TemporaryFile(dir=folder) if video else nullcontext() as spool,
    ):
        tracked: Iterable[Tracked] = steps
        if isinstance(tracker, Recording):
            tracked = _refine(steps, tracker, summary, progress)
            write_crossings(folder / CROSSINGS, summary.crossings)
        _write_tracks(folder / TRACKS, tracked, getattr(detector, "classes", None), summary, spool)
        summary.duration += settings.every / source.fps
        summary.detector = _describe(detector)
        summary.warnings = [*source.damage, *_doubts(tracker, summary)]
        if spool and isinstance(source, FrameSource):
            _write_video(folder / VIDEO, source, settings.every, spool, summary.frames, progress)
    return summary


def _track(
    source: FrameSource | DetectionsFile,
    detector: Detector | None,
    tracker: Tracker,
    settings: Settings,
    progress: Progress,
) -> Generator[Tracked, None, None]:
    progress("Tracking", 0, source.length)
    if isinstance(source, FrameSource) and detector is not None:
        steps = follow(source, detector, tracker, every=settings.every)
    elif isinstance(source, DetectionsFile):
        steps = (
            Step(frame, time, None, dets, tracker.update(dets, time=time))
            for frame, time, dets in source.detections(settings.every)
        )
    namer = Namer(settings.names, tracker)
    with closing(steps):
        for step in steps:
            namer.see(step)
            progress("Tracking", step.frame + 1, source.length)
            yield step.frame, step.time, step.tracks
    namer.finish()


def _refine(
    tracked: Iterable[Tracked], recording: Recording, summary: Summary, progress: Progress
) -> Iterator[Tracked]:
    frames, times = array("q"), array("d")
    for frame, time, _ in tracked:
        frames.append(frame)
        times.append(time)
    progress("Refining", 0, None)
    results = recording.refine(partial(progress, "Refining"))
    # The recording counts its updates, which differ from the source's frames where some were left out.
    summary.crossings = [crossing._replace(frame=frames[crossing.frame]) for crossing in results.crossings]
    return zip(frames, times, results, strict=True)


def _write_tracks(
    path: Path, tracked: Iterable[Tracked], classes: Any, summary: Summary, spool: IO[bytes] | None
) -> None:
    ids: set[float] = set()
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = TracksWriter(file, classes)
        for frame, time, tracks in tracked:
            writer.write(frame, time, tracks)
            if spool:
                pickle.dump(tracks, spool)
            ids.update(tracks.id.tolist())
            summary.frames, summary.duration = summary.frames + 1, time
            summary.boxes += len(tracks)
            summary.filled += int(np.count_nonzero(tracks.filled))
    summary.ids = len(ids)


def _write_video(
    path: Path, source: FrameSource, every: int, spool: IO[bytes], length: int, progress: Progress
) -> None:
    spool.seek(0)
    annotator = Annotator()
    with (
        VideoWriter(path, source.size, source.fps / every) as writer,
        closing(ahead(source.frames(every), 4)) as frames,
    ):
        for done, frame in zip(range(1, length + 1), frames, strict=False):  # a file may still be growing
            annotator.draw(frame.image, pickle.load(spool), frame.time)
            writer.write(frame.image, frame.time)
            progress("Drawing", done, length)


def _describe(detector: Detector | None) -> str:
    if detector is None:
        return "none: the boxes come from the file"
    return getattr(detector, "description", None) or getattr(detector, "__name__", type(detector).__name__)


def _doubts(tracker: Tracker, summary: Summary) -> Iterator[str]:
    if tracker.skipped:
        yield f"{tracker.skipped:,} detections were skipped, because they had no area or were not finite"
    if not summary.boxes:
        yield "no fish was tracked"
