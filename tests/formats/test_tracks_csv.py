import csv
import io

import numpy as np
import pytest

from fishtrack.errors import InputError
from fishtrack.formats import TracksWriter, TrackTable, read_boxes, read_tracks, write_parquet
from fishtrack.tracks import LabelledTracks, Tracks

ROWS = np.array([[10.25, 20, 30, 40, 1, 0.9, 1, 0], [0.001234, 0.5, 0.002345, 0.6, 7, 0.5, 0, -1]])


def write(path, names=("Nemo", ""), classes=("healthy", "dead")):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = TracksWriter(file, classes)
        writer.write(2, 0.0, Tracks(np.empty((0, 8))))
        writer.write(3, 0.1, LabelledTracks(ROWS, np.array(["dead", "rotten tail"]), np.array(names)))
    return path


@pytest.mark.parametrize("classes", [("healthy", "dead"), {1: "dead", 0: "healthy"}])
def test_the_file_as_documented(tmp_path, classes):
    assert write(tmp_path / "tracks.csv", classes=classes).read_text().splitlines() == [
        "frame,time,id,x1,y1,x2,y2,score,class,state,name,filled,x,y,heading,arena",
        "3,0.100000,1,10.25,20,30,40,0.9,dead,dead,Nemo,0,20.125,30,,",
        "3,0.100000,7,0.001234,0.5,0.002345,0.6,0.5,healthy,rotten tail,,1,0.0017895,0.55,,",
    ]


def test_every_column_comes_back(tmp_path):
    table = read_tracks(write(tmp_path / "tracks.csv", classes=None))
    assert table.xyxy.tolist() == ROWS[:, :4].tolist()
    assert (table.frame.tolist(), table.time.tolist(), table.id.tolist()) == ([3, 3], [0.1, 0.1], [1, 7])
    assert (table.class_name.tolist(), table.state.tolist()) == (["1", "0"], ["dead", "rotten tail"])
    assert (table.name.tolist(), table.filled.tolist()) == (["Nemo", ""], [False, True])


def test_a_class_number_may_be_saved_with_a_point(tmp_path):
    path = write(tmp_path / "tracks.csv", classes=None)
    path.write_text(path.read_text().replace(",1,dead", ",1.0,dead"))
    assert read_tracks(path).class_id.tolist() == [1, 0]


def test_one_frame_at_a_time_is_written_as_a_table_is(tmp_path):
    bodies = np.hstack((ROWS, [[1, 1, -0.0005, 12, 33], [1, 0, 0, 0.002, 0.52]]))
    tracks = LabelledTracks(bodies, np.array(["dead", "a, b"]), np.array(["=1", "Némo"]))
    one, other = io.StringIO(), io.StringIO()
    TracksWriter(one, ["a", "b"]).write(3, 0.1, tracks)
    TracksWriter(other, ["a", "b"]).write_table(TrackTable.gather([(3, 0.1, tracks)]))
    assert one.getvalue() == other.getvalue()


def with_bodies(path):
    bodies = [[1, 1, -0.0005, 12, 33], [1, 0, 0, 0.002, 0.52]]
    with path.open("w", encoding="utf-8", newline="") as file:
        turned = np.hstack((ROWS[:1], [[1, 0, -2]]))
        frames = [
            (0, 0.0, Tracks(ROWS)),
            (1, 0.1, Tracks(np.hstack((ROWS, bodies)))),
            (2, 0.2, Tracks(turned)),
        ]
        TracksWriter(file).write_table(TrackTable.gather(frames))
    return path


def test_centres_and_headings_come_back(tmp_path):
    table = read_tracks(with_bodies(tmp_path / "tracks.csv"))
    assert table.centre[[0, 2, 3]].tolist() == [[20.125, 30], [12, 33], [0.002, 0.52]]
    assert table.heading == pytest.approx([np.nan, np.nan, 0, np.nan, 270], nan_ok=True)
    assert table.stretched((2, 1)).centre[2].tolist() == [24, 33]
    write_parquet(tmp_path / "tracks.parquet", table)
    columns = pytest.importorskip("pyarrow.parquet").read_table(tmp_path / "tracks.parquet").to_pydict()
    assert (columns["x"][2], columns["heading"]) == (12, [None, None, 0, None, 270])


def test_an_empty_centre_is_the_box_s_and_a_bad_heading_is_named(tmp_path):
    path = with_bodies(tmp_path / "tracks.csv")
    path.write_text(path.read_text().replace(",12,33,0", ",,,NA"))
    assert read_tracks(path).centre[2].tolist() == [20.125, 30]
    path.write_text(path.read_text().replace("NA", "north"))
    with pytest.raises(InputError, match="line 4: the heading 'north'"):
        read_tracks(path)


def test_frames_count_from_0_even_if_frame_0_is_empty(tmp_path):
    assert read_boxes(write(tmp_path / "tracks.csv")).frame.tolist() == [3, 3]


@pytest.mark.parametrize(
    "name", ["=1+1", "@home", "-x", "'tis", 'Zoë "Z", Jr', "a;b;c;d;e", "100%d", "a\nb", "#1"]
)
def test_a_name_stays_text(tmp_path, name):
    path = write(tmp_path / "tracks.csv", names=(name, "Bob"))
    assert read_tracks(path).name.tolist() == [name, "Bob"]
    with path.open(encoding="utf-8", newline="") as file:
        cell = next(csv.DictReader(file))["name"]
    assert cell == ("'" + name if name[0] in "=@-'" else name)


def test_saved_again_by_a_spreadsheet(tmp_path):
    path = tmp_path / "tracks.csv"
    path.write_text(
        "\ufeffMy tank\nID;Name;Frame;Time;x1;y1;x2;y2;Score;Class;State;Filled\n"
        "2;Bob;5;0,2;1;2;3;4;0,5;fish;dead;1\n1;Nemo, Jr;0;0;1,5;2;3;4;0,9;fish;healthy;0\n;;;;\n",
        encoding="utf-8",
    )
    table = read_tracks(path)
    assert (table.name.tolist(), table.time.tolist()) == (["Nemo, Jr", "Bob"], [0, 0.2])
    assert table.xyxy[0].tolist() == [1.5, 2, 3, 4]
    assert table.centre[0].tolist() == [2.25, 3] and np.isnan(table.heading).all()


def test_a_run_with_no_fish_reads_as_empty(tmp_path):
    with (tmp_path / "tracks.csv").open("w") as file:
        TracksWriter(file)
    assert len(read_tracks(tmp_path / "tracks.csv")) == 0


def test_missing_columns_are_named(tmp_path):
    (tmp_path / "tracks.csv").write_text("frame,time,id,x1,y1,x2,y2,score\n0,0,1,1,1,2,2,1\n")
    with pytest.raises(InputError, match="lacks class, state, name, filled"):
        read_tracks(tmp_path / "tracks.csv")
