"""The report on a folder of results: during the run, and again afterwards."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fishtrack.errors import InputError
from fishtrack.formats import TrackTable, cvat, read_tracks
from fishtrack.formats.exports import EXPORTS, files_of
from fishtrack.formats.saved import read_detections
from fishtrack.formats.tracks_csv import read_crossings, read_tracks_in_parts
from fishtrack.health.logbook import Logbook
from fishtrack.health.measures import Arena, Measures
from fishtrack.health.signs import Sign
from fishtrack.options import check_choice
from fishtrack.report import recording
from fishtrack.video.folder import refuse_existing, staged
from fishtrack.video.frames import FrameSource
from fishtrack.video.record import Record, fingerprint, read_record
from fishtrack.video.sources import open_source

TRACKS, CROSSINGS, DETECTIONS, VIDEO = "tracks.csv", "crossings.csv", "detections.npz", "annotated.mp4"


def report_again(
    folder: str | Path,
    *,
    tracks: str | Path | None = None,
    formats: Sequence[str] = (),
    overwrite: bool = False,
    **arena: Any,
) -> list[Path]:
    """Do what `fishtrack report` does with a folder of results, and return the files written.

    Args:
        tracks: corrected tracks to use in place of the run's own: a CVAT export, or a tracks.csv.
        formats: also write the tracks in these.
        overwrite: replace such files if they exist. The report itself is always replaced.
        **arena: `scale`, `view` and `outline`, in place of the run's.
    """
    folder = Path(folder).expanduser()
    record = read_record(folder)
    record["settings"] |= {name: value for name, value in arena.items() if value is not None}
    path = folder / TRACKS if tracks is None else Path(tracks).expanduser()
    for name in formats:
        check_choice("format", name, EXPORTS)
    names = [*files_of(formats), *recording.FILES]
    if path.resolve() in [(folder / name).resolve() for name in names]:
        raise InputError(f"the results would replace their own source, {path}: give that file another name")
    if not overwrite:
        refuse_existing(folder, files_of(formats))

    log = new_logbook(record["source"], record["settings"])
    for part in _read_parts(path, folder, record):
        log.add(part[part.frame % log.every == 0])  # CVAT fills in the frames that the run left out
    with staged(folder, names, overwrite=True) as scratch:
        is_own = path.resolve() == (folder / TRACKS).resolve()
        write_report(
            scratch,
            record,
            log,
            find_recording(record["source"], record["settings"]["fps"]),
            folder if is_own else path,
        )
        if formats:
            whole = _read_cvat(path, folder, record) if _is_cvat(path) else read_tracks(path)
            for name in formats:
                export(scratch, name, whole, record)
    return [folder / name for name in names]


def new_logbook(source: Record, settings: Record) -> Logbook:
    arena = Arena(settings["scale"], settings["view"], settings["outline"])
    size = (source["width"], source["height"]) if source["width"] else None
    return Logbook(arena, settings["every"] / source["fps"], settings["every"], size)


def write_report(
    folder: Path, record: Record, log: Logbook, pictures: FrameSource | None, tracks: Path
) -> list[Sign]:
    """`tracks` is the run's folder, or a file of corrected tracks, which its video would not fit."""
    log.close(record["results"]["duration"])
    source = Path(record["source"].get("recording", record["source"])["path"])
    details = dict(_details(record, log.arena))
    if tracks.is_file():
        details["Tracks"] = f"corrected, from {tracks.name}"
    return recording.write_report(
        folder,
        Measures(log),
        source.name,
        still=pictures.still if pictures else None,
        video=tracks / VIDEO if (tracks / VIDEO).is_file() else None,
        crossings=read_crossings(tracks / CROSSINGS) if (tracks / CROSSINGS).is_file() else None,
        # Without their folders, since a page gets passed around.
        warnings=[warning.replace(str(source), source.name) for warning in record["results"]["warnings"]],
        details=details,
    )


def export(folder: Path, name: str, tracks: TrackTable, record: Record) -> None:
    length = (record["results"]["frames"] - 1) * record["settings"]["every"] + 1
    EXPORTS[name].write(folder / EXPORTS[name].file, tracks, length)


def find_recording(source: Record, fps: float | None) -> FrameSource | None:
    """The pictures that a run's boxes came from, if they are still where they were, and unchanged."""
    source = source.get("recording", source)
    with suppress(InputError, OSError):
        if source["width"] and fingerprint(Path(source["path"])) == source.get("fingerprint"):
            opened = open_source(source["path"], fps)
            return opened if isinstance(opened, FrameSource) else None
    return None


def _is_cvat(path: Path) -> bool:
    return path.suffix.lower() in cvat.SUFFIXES


def _read_parts(path: Path, folder: Path, record: Record) -> Iterator[TrackTable]:
    last_time = 0.0
    for part in [_read_cvat(path, folder, record)] if _is_cvat(path) else read_tracks_in_parts(path):
        part.refuse_repeats(str(path))
        wrong = ~((np.diff(part.time, prepend=last_time) >= 0) & (part.time <= record["results"]["duration"]))
        if wrong.any():
            raise InputError(
                f"{path} does not fit this run: the time of frame {part.frame[wrong][0]} is before an "
                f"earlier frame's, or after the recording's end at {record['results']['duration']:g} s"
            )
        last_time = part.time.max(initial=last_time)
        yield part


def _read_cvat(path: Path, folder: Path, record: Record) -> TrackTable:
    tracks = cvat.read_cvat(path, record["source"]["fps"])
    if not (folder / DETECTIONS).is_file():
        return tracks
    clock = read_detections(folder / DETECTIONS).frames  # the true times, where the frame rate varies
    beyond = (tracks.frame - clock["frame"][-1]).clip(0) / record["source"]["fps"]
    return replace(tracks, time=np.interp(tracks.frame, clock["frame"], clock["time"]) + beyond)


def _details(record: Record, arena: Arena) -> Iterator[tuple[str, str]]:
    source, detector, settings = record["source"], record["detector"], record["settings"]
    size = f"{source['width']} \N{MULTIPLICATION SIGN} {source['height']}, " if source["width"] else ""
    every = f", one frame in {settings['every']}" if settings["every"] > 1 else ""
    yield "Recording", f"{size}{source['fps']:.4g} fps{every}"
    yield "Detector", detector["description"]
    for name, digest in detector.get("sha256", {}).items():
        yield name, f"SHA-256 {digest[:16]}\N{HORIZONTAL ELLIPSIS}"
    count = f", {settings['count']} fish" if settings.get("count") else ""
    yield "Method", f"{settings['method']}{', refined' if settings['refine'] else ''}{count}"
    if arena.scale:
        yield "Scale", f"{arena.scale:g} pixels in a centimetre"
    if arena.view:
        yield "View", f"from the {arena.view}; at the {arena.edge} means within one body length"
    yield "Made by", f"fishtrack {record['versions']['fishtrack']}, {record.get('finished', '')[:10]}"
