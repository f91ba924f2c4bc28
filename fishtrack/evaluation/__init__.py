"""Scores of tracks against ground truth, as TrackEval computes them."""

import json
import logging
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fishtrack.common.columns import SQUARE, Boxes
from fishtrack.common.options import check_number
from fishtrack.errors import FishtrackError, InputError, needs_extra
from fishtrack.formats import cvat
from fishtrack.formats.exports import EXPORTS, files_of
from fishtrack.formats.mot import BoxFile, read_box_file

with needs_extra("eval"):
    from trackeval.metrics import CLEAR, HOTA, Identity

    from fishtrack.evaluation import sparse
    from fishtrack.evaluation.overlaps import as_trackeval_sequence

# True and tracked together. TrackEval keeps over 20 tables of all pairs of ids, which take 200 MB here.
_MOST_IDS_FOR_TRACKEVAL = 2000
_FRAMES_THAT_SHOW_A_STEP = 10
# As in fishtrack.video.run.files, which cannot be imported without a video extra.
_TRACKS, _CORRECTIONS, _CORRECTED_TRACKS = "tracks.csv", "corrections.json", "tracks-with-corrections.csv"

_log = logging.getLogger(__name__)

Labelled = Boxes | str | Path | Iterable[Any]


class Scores(NamedTuple):
    """HOTA, MOTA and IDF1 in percent, and the number of id switches."""

    hota: float
    mota: float
    idf1: float
    id_switches: int


def evaluate(truth: Labelled, tracks: Labelled) -> Scores:
    """Score one sequence.

    Each argument is a file (any that `read_boxes` reads, or CVAT's), `Boxes`, or one item for each frame:
    `Tracks`, anything else with `.xyxy` and `.id`, or rows of x1, y1, x2, y2, id. `tracks` may also be a
    run's folder, which is scored with its corrections.

    True boxes with a score of 0 are not scored. If such a box has one of MOT17's distractor
    classes, neither is the track that covers it.
    """
    if isinstance(tracks, str | Path):
        return _evaluate_pair(truth, Path(tracks), every=None, first_frame=None)
    return _score(_load(truth, "the ground truth").boxes, _load(tracks, "the tracks").boxes)


def combine(scores: Iterable[Scores]) -> Scores:
    """A suite's score: the plain mean over its sequences, and the sum of their id switches."""
    hota, mota, idf1, switches = np.array(list(scores)).T
    return Scores(float(hota.mean()), float(mota.mean()), float(idf1.mean()), int(switches.sum()))


def evaluate_files(
    truth: Path, tracks: Path, *, every: int | None = None, first_frame: int | None = None
) -> dict[str, Scores]:
    """Score one sequence or a suite, as `fishtrack eval` does, and return the scores by sequence.

    Args:
        truth: a file, a folder with gt/gt.txt, or a folder of such folders.
        tracks: a file or a run's folder; or a folder with NAME.txt or NAME/tracks.csv for each. A run's
            folder is scored with its corrections, and a file as it is.
        every: score every Nth frame. By default, those that were tracked.
        first_frame: 0 or 1, the number of the first frame in the files of tracks, if they leave a doubt.
    """
    if not truth.is_dir():
        folder = truth.absolute().parent
        sequences = {folder.parent.name if folder.name == "gt" else truth.stem: truth}
    else:
        files = [*truth.glob("gt/gt.txt")] or sorted(truth.glob("*/gt/gt.txt"))
        sequences = {file.resolve().parents[1].name: file for file in files}
        if not sequences:
            raise InputError(f"{truth} holds no gt/gt.txt, and neither do the folders in it")
    return {
        name: _evaluate_pair(file, _find_tracks(tracks, name, alone=len(sequences) == 1), every, first_frame)
        for name, file in sequences.items()
    }


def _find_tracks(tracks: Path, sequence: str, *, alone: bool) -> Path:
    """A file, or a run's folder."""
    places = [tracks / f"{sequence}.txt", tracks / sequence / _TRACKS]
    if alone:
        places.insert(0, tracks / _TRACKS)
        if not tracks.is_dir():
            return tracks
    if found := next(filter(Path.is_file, places), None):
        return found.parent if found.name == _TRACKS else found
    raise InputError(f"no tracks for {sequence}: looked for {' and '.join(map(str, places))}")


def _evaluate_pair(truth: Labelled, tracks: Path, every: int | None, first_frame: int | None) -> Scores:
    corrected = None
    if tracks.is_dir():
        corrected, tracks = _corrected_tracks(tracks), tracks / _TRACKS
    run = _run_of(tracks, is_needed=every is None)
    if run and first_frame is None and tracks.name == EXPORTS["mot"].file:
        first_frame = 1
    stretch = run.stretch if run else SQUARE
    true = _load(truth, "the ground truth", stretch)
    found = _load(tracks if corrected is None else corrected, "the tracks", stretch, first_frame)
    # A format that always counts from 0 says nothing about how the other file counts.
    if true.first_frame == 0 and not true.is_from_0 and found.first_frame is None and len(found.boxes):
        raise InputError(
            f"{truth} counts frames from 0, but {tracks} has no frame 0, so it may count from 0 or from 1: "
            "say which with --first-frame"
        )
    if every is None:
        every = run.every if run else _step_between_frames(found.boxes, tracks)
    check_number("every", every, 1, math.inf, whole=True)
    return _score(true.boxes.every(every), found.boxes.every(every))


def _corrected_tracks(folder: Path) -> Boxes | None:
    """From the edits themselves: the file of corrected tracks is only as new as the last report."""
    if not (folder / _CORRECTIONS).is_file():
        return None
    from fishtrack.video.run.corrections import Corrections

    corrections = Corrections.read(folder)
    if not corrections.changes:
        return None
    _log.warning(f"{folder} is scored as {corrections}. For the tracker's own, score {folder / _TRACKS}")
    return corrections.tracks(folder)


class _Run(NamedTuple):
    every: int
    stretch: Sequence[float]


def _run_of(tracks: Path, *, is_needed: bool) -> _Run | None:
    """The run that wrote these tracks, in whichever format."""
    path = tracks.with_name("run.json")
    if tracks.name not in (_TRACKS, _CORRECTED_TRACKS, *files_of(EXPORTS)) or not path.is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
        source = record.get("source", {})
        return _Run(record["settings"]["every"], source.get("recording", source).get("stretch", SQUARE))
    except (ValueError, LookupError, TypeError):
        if is_needed:
            raise InputError(f"{path} does not say which frames were tracked: give --every") from None
        return None


def _step_between_frames(boxes: Boxes, path: Path) -> int:
    """N if the boxes are in frames 0, N, 2N, ... alone, as in an export that has left its run's folder."""
    frames = np.unique(boxes.frame)
    step = int(np.gcd.reduce(frames)) if len(frames) >= _FRAMES_THAT_SHOW_A_STEP else 1
    if step > 1:
        _log.warning(
            f"{path} has boxes in one frame in {step}, so only those are scored. --every 1 scores all"
        )
    return step


def _load(
    given: Labelled, what: str, stretch: Sequence[float] = SQUARE, first_frame: int | None = None
) -> BoxFile:
    if not isinstance(given, str | Path):
        file = BoxFile(given if isinstance(given, Boxes) else Boxes.from_frames(given), 0, is_from_0=True)
    elif Path(given).suffix.lower() in cvat.SUFFIXES:
        file = BoxFile(cvat.read_cvat(given).stretched(stretch), 0, is_from_0=True)
    else:
        file = read_box_file(given, first_frame)
    _check(file.boxes, str(given) if isinstance(given, str | Path) else what)
    return file


def _check(boxes: Boxes, what: str) -> None:
    if (boxes.id < 0).any():
        raise InputError(f"{what}: some boxes have no id (-1). Are these detections?")
    if not np.isfinite(boxes.xyxy).all():
        frame = boxes.frame[~np.isfinite(boxes.xyxy).all(axis=1)][0]
        raise InputError(f"{what}: a box in frame {frame} (counted from 0) is not a finite number")
    boxes.refuse_repeats(what)


def _score(truth: Boxes, tracks: Boxes) -> Scores:
    if not truth.score.any():
        raise InputError("the ground truth has no box to score: it is empty, or its seventh column is all 0")
    quiet = {"PRINT_CONFIG": False}
    try:
        sequence = as_trackeval_sequence(truth, tracks)
        clear = CLEAR(dict(quiet)).eval_sequence(sequence)
        if sequence["num_gt_ids"] + sequence["num_tracker_ids"] > _MOST_IDS_FOR_TRACKEVAL:
            hota, idf1 = sparse.hota_and_idf1(sequence)
        else:
            hota = HOTA(dict(quiet)).eval_sequence(sequence)["HOTA"].mean()
            idf1 = Identity(dict(quiet)).eval_sequence(sequence)["IDF1"]
    except MemoryError:
        fullest = max(
            np.unique(boxes.frame, return_counts=True)[1].max(initial=0) for boxes in (truth, tracks)
        )
        raise FishtrackError(
            f"there is not enough memory to score {len(truth):,} boxes, with up to {fullest:,} in a frame"
        ) from None
    return Scores(100 * float(hota), 100 * float(clear["MOTA"]), 100 * float(idf1), int(clear["IDSW"]))
