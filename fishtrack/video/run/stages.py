"""The stages of a run, each of which writes its files into a scratch folder."""

import pickle
from array import array
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from fishtrack.common.columns import TrackTable
from fishtrack.common.display import as_clock
from fishtrack.common.inputs import class_list
from fishtrack.common.progress import Progress
from fishtrack.detectors import Detector
from fishtrack.errors import InputError
from fishtrack.experiment.arena_tracker import ArenaTracker
from fishtrack.experiment.setup import Setup
from fishtrack.formats import TracksWriter, read_tracks, write_crossings
from fishtrack.formats.exports import EXPORTS
from fishtrack.formats.saved import DetectionsWriter, read_marks, read_pictures, spooled_detections
from fishtrack.formats.tracks_csv import read_crossings, read_tracks_in_parts
from fishtrack.health.episodes import sees_every_fish
from fishtrack.health.posture.postures import Postures
from fishtrack.health.states import states_of
from fishtrack.report.recording import headline
from fishtrack.report.samples import Samples
from fishtrack.sequence import Recording
from fishtrack.tracks import Tracks
from fishtrack.video.drawing import write_annotated
from fishtrack.video.frames import FrameSource
from fishtrack.video.joining import Parts
from fishtrack.video.pipeline import AnyTracker, Step, follow
from fishtrack.video.run.checks import Checks
from fishtrack.video.run.experiment import ArenaChecks, count_for_detector, with_options, with_wells
from fishtrack.video.run.files import CROSSINGS, DETECTIONS, TRACKS, VIDEO
from fishtrack.video.run.naming import Namer
from fishtrack.video.run.record import (
    about_detector,
    about_parts,
    about_source,
    make_record,
    setup_of,
    write_record,
)
from fishtrack.video.run.reporting import Shown, export, new_statistics, write_report
from fishtrack.video.run.settings import DetectorSettings, Settings
from fishtrack.video.run.summary import Summary
from fishtrack.video.run.warning_log import WarningLog
from fishtrack.video.sources import DetectionsFile, SavedDetections

_BOXES_AT_ONCE = 2**15  # boxes, with each frame counted as eight more

Tracked = tuple[int, float, Tracks]


class Run:
    """One recording's way into `folder`: `track`, then `finish`.

    Args:
        pictures: the source, or the footage that its detections came from.
        given: the detector, or which to load, or None if the source holds detections.
        logged: what is being warned of through `logging`.
    """

    def __init__(
        self,
        folder: Path,
        source: FrameSource | DetectionsFile,
        pictures: FrameSource | None,
        given: Detector | DetectorSettings | None,
        settings: Settings,
        progress: Progress,
        logged: WarningLog,
    ) -> None:
        self._folder, self._source, self._settings, self._progress = folder, source, settings, progress
        self._has_pictures = pictures is not None
        self._origin: dict[str, Any] = {"source": about_source(source), "detector": about_detector(given)}
        self._setup = None
        if isinstance(settings.setup, Setup):
            earlier = setup_of(source.about) if isinstance(source, SavedDetections) else None
            self._setup = with_wells(settings.setup, pictures, earlier)
            self._origin["setup"] = self._setup.as_record()
            if (
                source.length and self._setup.start >= 1.1 * source.length / source.fps
            ):  # a length may be a guess
                raise InputError(f"start is {self._setup.start:g} s, which is after the recording's end")
        self._log = new_statistics(self._origin["source"], vars(settings), self._setup)
        arenas, count = self._setup, settings.count
        if arenas is None and settings.outline is not None:
            arenas = with_options(None, outline=settings.outline, count=count)
        is_several = arenas is not None and len(arenas.arena_names) > 1
        count = count if arenas is None else count_for_detector(arenas)
        seen_by, stored = given if isinstance(given, DetectorSettings) else DetectorSettings(), {}
        if isinstance(source, SavedDetections):
            seen_by = DetectorSettings(roi=source.about["detector"].get("roi"))
            stored = read_pictures(source.path) if settings.every == source.about["every"] else {}
        region = seen_by.region_in(source.size) if source.size else None
        self._checks, self._logged = (
            Checks(None if is_several else count, settings.every / source.fps, region),
            logged,
        )
        self._samples = Samples((source.length or 0) // settings.every, stored)
        given = None if isinstance(source, DetectionsFile) else given
        self._detector = given.load(count) if isinstance(given, DetectorSettings) else given
        self._classes = class_list(
            source.classes if isinstance(source, DetectionsFile) else getattr(self._detector, "classes", None)
        )
        if isinstance(source, SavedDetections):
            self._origin["detector"] = source.about["detector"]
        self.tracker: AnyTracker
        self._arena_checks = None
        if arenas is None:
            self.tracker = settings.tracker(source.fps, self._classes)
        else:
            self.tracker = settings.arena_tracker(arenas, source.fps, self._classes)
            self._arena_checks = ArenaChecks(self.tracker, bool(arenas.plate)) if is_several else None
        self.gallery = self.tracker.gallery  # of the ids in tracks.csv
        self._ids: set[int] = set()
        self._summary = Summary("", settings.method, bool(settings.refine))

    def track(self, draw_on: FrameSource | None) -> None:
        """Write the detections, the tracks, any crossings, and a video if there are frames to draw on."""
        folder, settings, summary = self._folder, self._settings, self._summary
        with (
            spooled_detections(folder) as detections,
            closing(self._steps(detections)) as steps,
            # Tracks wait on disk for the video's own pass, so memory holds neither them nor any frames.
            TemporaryFile(dir=folder) if draw_on else nullcontext() as spool,
        ):
            tracked: Iterable[Tracked] = steps
            if settings.refine and isinstance(self.tracker, Recording | ArenaTracker):
                tracked = self._refine(steps, self.tracker)
                write_crossings(folder / CROSSINGS, summary.crossings)
            self._write_tracks(tracked, spool)
            summary.duration += settings.every / self._source.fps
            summary.detector = self._origin["detector"].setdefault("description", _describe(self._detector))
            summary.warnings = [*self._source.damage, *self._doubts()]
            summary.empty_arenas = self._arena_checks.empty(self._ids) if self._arena_checks else []
            if isinstance(self._source, Parts):
                self._origin["source"]["parts"] = about_parts(self._source)
            about = {"every": settings.every, "fps": settings.fps, "classes": self._classes}
            pictures = {each.frame: each.picture for each in self._samples.chosen() if each.picture}
            detections.save(folder / DETECTIONS, about | self._origin, pictures)
            if spool and draw_on:
                spool.seek(0)
                write_annotated(
                    folder / VIDEO,
                    draw_on,
                    settings.every,
                    lambda _: pickle.load(spool),
                    summary.frames,
                    self._progress,
                )

    def finish(self, pictures: FrameSource | None, formats: Sequence[str]) -> Summary:
        """Write the other formats, the report and the record."""
        folder, summary = self._folder, self._summary
        self._progress("Reporting", 0, None)
        record = make_record(self._origin, self._settings, self.tracker.options, summary)
        if formats:
            tracks = read_tracks(folder / TRACKS)
            for name in formats:
                try:
                    export(folder, name, tracks, record)
                except InputError as error:  # not worth the loss of the tracks
                    summary.warnings.append(f"{EXPORTS[name].file} was left out: {error}")
        if isinstance(self._source, DetectionsFile) and not (self._source.size or self._ids):
            # An outline in other pixels than the boxes' has left them all out.
            reaches = [np.nanmax(dets[:, 2:4], axis=0, initial=0) for _, _, dets in self._source.detections()]
            self._log.arena.check_within(np.max(reaches, axis=0).tolist(), is_picture=False)
        again = partial(read_tracks_in_parts, folder / TRACKS, is_in_order=True)
        if len(marks := read_marks(folder / DETECTIONS)):  # they came too late for the first measuring
            self._log = new_statistics(self._origin["source"], vars(self._settings), self._setup)
            self._log.marks = marks
            for part in again():
                self._log.add(part)
        summary.warnings[:0] = self._logged.messages
        video = folder / VIDEO if (folder / VIDEO).is_file() else None
        crossings = read_crossings(folder / CROSSINGS) if (folder / CROSSINGS).is_file() else None
        shown = Shown(self._samples, pictures, video, crossings)
        signs = write_report(folder, record, self._log, shown, again, self._setup, is_new=True)
        summary.attention = [
            f"{headline(sign, self._log.names)}, from {as_clock(sign.start)}" for sign in signs
        ]
        record["results"] |= {"warnings": summary.warnings, "attention": summary.attention}
        write_record(folder, record)
        return summary

    def _doubts(self) -> Iterator[str]:
        if skipped := self.tracker.skipped:
            yield f"{skipped:,} detections were skipped, because they had no area or were not finite"
        yield from self._checks.warnings(self._summary.ids, self._summary.duration, self._logged.messages)
        if self._arena_checks:
            yield from self._arena_checks.warnings(self._ids)

    def _steps(self, detections: DetectionsWriter) -> Generator[Tracked, None, None]:
        source, tracker, every = self._source, self.tracker, self._settings.every
        self._progress("Tracking", 0, source.length)
        if isinstance(source, FrameSource) and self._detector is not None:
            steps = follow(source, self._detector, tracker, every=every)
        elif isinstance(source, DetectionsFile):
            steps = (
                Step(frame, time, None, dets, tracker.update(dets, time=time))
                for frame, time, dets in source.detections(every)
            )
        if isinstance(source, SavedDetections):
            detections.write_marks(read_marks(source.path))
        namer, postures = Namer(self._settings.names, tracker), Postures()
        # A model that boxes only fish in trouble shows no normal posture to learn.
        has_swimmers = sees_every_fish(states_of(self._classes, self._settings.states))
        with closing(steps):
            for step in steps:
                namer.see(step)
                self._checks.see(step, tracker.places >= 0 if isinstance(tracker, ArenaTracker) else None)
                if self._arena_checks:
                    self._arena_checks.see()
                self._samples.see(step.frame, step.time, step.dets, step.image)
                detections.write(step.frame, step.time, step.dets)
                if has_swimmers and step.image is not None:
                    postures.see(step.frame, step.time, step.image, step.tracks)
                    if postures.is_full:
                        detections.write_marks(postures.weigh())
                self._progress("Tracking", step.frame + 1, source.length)
                yield step.frame, step.time, step.tracks
        detections.write_marks(postures.weigh())
        namer.finish()

    def _refine(self, tracked: Iterable[Tracked], recording: Recording | ArenaTracker) -> Iterator[Tracked]:
        frames, times = array("q"), array("d")
        for frame, time, _ in tracked:
            frames.append(frame)
            times.append(time)
        self._progress("Refining", 0, None)
        results = recording.refine(partial(self._progress, "Refining"))
        # The recording counts its updates, which differ from the source's frames where some were left out.
        self._summary.crossings = [each._replace(frame=frames[each.frame]) for each in results.crossings]
        accuracy = results.id_accuracy
        self._summary.id_accuracy = {int(fish): float(accuracy[fish]) for fish in sorted(accuracy)}
        self.gallery = results.gallery or self.gallery
        return zip(frames, times, results, strict=True)

    def _write_tracks(self, tracked: Iterable[Tracked], spool: IO[bytes] | None) -> None:
        """Write tracks.csv, and take the tracks into the statistics, the summary and the video's spool."""
        summary, ids = self._summary, self._ids
        with (
            (self._folder / TRACKS).open("w", encoding="utf-8", newline="") as file,
            ThreadPoolExecutor(2) as threads,  # so that the next batch is tracked meanwhile
        ):
            writer = TracksWriter(file, self._classes)
            jobs: list[Future[None]] = []
            for batch in _in_batches(tracked):
                table = TrackTable.gather(batch)
                known, which = np.unique(table.id, return_inverse=True)
                if self._setup and isinstance(self.tracker, ArenaTracker):
                    table.arena[:] = np.array(
                        [self.tracker.arena_of[fish] for fish in known.tolist()], object
                    )[which]
                for job in jobs:
                    job.result()
                jobs = [threads.submit(work, table) for work in (writer.write_table, self._log.add)]
                self._checks.add(table)
                if self._has_pictures:
                    self._samples.add(table)
                if spool:
                    spool.writelines(pickle.dumps(tracks) for _, _, tracks in batch)
                ids.update(known.tolist())
                summary.frames, summary.duration = summary.frames + len(batch), batch[-1][1]
                summary.boxes += len(table)
                summary.filled += int(table.filled.sum())
        for job in jobs:
            job.result()
        summary.ids = len(ids)


def _in_batches(tracked: Iterable[Tracked]) -> Iterator[list[Tracked]]:
    """Many frames at a time, since writing and measuring cost most for each call."""
    batch, load = [], 0
    for item in tracked:
        batch.append(item)
        load += len(item[2]) + 8
        if load >= _BOXES_AT_ONCE:
            yield batch
            batch, load = [], 0
    if batch:
        yield batch


def _describe(detector: Detector | None) -> str:
    if detector is None:
        return "none: the boxes come from the file"
    return getattr(detector, "description", None) or getattr(detector, "__name__", type(detector).__name__)
