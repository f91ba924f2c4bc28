import csv
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from fishtrack.errors import InputError
from fishtrack.formats import Boxes, TrackTable, write_mot
from fishtrack.formats.exports import EXPORTS
from fishtrack.tracks import Tracks

trackeval = pytest.importorskip("trackeval")

from fishtrack.evaluation import combine, evaluate, evaluate_files  # noqa: E402
from fishtrack.evaluation.overlaps import as_trackeval_sequence  # noqa: E402
from fishtrack.evaluation.sparse import hota_and_idf1  # noqa: E402


def two_fish(swap_at=10):
    ids = [(1, 2) if frame < swap_at else (2, 1) for frame in range(10)]
    return [[[x, 0, x + 9, 9, a], [x, 50, x + 9, 59, b]] for x, (a, b) in enumerate(ids)]


def test_perfect_swapped_and_empty_tracks():
    assert evaluate(two_fish(), two_fish()) == (100, 100, 100, 0)
    assert evaluate(two_fish(), two_fish(swap_at=5)) == pytest.approx((100 / 3**0.5, 90, 50, 2))
    assert evaluate(two_fish(), []) == (0, 0, 0, 0)


@pytest.mark.parametrize("seed", range(3))
def test_equals_trackevals_own_mot17_run(tmp_path, seed):
    rng = np.random.default_rng(seed)
    frame, fish = np.divmod(np.arange(30 * 8), 8)
    kind = np.array([1, 1, 1, 1, 2, 7, 9, 12])[fish]
    boxes = np.c_[rng.uniform(0, 25, (8, 2))[fish] + frame[:, None], np.full((len(fish), 2), 30)]
    truth = np.c_[frame + 1, fish + 1, boxes, kind == 1, kind, np.ones(len(fish))]
    tracks = np.c_[frame + 1, (fish + frame // 11) % 8 + 1, boxes + rng.normal(0, 3, boxes.shape)]
    tracks = np.c_[tracks, np.ones(len(fish))][(rng.random(len(fish)) < 0.8) & (frame != 7)]
    for rows, path in (
        (truth, tmp_path / "s" / "gt" / "gt.txt"),
        (tracks, tmp_path / "t" / "data" / "s.txt"),
    ):
        path.parent.mkdir(parents=True)
        np.savetxt(path, rows, "%g", ",")

    dataset = trackeval.datasets.MotChallenge2DBox(
        {"GT_FOLDER": str(tmp_path), "TRACKERS_FOLDER": str(tmp_path), "TRACKERS_TO_EVAL": ["t"]}
        | {"SKIP_SPLIT_FOL": True, "SEQ_INFO": {"s": 30}, "BENCHMARK": "MOT17"}
    )
    data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("t", "s"), "pedestrian")
    assert data["num_tracker_dets"] < len(tracks)  # the distractor rule is at work
    found = {}
    for metric in (trackeval.metrics.HOTA, trackeval.metrics.CLEAR, trackeval.metrics.Identity):
        found |= metric().eval_sequence(data)
    expected = (100 * found["HOTA"].mean(), 100 * found["MOTA"], 100 * found["IDF1"], found["IDSW"])
    assert evaluate_files(tmp_path / "s", tmp_path / "t" / "data") == {"s": pytest.approx(expected)}


def test_a_second_species_is_not_a_distractor(tmp_path):
    (tmp_path / "gt.txt").write_text("1,1,0,0,9,9,1,1,1\n1,2,50,0,9,9,1,2,1\n")
    assert evaluate(tmp_path / "gt.txt", [[[0, 0, 9, 9, 1]]]).mota == 50


def test_the_published_scores_of_the_official_bytetrack(data):
    with (data / "bytetrack-reference" / "scores.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["track_thresh"] == "0.5"]
    assert len(rows) == 6
    for row in rows:
        sequence = data / "tracking" / row["sequence"]
        tracks = data / "bytetrack-reference" / f"{sequence.name}.default.txt.gz"
        expected = [float(row[name]) for name in ("HOTA", "MOTA", "IDF1", "IDSW")]
        assert evaluate(sequence / "gt" / "gt.txt", tracks) == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize(
    ("truth", "tracks", "message"),
    [
        ([], two_fish(), "no box to score"),
        (two_fish(), [[[0, 0, 1, 1, -1]]], "no id"),
        (two_fish(), [[], [[0, 0, 1, 1, 3]] * 2], "id 3 is in frame 1"),
        (two_fish(), [[[0, 0, np.nan, 1, 1]]], "not a finite number"),
        (two_fish(), [[[0, 0, 1, 1]]], "x1, y1, x2, y2, id"),
    ],
)
def test_what_cannot_be_scored_is_refused(truth, tracks, message):
    with pytest.raises(InputError, match=message):
        evaluate(truth, tracks)


def test_a_doubt_about_the_first_frame_is_not_guessed(tmp_path):
    truth, tracks = tmp_path / "gt.txt", tmp_path / "tracks.txt"
    truth.write_text("0,1,0,0,9,9\n1,1,20,0,9,9\n")
    tracks.write_text("1,1,20,0,9,9\n")
    with pytest.raises(InputError, match="--first-frame"):
        evaluate_files(truth, tracks)
    assert evaluate_files(truth, tracks, first_frame=0)["gt"].mota == 50


def test_a_suite_needs_tracks_for_every_sequence(tmp_path):
    for name in "ab":
        (tmp_path / name / "gt").mkdir(parents=True)
        write_mot(tmp_path / name / "gt" / "gt.txt", Boxes.from_frames(two_fish()))
    write_mot(tmp_path / "a.txt", Boxes.from_frames(two_fish()))
    with pytest.raises(InputError, match="no tracks for b"):
        evaluate_files(tmp_path, tmp_path)
    write_mot(tmp_path / "b.txt", Boxes.from_frames(two_fish(swap_at=5)))
    assert combine(evaluate_files(tmp_path, tmp_path).values())[1:] == (95, 75, 2)


def passing_fish(count, seed=0):
    """Fish that cross the view in a crowd, and noisy tracks of them with gaps and changes of id."""
    rng = np.random.default_rng(seed)
    fish, age = np.divmod(np.arange(count * 12), 12)
    corner = np.c_[10 * age, rng.uniform(0, 60, count)[fish]]
    truth = Boxes(fish // 2 + age, fish + 1, np.c_[corner, corner + 30], np.ones(len(fish)), 0 * fish)
    ids = fish + 1 + count * (age > rng.integers(0, 24, count)[fish])
    tracks = replace(truth, id=ids, xyxy=truth.xyxy + rng.normal(0, 4, truth.xyxy.shape))
    return truth.in_order(), tracks[(rng.random(len(fish)) < 0.9) & (truth.frame != 20)].in_order()


@pytest.mark.parametrize("seed", range(3))
def test_the_scores_of_many_ids_equal_trackevals(seed):
    truth, tracks = passing_fish(150, seed)
    hota, _, idf1, _ = evaluate(truth, tracks)
    assert 30 < hota < 70
    found = hota_and_idf1(as_trackeval_sequence(truth, tracks))
    assert found == pytest.approx((hota / 100, idf1 / 100), abs=1e-12)
    assert hota_and_idf1(as_trackeval_sequence(truth, tracks[:0])) == (0, 0)


def test_many_ids_take_little_memory():
    truth, tracks = passing_fish(1200)
    tracemalloc.start()
    try:
        scores = evaluate(truth, tracks)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 30e6 and 30 < scores.hota < 70  # one of TrackEval's tables would take 17 MB


@pytest.mark.parametrize("name", ["mot", "cvat", "viame"])
def test_an_export_is_scored_on_the_frames_that_were_tracked(tmp_path, name, caplog):
    truth = [[[x, 0, x + 9, 9, 1]] for x in range(40)]
    tracked = [(x, x / 25, Tracks(np.array([[x, 0, x + 9, 9, 1, 1, 0, 0.0]]))) for x in range(0, 40, 3)]
    path = tmp_path / EXPORTS[name].file
    EXPORTS[name].write(path, TrackTable.gather(tracked), 40)
    assert evaluate(truth, path) == (100, 100, 100, 0) and "one frame in 3" in caplog.text
    (tmp_path / "run.json").write_text('{"settings": {"every": 1}}')
    assert evaluate(truth, path).mota == 35


def test_a_runs_folder_is_scored_with_its_corrections(tmp_path, caplog):
    pytest.importorskip("av")
    from fishtrack.video.run.corrected_files import write_tracks
    from fishtrack.video.run.corrections import Corrections
    from fishtrack.video.run.edits import Edit
    from fishtrack.video.run.files import CORRECTED_TRACKS
    from fishtrack.video.run.stored import sha256

    run, suite = tmp_path / "runs" / "tank", tmp_path / "truth"
    for folder in (run, suite / "tank" / "gt"):
        folder.mkdir(parents=True)
    write_mot(suite / "tank" / "gt" / "gt.txt", Boxes.from_frames(two_fish()))
    swapped = [Tracks(np.c_[rows, np.ones(2), np.zeros((2, 2))]) for rows in two_fish(swap_at=6)]
    write_tracks(run / "tracks.csv", TrackTable.gather([(n, n / 25, swapped[n]) for n in range(0, 10, 2)]))
    (run / "run.json").write_text('{"settings": {"every": 2}}')
    before = evaluate(two_fish(), run)
    assert before.id_switches == 2 and not caplog.text

    swap = Edit(kind="swap", fish=1, other=2, frame=6, digest=sha256(run / "tracks.csv"))
    corrections = Corrections().adding(swap)
    corrections.write(run)
    for tracks in (run, run.parent):
        assert evaluate_files(suite, tracks) == {"tank": (100, 100, 100, 0)}
    assert "corrected, with 1 edit" in caplog.text
    assert evaluate_files(suite, run / "tracks.csv") == {"tank": before}
    write_tracks(run / CORRECTED_TRACKS, corrections.tracks(run))
    assert evaluate(two_fish(), run / CORRECTED_TRACKS) == (100, 100, 100, 0)

    corrections.undone().write(run)  # which leaves the last report's file behind
    assert evaluate(two_fish(), run) == before
