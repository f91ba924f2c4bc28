"""From footage with no labels to a model-labelled data set: sample, ask a teacher, clean, write."""

import re
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from math import isnan
from pathlib import Path

import cv2
import numpy as np

from fishtrack.common.options import check_choice, check_number
from fishtrack.common.progress import Progress, no_progress
from fishtrack.common.staging import staged
from fishtrack.errors import FishtrackError, InputError
from fishtrack_exporters.datasets import Dataset, Sample, read_dataset, read_image
from fishtrack_exporters.datasets.records import UNSURE
from fishtrack_exporters.labelling.cleaning import clean
from fishtrack_exporters.labelling.record import Footage, Still, load_record, save_record
from fishtrack_exporters.labelling.sampling import varied_bursts
from fishtrack_exporters.labelling.sources import BURST, STEP, Source, open_sources
from fishtrack_exporters.labelling.teaching import OWLVIT, TEACHERS, Teachers, boxes_to_clean
from fishtrack_exporters.labelling.writing import write_labels
from fishtrack_exporters.plots import plot_labels
from fishtrack_exporters.runs import CHECKPOINT, RESULTS, Say

__all__ = ["RECORD", "NoFishError", "label_footage"]

RECORD, LABELS, SHEET = "labelling.json", "labels", "contact-sheet.png"
_FRAMES = "sampled-frames"  # until the labels are written
DEFAULT_FRAMES = 132  # two minutes of OWL-ViT on two cores
_LONGEST_STEP = 2.6 * STEP  # seconds between frames that are still neighbours
_HELD_OUT = 0.1
_FEWEST_FRAMES = 5  # with a fish
_SECONDS_BETWEEN_SAVES = 10.0
_REPORTS = 5  # lines of progress for a source


class NoFishError(FishtrackError):
    """The teacher found too few fish to train on."""


def label_footage(
    sources: Sequence[str | Path],
    output: Path,
    *,
    duration: float | None = None,
    frames: int | None = None,
    teacher: str = "auto",
    owlvit: Path | None = None,
    device: str = "auto",
    progress: Progress = no_progress,
    say: Say = print,
) -> Dataset:
    """Label videos, cameras or folders of photos in `output`, or carry on there.

    Args:
        duration: Seconds for which to film each camera.
        frames: How many to label, of all sources together. There are fewer where they need tiles.
        teacher: "owlvit", "background", or "auto" to pick one for each source.
        owlvit: A folder with a copy of OWL-ViT, in place of the download.
    """
    check_choice("teacher", teacher, ("auto", *TEACHERS))
    check_number("frames", total := DEFAULT_FRAMES if frames is None else frames, 12, 100_000, whole=True)
    opened = open_sources(sources, duration, output)
    teachers = Teachers(output / _FRAMES, teacher, owlvit, device, say)
    record = _resumed(opened, output, teacher, frames)
    if not (output / LABELS).exists():
        share = max(total // len(opened), BURST)
        for number, (source, footage) in enumerate(zip(opened, record, strict=True), 1):
            footage.asked = frames
            for _ in _advance(source, footage, number, share, teachers, output / _FRAMES, progress, say):
                save_record(record, output / RECORD)
        _write(record, output, progress, say)
    shutil.rmtree(output / _FRAMES, ignore_errors=True)
    return replace(read_dataset(output / LABELS, "coco"), notes=(), teacher=_teachers_of(record))


def _resumed(sources: Sequence[Source], output: Path, teacher: str, frames: int | None) -> list[Footage]:
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file, but results need a folder.")
    if not (output / RECORD).exists():
        for name in (CHECKPOINT, *RESULTS, LABELS, f"{LABELS}.zip", SHEET, _FRAMES):
            if (output / name).exists():
                raise InputError(f"{output / name} exists already. Choose a new folder with -o.")
    record = load_record(output / RECORD) if (output / RECORD).exists() else []
    if not any(footage.stills for footage in record):
        return [Footage(source.name, source.key) for source in sources]
    if [footage.key for footage in record] != [source.key for source in sources]:
        difference = f"on {', '.join(footage.name for footage in record)}"
    elif teacher != "auto" and any(footage.teacher not in (None, teacher) for footage in record):
        difference = f"taught by {_teachers_of(record)}"
    elif any(footage.stills and footage.asked != frames for footage in record):
        difference = "with another --frames"
    else:
        return record
    raise InputError(f"{output} holds another run, {difference}. Choose a new folder with -o.")


def _advance(
    source: Source,
    footage: Footage,
    number: int,
    share: int,
    teachers: Teachers,
    folder: Path,
    progress: Progress,
    say: Say,
) -> Iterator[None]:
    """Do what is left to do for one source. It yields whenever the record is worth saving."""
    if not footage.stills:
        yield  # first, so that the frames are known to be ours
        say(f"Sampling {source.name}.")
        footage.stills = list(_sample(source, number, share, folder, progress))
        for note in source.notes():
            say(note)
        if not footage.stills:
            raise NoFishError(f"{source.name} has no picture to learn from: it is blank, or too short.")
        yield
    if footage.teacher is None:
        progress("Choosing a teacher", 0, None)
        teachers.choose(footage, share)
        yield
    tiles = f", in tiles, {footage.tiles} along a frame, as the fish are small" * (footage.tiles > 1)
    total = len(footage.stills)
    say(f"{source.name}: {total} frames, labelled by {TEACHERS[footage.teacher or OWLVIT]}{tiles}.")
    saved_at = time.monotonic()
    for _ in teachers.teach(footage):
        done = sum(still.boxes is not None for still in footage.stills)
        progress("Labelling", done, total)
        if done * _REPORTS // total > (done - 1) * _REPORTS // total:
            say(f"{done / total:4.0%}  frame {done}")
        if done == total or time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
            saved_at = time.monotonic()
            yield


def _sample(source: Source, number: int, count: int, folder: Path, progress: Progress) -> Iterator[Still]:
    folder.mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"[^A-Za-z0-9]+", "-", Path(source.name).stem)[:40].strip("-")
    for burst, (place, frames) in enumerate(varied_bursts(source, count)):
        progress("Sampling", place, 1)
        for frame in frames:
            name = f"{number}-{stem}-{frame.index:07}.jpg"
            (folder / name).write_bytes(cv2.imencode(".jpg", frame.image)[1].tobytes())
            yield Still(name, burst, None if isnan(frame.time) else frame.time)


def _write(record: Sequence[Footage], output: Path, progress: Progress, say: Say) -> None:
    progress("Cleaning the labels", 0, None)
    samples, teacher = [], _teachers_of(record)
    for footage in record:
        own = list(cleaned_samples(footage, output / _FRAMES))
        if any(len(sample.boxes) for sample in own):
            samples += own
        elif len(record) > 1:  # its fish, if it has any, would all be taught as background
            say(f"Left out {footage.name}, in which no fish was found.")
    with_fish = [index for index, sample in enumerate(samples) if len(sample.boxes)]
    if len(with_fish) < _FEWEST_FRAMES:
        seen = f"Fish were found in only {len(with_fish)} frames" if with_fish else "No fish was found"
        raise NoFishError(
            f"{seen} by {teacher}, so nothing was trained. The frames are in {output / _FRAMES}. If they do "
            "show fish, try the other --teacher in a new folder, film closer, or label photos yourself."
        )
    # The last stretch that has fish, so that only one held-out frame has a neighbour in training.
    held_out = range(with_fish[-max(1, round(_HELD_OUT * len(with_fish)))], with_fish[-1] + 1)
    sides = {
        "train": [sample for index, sample in enumerate(samples) if index not in held_out],
        "val": [samples[index] for index in held_out],
    }
    with staged(output, [SHEET, f"{LABELS}.zip"], overwrite=True) as scratch:
        plot_labels(samples, teacher, scratch / SHEET)
        write_labels(sides, teacher, scratch / LABELS)
        (scratch / LABELS).rename(whole := output / _FRAMES / f".{time.time_ns()}")
    whole.rename(output / LABELS)  # last, as its presence says that the labelling is done
    fish, unsure = (sum(len(getattr(sample, kind)) for sample in samples) for kind in ("boxes", "unsure"))
    say(
        f"Model-labelled {fish} fish in {len(samples)} frames, and {unsure} boxes that may be fish. "
        f"Look at {output / SHEET}. CVAT imports {output / LABELS}.zip as COCO 1.0."
    )


def cleaned_samples(footage: Footage, folder: Path) -> Iterator[Sample]:
    """Each frame with its labels. `folder` holds the frames."""
    stills, (frames, thresholds) = footage.stills, boxes_to_clean(footage)
    sizes = [read_image(folder / still.file).shape[1::-1] for still in stills]
    times = np.array([still.time for still in stills], float)
    steps = np.diff(times)
    is_joined = (steps > 0) & (steps <= _LONGEST_STEP) & [a == b for a, b in pairwise(sizes)]
    for run in np.split(np.arange(len(stills)), np.flatnonzero(~is_joined) + 1):
        files = [folder / stills[index].file for index in run]
        labels = clean(
            map(read_image, files), times[run].tolist(), [frames[index] for index in run], thresholds
        )
        for file, rows in zip(files, labels, strict=True):
            width, height = sizes[run[0]]
            rows[:, :4] = rows[:, :4].clip(0, [width, height] * 2)
            rows = rows[(rows[:, 2:4] - rows[:, :2]).min(axis=1) >= 2]
            yield Sample(file, (width, height), rows[rows[:, 4] != UNSURE], rows[rows[:, 4] == UNSURE])


def _teachers_of(record: Sequence[Footage]) -> str:
    return " and ".join(name for key, name in TEACHERS.items() if any(each.teacher == key for each in record))
