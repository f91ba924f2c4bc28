import csv
import json
from itertools import count

import numpy as np
import pytest

from fishtrack.common.columns import Boxes
from fishtrack.errors import InputError
from fishtrack.formats import read_tracks, write_mot
from fishtrack.simulate import Tank
from fishtrack.video import DetectorSettings, Name, open_source, track_video
from tests.scenes import BLUE, PAIR, RED, box, paint
from tests.video.clips import encode, find_bright, true_boxes


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("clip") / "two fish é.mp4")


ALWAYS = {"tracks.csv", "detections.npz", "fish.csv", "group.csv", "report.html", "run.json"}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_tracks_video_and_record(clip, tmp_path):
    summary = track_video(clip, tmp_path, find_bright, method="bytetrack", every=2, video=True)
    assert (summary.frames, summary.ids, summary.boxes, summary.duration) == (20, 2, 40, pytest.approx(1.6))
    assert contents(tmp_path).keys() == ALWAYS | {"annotated.mp4"}

    table = read_tracks(tmp_path / "tracks.csv")
    assert table.frame.tolist() == np.repeat(range(0, 40, 2), 2).tolist()
    np.testing.assert_allclose(table.time, table.frame / 25)
    np.testing.assert_allclose(table.xyxy[-2:], true_boxes(38), atol=1)

    annotated = open_source(tmp_path / "annotated.mp4")
    assert [frame.time for frame in annotated.frames()] == pytest.approx(table.time[::2])
    assert annotated.has_colour()

    record = json.loads((tmp_path / "run.json").read_text())
    assert record["format"] == 1 and record["detector"]["description"] == "find_bright"
    assert record["source"].items() > {"path": str(clip), "width": 160, "height": 96, "fps": 25}.items()
    assert record["settings"]["options"]["track_thresh"] == 0.5


def test_a_detections_file_keeps_its_empty_frames_and_reports_bad_rows(tmp_path):
    (tmp_path / "det").mkdir()
    (tmp_path / "det" / "det.txt").write_text("1,-1,0,0,9,9,0.9\n2,-1,0,0,0,9,0.9\n4,-1,1,0,9,9,0.9\n")
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=10\nseqLength=6\n")
    summary = track_video(tmp_path, tmp_path / "out", DetectorSettings(), method="bytetrack")
    assert summary.detector.startswith("none")
    table = read_tracks(tmp_path / "out" / "tracks.csv")
    assert (table.frame.tolist(), table.time.tolist(), table.id.tolist()) == ([0, 3], [0, 0.3], [1, 1])
    assert summary.frames == 6 and "skipped" in summary.warnings[0]
    with pytest.raises(InputError, match="needs the pictures"):
        track_video(tmp_path, tmp_path / "other", video=True)


def test_earlier_results_are_replaced_only_on_request_and_as_a_set(clip, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    track_video(clip, tmp_path, find_bright, method="bytetrack", video=True)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        track_video(clip, tmp_path, find_bright)
    with pytest.raises(InputError, match="their own source"):
        track_video(tmp_path / "annotated.mp4", tmp_path, find_bright, overwrite=True)
    assert contents(tmp_path) == before
    track_video(clip, tmp_path, find_bright, method="bytetrack", overwrite=True)
    assert contents(tmp_path).keys() == ALWAYS | {"notes.txt"}


def test_a_run_that_finishes_first_is_not_overwritten(clip, tmp_path):
    def rival(*_):
        (tmp_path / "tracks.csv").write_text("theirs")

    with pytest.raises(InputError, match="already exists"):
        track_video(clip, tmp_path, find_bright, method="bytetrack", progress=rival)
    assert contents(tmp_path) == {"tracks.csv": b"theirs"}


@pytest.mark.parametrize("calls", [0, 20, 60])
def test_an_interruption_at_any_stage_changes_nothing(clip, tmp_path, calls):
    def interrupt(*_):
        if next(made) == calls:
            raise KeyboardInterrupt

    track_video(clip, tmp_path, find_bright, method="bytetrack", every=4)
    before = contents(tmp_path)
    for output in (tmp_path, tmp_path / "new"):
        made = count()
        with pytest.raises(KeyboardInterrupt):
            track_video(
                clip, output, find_bright, method="bytetrack", video=True, overwrite=True, progress=interrupt
            )
    assert contents(tmp_path) == before


def test_the_fish_method_refines_and_lists_crossings_by_the_sources_frames(tmp_path):
    frames = [
        np.c_[moment.dets[:, :4], -np.ones(len(moment.dets))]
        for moment in Tank(20, size=(400, 400), length=50)
    ]
    write_mot(tmp_path / "det.txt", Boxes.from_frames(frames))
    summary = track_video(tmp_path / "det.txt", tmp_path / "refined", method="fish", fps=30, every=2)
    with (tmp_path / "refined" / "crossings.csv").open() as file:
        frame, time, *_, confidence = np.array(list(csv.reader(file))[1:], float).T
    assert len(frame) == len(summary.crossings) > 0 and "Least sure crossings" in str(summary)
    np.testing.assert_allclose(time, frame / 30, atol=1e-5)
    assert (np.diff(confidence) >= 0).all()

    track_video(tmp_path / "det.txt", tmp_path / "streamed", method="fish", fps=30, refine=False)
    assert not (tmp_path / "streamed" / "crossings.csv").exists()


@pytest.mark.parametrize("refine", [False, True])
def test_fish_are_named_by_a_point(clip, tmp_path, refine):
    names = [Name("Nemo", 10, 20), Name("Bob", 115, 70, frame=20)]
    track_video(clip, tmp_path, find_bright, method="fish", names=names, refine=refine)
    table = read_tracks(tmp_path / "tracks.csv")
    last = table[table.frame == 39]
    assert last.name[last.xyxy[:, 1].argsort()].tolist() == ["Nemo", "Bob"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([Name("Nemo", 80, 45)], "no fish is tracked at 80,45 in frame 0"),
        ([Name("Nemo", 10, 20, 99)], "ends before frame 99"),
        ([Name("Nemo", 10, 20), Name("Bob", 12, 22)], "the same fish"),
    ],
)
def test_a_name_that_finds_no_fish_of_its_own_is_an_error(clip, tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        track_video(clip, tmp_path, find_bright, method="bytetrack", names=names)


def test_a_saved_gallery_is_not_overwritten_unasked(clip, tmp_path):
    gallery = tmp_path / "tank.gallery"
    track_video(clip, tmp_path / "one", find_bright, names=[Name("Nemo", 10, 20)], save_gallery=gallery)
    saved = gallery.read_bytes()
    with pytest.raises(InputError, match="already exists"):
        track_video(clip, tmp_path / "two", find_bright, save_gallery=gallery)
    assert track_video(clip, tmp_path / "two", find_bright, gallery=gallery).ids == 2
    assert gallery.read_bytes() == saved


def test_a_saved_gallery_numbers_the_fish_as_the_refined_tracks_do(tmp_path):
    """A false box in the first frames takes id 1 from the live tracker, and refining drops it."""
    clip = encode(tmp_path / "a.mp4", [paint(PAIR, [RED, BLUE], seed=index) for index in range(60)])
    false_positives = iter([[box(300, 300)]] * 2)
    gallery = tmp_path / "gallery.json"
    track_video(
        clip, tmp_path / "one", lambda frame: [*next(false_positives, []), *PAIR], save_gallery=gallery
    )
    track_video(clip, tmp_path / "two", lambda frame: PAIR[::-1], gallery=gallery)
    first, second = (read_tracks(tmp_path / name / "tracks.csv")[-2:] for name in ("one", "two"))
    assert first.id[first.xyxy[:, 0].argsort()].tolist() == [1, 2]
    assert second.name[second.xyxy[:, 0].argsort()].tolist() == ["fish 1", "fish 2"]


def test_a_gallery_with_nothing_to_save_loses_neither_the_tracks_nor_the_old_gallery(clip, tmp_path):
    gallery = tmp_path / "tank.gallery"
    gallery.write_text("earlier")
    with pytest.raises(InputError, match="no gallery was saved"):
        track_video(clip, tmp_path, lambda frame: [], save_gallery=gallery, overwrite=True)
    assert gallery.read_text() == "earlier" and (tmp_path / "run.json").exists()
