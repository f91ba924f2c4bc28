import csv
import json
from dataclasses import replace
from zipfile import ZipFile

import numpy as np
import pytest

from fishtrack.errors import InputError
from fishtrack.formats import (
    read_cvat,
    read_detections,
    read_tracks,
    write_cvat,
    write_parquet,
    write_trajectories,
    write_via,
)
from fishtrack.formats.saved import spooled_detections
from fishtrack.formats.tracks_csv import read_tracks_in_parts

# Frames 2 to 4 are empty, and fish 7 is absent from frame 1.
TRACKS = """frame,time,id,x1,y1,x2,y2,score,class,state,name,filled
0,0,3,10,20,30,40,0.9,fish,healthy,"'=<N&é>""mo",0
0,0,7,50.5,60,70,90,0.8,fish,dead,,0
1,0.1,3,11,20,31,40,0.9,fish,rotten tail,"'=<N&é>""mo",1
5,0.5,3,15,20,35,40,0.7,fish,healthy,"'=<N&é>""mo",0
5,0.5,7,50,61,70,91,0.6,fish,dead,,0
"""


@pytest.fixture
def tracks(tmp_path):
    (tmp_path / "tracks.csv").write_text(TRACKS, encoding="utf-8")
    return read_tracks(tmp_path / "tracks.csv")


def test_parquet_has_the_columns_of_the_csv(tracks, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    write_parquet(tmp_path / "t.parquet", tracks)
    columns = parquet.read_table(tmp_path / "t.parquet").to_pydict()
    assert ",".join(columns) == TRACKS.split()[0] + ",x,y,heading,arena"
    assert [column[2] for column in columns.values()] == [
        1,
        0.1,
        3,
        11,
        20,
        31,
        40,
        0.9,
        "fish",
        "rotten tail",
        '=<N&é>"mo',
        True,
        21,
        30,
        None,
        "",
    ]


def test_via_rows(tracks, tmp_path):
    write_via(tmp_path / "via.csv", tracks)
    header, *lines = (tmp_path / "via.csv").read_text().splitlines()
    assert header == (
        "filename,file_size,file_attributes,region_count,region_id,region_shape_attributes,region_attributes"
    )
    rows = list(csv.reader(lines))
    assert len({row[0] for row in rows}) == 3
    assert [json.loads(cell) for cell in rows[4][2:]] == [
        {"frame": 5},
        2,
        1,
        {"name": "rect", "x": 50, "y": 61, "width": 20, "height": 30},
        {"track": 7, "confidence": 0.6, "state": "dead"},
    ]


def test_movement_loads_via_with_a_gap_in_the_frames(tracks, tmp_path):
    load_bboxes = pytest.importorskip("movement.io.load_bboxes")
    write_via(tmp_path / "via.csv", tracks)
    loaded = load_bboxes.from_via_tracks_file(tmp_path / "via.csv", fps=10, use_frame_numbers_from_file=True)
    assert loaded.time.values.tolist() == [0, 0.1, 0.5]
    np.testing.assert_allclose(loaded.position.values[..., 1], [[60.25, 75], [np.nan] * 2, [60, 76]])
    np.testing.assert_allclose(loaded.confidence.values, [[0.9, 0.8], [0, np.nan], [0.7, 0.6]], rtol=1e-6)


def test_trajectories_have_nan_gaps_and_a_limit(tracks, tmp_path):
    write_trajectories(tmp_path / "t.npy", tracks, 7)
    centres = np.load(tmp_path / "t.npy")
    assert centres.shape == (7, 2, 2) and centres[5].tolist() == [[25, 30], [60, 76]]
    assert np.isfinite(centres).all(axis=2).sum(axis=1).tolist() == [2, 1, 0, 0, 0, 2, 0]
    with pytest.raises(InputError, match="use Parquet"):
        write_trajectories(tmp_path / "t.npy", tracks, 10**9)


def test_cvat_comes_back_as_it_went_out_also_zipped(tracks, tmp_path):
    write_cvat(tmp_path / "annotations.xml", tracks, 7)
    assert (tmp_path / "annotations.xml").read_text(encoding="utf-8").count('outside="1"') == 4
    with ZipFile(tmp_path / "job.zip", "w") as archive:
        archive.write(tmp_path / "annotations.xml", "annotations.xml")
    for name in ("annotations.xml", "job.zip"):
        back = read_cvat(tmp_path / name, fps=10)
        for column in ("frame", "time", "id", "xyxy", "class_name", "state", "name", "filled"):
            assert getattr(back, column).tolist() == getattr(tracks, column).tolist()


@pytest.mark.parametrize("chunk", [1, 97, 700])
def test_cvat_is_read_alike_wherever_its_pieces_end(tracks, tmp_path, monkeypatch, chunk):
    write_cvat(tmp_path / "t.xml", tracks, 7)
    monkeypatch.setattr("fishtrack.formats.cvat._CHUNK", chunk)
    back = read_cvat(tmp_path / "t.xml")
    for column in ("frame", "id", "xyxy", "state", "name", "filled"):
        assert getattr(back, column).tolist() == getattr(tracks, column).tolist()


def test_a_name_that_xml_cannot_hold_does_not_spoil_the_file(tracks, tmp_path):
    write_cvat(tmp_path / "t.xml", replace(tracks, name=np.full(5, "a\x07b", object)))
    assert read_cvat(tmp_path / "t.xml").name[0] == "a\ufffdb"


def track(frame, fish="", corners='xtl="0" ytl="0" xbr="40" ybr="10"'):
    box = f'<box frame="{frame}" {corners}><attribute name="fish">{fish}</attribute></box>'
    return f'<track id="0">{box}</track>'


def test_tracks_drawn_in_cvat_get_free_ids_and_split_ones_keep_theirs(tmp_path):
    turned = track(0, corners='xtl="0" ytl="0" xbr="40" ybr="10" rotation="90"')
    (tmp_path / "t.xml").write_text(
        f"<annotations>{turned}{track(0, 4)}{track(1, 4)}{track(1)}</annotations>"
    )
    back = read_cvat(tmp_path / "t.xml")
    assert back.id.tolist() == [4, 5, 4, 6] and back.xyxy[1] == pytest.approx([15, -15, 25, 25])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"<annotations>{track(3, 1)}{track(3, 1)}</annotations>", "id 1 is in frame 3"),
        (f"<annotations>{track(3, 'Nemo')}</annotations>", "must be a whole number"),
        (f"<annotations>{track(3, corners='')}</annotations>", "needs numbers"),
        ('<annotations><image id="0"/></annotations>', "CVAT for video"),
        ("<annotations><track><points/></track></annotations>", "only boxes"),
        ("<annotation/>", "not a CVAT file"),
        ("<annotations><track>", "cannot read"),
    ],
)
def test_a_cvat_file_that_cannot_be_used_names_the_cause(tmp_path, text, message):
    (tmp_path / "t.xml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_cvat(tmp_path / "t.xml")


def test_states_are_read_as_people_type_them(tmp_path):
    typed = (
        TRACKS.replace("healthy", "Healthy.").replace("rotten tail", "rotten\xa0Tail").replace("dead", "", 1)
    )
    (tmp_path / "t.csv").write_text(typed.replace("dead", "White spot"), encoding="utf-8")
    assert read_tracks(tmp_path / "t.csv").state.tolist() == [
        "healthy",
        "unknown",
        "rotten tail",
        "healthy",
        "White spot",
    ]


@pytest.mark.parametrize("step", [1, -1])
def test_the_parts_of_a_long_file_are_the_whole_in_any_order(tmp_path, step):
    header, row = TRACKS.splitlines()[:2]
    rest = row.split(",", 1)[1]
    path = tmp_path / "tracks.csv"
    path.write_text("\n".join([header, *(f"{frame},{rest}" for frame in range(90_000)[::step])]), "utf-8")
    parts, whole = list(read_tracks_in_parts(path)), read_tracks(path)
    for column in ("frame", "xyxy", "name", "heading"):
        np.testing.assert_array_equal(
            np.concatenate([getattr(part, column) for part in parts]), getattr(whole, column)
        )


def test_parts_hold_whole_frames_and_name_the_right_line(tracks, tmp_path):
    path = tmp_path / "tracks.csv"
    parts = [part.frame.tolist() for part in read_tracks_in_parts(path, rows=2) if len(part)]
    assert parts == [[0, 0, 1], [5, 5]]
    path.write_text(TRACKS.replace("50,61", "x,61"), encoding="utf-8")
    with pytest.raises(InputError, match="line 6"):
        list(read_tracks_in_parts(path, rows=2))


def test_saved_detections_are_exact_and_damage_is_noticed(tmp_path):
    path, boxes = tmp_path / "d.npz", np.random.default_rng(0).random((3, 6))
    with spooled_detections(tmp_path) as writer:
        writer.write(0, 0.0, boxes[:0])
        writer.write(2, 0.07, boxes)
        writer.save(path, {"every": 2})
    saved = read_detections(path)
    assert saved.frames.tolist() == [(0, 0, 0), (2, 0.07, 3)] and (saved.boxes == boxes).all()
    for damaged in (path.read_bytes()[:400], b"frame,id"):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            read_detections(path)
