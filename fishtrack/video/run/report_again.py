"""`fishtrack report`: a finished run's report once more, with its corrections."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fishtrack.common.columns import TrackTable
from fishtrack.common.options import check_choice
from fishtrack.common.staging import refuse_existing, staged
from fishtrack.errors import InputError
from fishtrack.experiment.placing import Placing
from fishtrack.experiment.setup import Setup, as_setup
from fishtrack.formats import cvat, read_tracks
from fishtrack.formats.classes import classes_of_run
from fishtrack.formats.exports import EXPORTS, files_of
from fishtrack.formats.saved import read_detections, read_marks, read_pictures, sample_detections
from fishtrack.formats.tracks_csv import read_tracks_in_parts
from fishtrack.report import recording, tables
from fishtrack.report.samples import SHOWN, Sample, Samples
from fishtrack.video.frames import FrameSource
from fishtrack.video.run.corrected_files import draw_again, write_tracks
from fishtrack.video.run.corrections import Corrections
from fishtrack.video.run.edits import Edit
from fishtrack.video.run.experiment import OPTIONS, measured_with, with_options, with_wells
from fishtrack.video.run.files import (
    CORRECTED_TRACKS,
    CORRECTED_VIDEO,
    CORRECTIONS,
    DETECTIONS,
    REPORTED,
    TRACKS,
    VIDEO,
)
from fishtrack.video.run.record import RunRecord, read_record, setup_of
from fishtrack.video.run.reporting import (
    Shown,
    export,
    find_recording,
    new_statistics,
    stretch_of,
    write_report,
)
from fishtrack.video.run.stored import Reported, sha256

_log = logging.getLogger(__name__)


def report_again(
    folder: str | Path,
    *,
    tracks: str | Path | None = None,
    formats: Sequence[str] = (),
    overwrite: bool = False,
    setup: Setup | str | Path | None = None,
    undo: bool = False,
    reset: bool = False,
    **arena: Any,
) -> list[Path]:
    """Do what `fishtrack report` does with a folder of results, and return the files written.

    The corrected tracks, the setup and the options stay with the folder, and hold for later reports.

    Args:
        tracks: corrected tracks to use in place of the run's own: a CVAT export, or a tracks.csv.
        formats: also write the tracks in these.
        overwrite: replace such files if they exist. The report itself is always replaced.
        setup: a `Setup` or its file, in place of the run's.
        undo: first take back the last correction.
        reset: first forget the setup and the options that earlier reports were given.
        **arena: `scale`, `view`, `outline`, `plate` and `corners`, in place of the run's.
    """
    folder = Path(folder).expanduser()
    record, earlier, found = read_record(folder), Reported.read(folder), Corrections.read(folder)
    for name in arena:
        check_choice("option", name, OPTIONS)
    for name in formats:
        check_choice("format", name, EXPORTS)
    pictures = find_recording(record["source"], record["settings"]["fps"])
    reported = Reported() if reset else Reported(options=earlier.options, setup=earlier.setup)
    setup = _settle_options(record, reported, setup, arena, pictures)

    given = None if tracks is None else Path(tracks).expanduser()
    names = [*files_of(formats), *(tables.FILES if setup or measured_with(folder) else ()), *recording.FILES]
    if given and given.resolve() in [(folder / name).resolve() for name in names]:
        raise InputError(f"the results would replace their own source, {given}: give that file another name")
    if not overwrite:
        refuse_existing(folder, files_of(formats))
        if setup and not (folder / tables.MEASURED).exists():  # files of those names are not ours
            refuse_existing(folder, tables.FILES)
        _refuse_edited(folder / CORRECTED_TRACKS, earlier, given)

    corrections = found.undone() if undo else found
    imported = None
    if given:
        corrections = _with_import(corrections, given, folder)
        if corrections.base != TRACKS:
            imported = _read_corrected(given, folder, record)
            names.append(corrections.base)
    names += [CORRECTED_TRACKS, CORRECTED_VIDEO, *([CORRECTIONS] if corrections != found else ()), REPORTED]

    with staged(folder, names, overwrite=True) as scratch:
        path, video = folder / TRACKS, folder / VIDEO if (folder / VIDEO).is_file() else None
        corrected = None
        if imported is not None:
            write_tracks(scratch / corrections.base, imported)
        if corrections.changes:
            corrected = corrections.tracks(folder) if imported is None else imported
            write_tracks(scratch / CORRECTED_TRACKS, corrected)
            reported.tracks = sha256(scratch / CORRECTED_TRACKS)
        if corrected is not None and video:
            video = scratch / CORRECTED_VIDEO
            if earlier.video == reported.tracks and (folder / CORRECTED_VIDEO).is_file():
                names.remove(CORRECTED_VIDEO)
                video = folder / CORRECTED_VIDEO
            elif pictures:
                draw_again(video, pictures, corrected, record)
            else:
                video = None
                _warn(record, "the video is left out: its ids cannot be corrected without the recording")
            reported.video = reported.tracks if video else ""

        def parts() -> Iterator[TrackTable]:
            return _checked(read_tracks_in_parts(path) if corrected is None else [corrected], path, record)

        placing = _placing(record, setup, parts, is_own=corrections.base == TRACKS)
        log = new_statistics(record["source"], record["settings"], setup)
        with suppress(InputError, OSError):  # the tracks alone still make a report
            log.marks = read_marks(folder / DETECTIONS)

        def read() -> Iterator[TrackTable]:
            for part in parts():
                tracked = part[part.frame % log.every == 0]  # CVAT fills in the frames that the run left out
                yield placing.placed(tracked) if placing else tracked

        samples = _stored_samples(folder) if pictures else Samples()
        for part in read():
            samples.add(part)
            log.add(part)
        crossings = corrections.crossings(folder, imported)
        doubts = None if crossings is None else [*crossings.values()]
        signs = write_report(
            scratch, record, log, Shown(samples, pictures, video, doubts, str(corrections)), read, setup
        )
        if formats:
            whole = read_tracks(path) if corrected is None else corrected
            if placing:
                whole = replace(whole, arena=placing.placed(whole).arena)
            for name in formats:
                export(scratch, name, whole, record)

        reported.corrections, reported.flags = corrections.version, len(signs)
        reported.ids = None if corrected is None else len(np.unique(corrected.id))
        reported.write(scratch)
        if corrections != found:
            if Corrections.read(folder) != found:
                raise InputError(f"{folder} was corrected in the meantime, so nothing was changed: try again")
            corrections.write(scratch)
    return [folder / name for name in names if (folder / name).exists() and name != REPORTED]


def _settle_options(
    record: RunRecord, reported: Reported, given: Any, arena: Mapping[str, Any], pictures: FrameSource | None
) -> Setup | None:
    """Put what is given over what was given before, into both records. Returns the setup, if there is one."""
    options = {name: np.asarray(value).tolist() for name, value in arena.items() if value is not None}
    kept: dict[Any, Any] = reported.options
    if given is not None:
        given = as_setup(given)
        kept = {name: value for name, value in kept.items() if getattr(given, name) is None}
    reported.options = kept | {
        name: options[name] for name in ("scale", "view", "outline") if name in options
    }
    record["settings"] |= reported.options
    own = setup_of({"setup": reported.setup}) or setup_of(record)
    if (given, own, options.get("plate"), options.get("corners")) == (None,) * 4:
        if "outline" not in options:
            _drop_misplaced_outline(record)
        return None
    setup = with_options(own if given is None else given, **options)
    # The run's options stand in for keys that the setup lacks.
    keys = ("scale", "view") if setup.has_outlines else OPTIONS
    setup = with_options(
        setup, **{key: record["settings"].get(key) for key in keys if getattr(setup, key) is None}
    )
    setup = with_wells(setup, pictures, own if own and own.plate == setup.plate else setup_of(record))
    reported.setup = setup.as_record()
    return setup


def _refuse_edited(path: Path, earlier: Reported, given: Path | None) -> None:
    if (
        path.is_file()
        and sha256(path) != earlier.tracks
        and not (given and given.resolve() == path.resolve())
    ):
        raise InputError(
            f"{path} has been edited: keep that with --tracks {path}, or drop it with --overwrite"
        )


def _with_import(corrections: Corrections, given: Path, folder: Path) -> Corrections:
    """The run's own tracks.csv takes it back to the tracker's output."""
    if not given.is_file():
        raise InputError(f"cannot read {given}: there is no such file")
    is_own = given.resolve() == (folder / TRACKS).resolve()
    file = TRACKS if is_own else f"imported-{sha256(given)[:16]}.csv"
    if file == corrections.base and not corrections.latest:
        return corrections
    name = given.name.encode(errors="replace").decode()
    return corrections.adding(Edit(kind="import", file=file, name=name))


def _placing(
    record: RunRecord, setup: Setup | None, parts: Callable[[], Iterable[TrackTable]], *, is_own: bool
) -> Placing | None:
    """Each id's arena, unless the tracks have it from the run."""
    tracked_with = setup_of(record)
    if not setup or (is_own and tracked_with and tracked_with.tracking_part() == setup.tracking_part()):
        return None
    placing = Placing(setup, parts())
    if placing.strays:
        _warn(
            record,
            f"{len(placing.strays):,} ids are in more than one arena, and each was measured only in "
            f"its usual one: to keep the arenas apart, track {DETECTIONS} again with this setup",
        )
    return placing


def _warn(record: RunRecord, warning: str) -> None:
    record["results"]["warnings"].append(warning)
    _log.warning(warning)


def _stored_samples(folder: Path) -> Samples:
    samples = Samples()
    with suppress(InputError, OSError):  # the report is whole without them
        stored = read_pictures(folder / DETECTIONS)
        found = sample_detections(folder / DETECTIONS, stored, SHOWN)
        samples.kept = [Sample(frame, time, dets, stored.get(frame)) for frame, time, dets in found]
    return samples


def _drop_misplaced_outline(record: RunRecord) -> None:
    """The first release took an outline outside the picture, and its runs must still open."""
    try:
        new_statistics(record["source"], record["settings"])
    except InputError as error:
        record["settings"] |= {"view": None, "outline": None}
        record["results"]["warnings"].append(str(error))


def _read_corrected(path: Path, folder: Path, record: RunRecord) -> TrackTable:
    is_cvat = path.suffix.lower() in cvat.SUFFIXES
    tracks = (
        _read_cvat(path, folder, record) if is_cvat else read_tracks(path, classes_of_run(folder / TRACKS))
    )
    return next(_checked([tracks], path, record))


def _checked(parts: Iterable[TrackTable], path: Path, record: RunRecord) -> Iterator[TrackTable]:
    last_time = 0.0
    for part in parts:
        part.refuse_repeats(str(path))
        wrong = ~((np.diff(part.time, prepend=last_time) >= 0) & (part.time <= record["results"]["duration"]))
        if wrong.any():
            raise InputError(
                f"{path} does not fit this run: the time of frame {part.frame[wrong][0]} is before an "
                f"earlier frame's, or after the recording's end at {record['results']['duration']:g} s"
            )
        last_time = part.time.max(initial=last_time)
        yield part


def _read_cvat(path: Path, folder: Path, record: RunRecord) -> TrackTable:
    tracks = cvat.read_cvat(path, record["source"]["fps"]).stretched(stretch_of(record["source"]))
    if not (folder / DETECTIONS).is_file():
        return tracks
    clock = read_detections(folder / DETECTIONS).frames  # the true times, where the frame rate varies
    beyond = (tracks.frame - clock["frame"][-1]).clip(0) / record["source"]["fps"]
    return replace(tracks, time=np.interp(tracks.frame, clock["frame"], clock["time"]) + beyond)
