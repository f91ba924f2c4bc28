"""The commands of docs/experiments.md and of the guide's plate assay, on drawn footage."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from fishtrack.cli.app import app
from fishtrack.errors import InputError
from fishtrack.experiment import Setup
from fishtrack.formats import read_tracks
from fishtrack.video import report_again, track_video
from tests.experiment.scenes import darting, draw_fish, draw_plate, rows_of, well_middles
from tests.outside import DOCS, snippet
from tests.video.clips import encode

PAGES = "".join((DOCS / page).read_text("utf-8") for page in ("experiments.md", "guide.md"))
TIME = np.arange(250) / 25
MIDDLES = well_middles(24, 100)
LARVAE = darting(np.random.default_rng(0), MIDDLES.ravel()[:23], 150, 28)  # D6 is empty


def run(command):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The left fish reaches the top third after 7 s, and the right one keeps to the bottom."""
    folder = tmp_path_factory.mktemp("lab")
    (folder / "trials").mkdir()
    (folder / "plates").mkdir()
    water, sweep = np.full((240, 640), 190, np.uint8), 110 * np.sin(TIME)
    places = np.column_stack(
        (160 + sweep + 1j * (195 - 15 * TIME), 480 + sweep + 200j + 9j * np.sin(3 * TIME))
    )
    encode(folder / "trials" / "monday.mp4", [draw_fish(water, row, 36) for row in places])
    shutil.copy(folder / "trials" / "monday.mp4", folder / "trials" / "tuesday.mp4")
    plate = draw_plate(MIDDLES, (640, 420))
    encode(folder / "plates" / "day-5.mp4", [draw_fish(plate, row, 16) for row in LARVAE])
    for name, text in re.findall(r"```(?:toml|csv)\n# (\S+)\n(.*?)```", PAGES, re.DOTALL):
        (folder / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for command in re.findall(r"^    fishtrack (.*)", PAGES, re.MULTILINE):
            run(command + " --workers 1" * command.startswith("batch"))
    return folder


@pytest.fixture
def copy(lab, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(lab, tmp_path / "lab"))


def test_the_novel_tank_test(lab, monkeypatch, capsys):
    zones = {(row["arena"], row["zone"]): row for row in rows_of(lab / "monday" / "zones.csv")}
    top = [float(zones["left", "top"][name]) for name in ("bin_start", "time_s", "entries", "latency_s")]
    assert top == pytest.approx([2, 3, 1, 5], abs=0.1) and len(zones) == 7
    assert (zones["right", "bottom"]["time_s"], zones["right", "top"]["latency_s"]) == ("8", "")
    fish, bins = rows_of(lab / "monday" / "fish.csv"), rows_of(lab / "monday" / "bins.csv")
    assert [(row["arena"], row["distance_cm"]) for row in fish] == [
        (row["arena"], row["distance_cm"]) for row in bins
    ]
    assert {row["nearest_neighbour_cm"] for row in rows_of(lab / "monday" / "group.csv")} == {""}
    at_3_s = next(row for row in rows_of(lab / "monday" / "positions.csv") if row["frame"] == "75")
    assert [float(at_3_s[name]) for name in ("x_cm", "y_cm", "speed_cm_per_s")] == pytest.approx(
        [(160 + 110 * np.sin(3)) / 15, 10, np.hypot(110 * np.cos(3), 15) / 15], rel=0.1
    )
    table = rows_of(lab / "results" / "batch-results.csv")
    assert [(row["recording"], row["treatment"], row["sex"], row["zone_top_entries"]) for row in table] == [
        ("monday", "control", "f", "1"),
        ("monday", "caffeine", "m", "0"),
        ("tuesday", "caffeine", "f", "1"),
        ("tuesday", "control", "m", "0"),
    ]
    assert "Latency to top, s" in (lab / "results" / "batch-report.html").read_text("utf-8")
    monkeypatch.chdir(lab)
    exec(snippet("experiments.md", "measure_behaviour"), names := {})
    assert names["behaviour"].zones["time_s"] == pytest.approx([0, 3], abs=0.1)


@pytest.mark.parametrize("results", ["day-5", "by-hand"])
def test_the_plate_assay(lab, results):
    fish = rows_of(lab / results / "fish.csv")
    assert [row["arena"] for row in fish] == [f"{row}{column}" for row in "ABCD" for column in range(1, 7)]
    assert [row["status"] for row in fish] == ["moved"] * 23 + ["empty"]
    true = np.abs(np.diff(LARVAE, axis=0)).sum(axis=0) * 1.93 / 100
    assert [float(row["distance_cm"]) for row in fish[:23]] == pytest.approx(true, rel=0.04)
    tracks = read_tracks(lab / results / "tracks.csv")
    assert {*zip(tracks.id, tracks.arena, strict=True)} == {
        (n, row["arena"]) for n, row in enumerate(fish[:23], 1)
    }
    assert "D6: empty" in (lab / results / "report.html").read_text("utf-8")


@pytest.mark.parametrize("results", ["assay", "plate-results"])
def test_the_table_by_treatment_sums_up_the_table_of_fish(lab, results):
    fish = rows_of(lab / results / "batch-results.csv")
    groups = rows_of(lab / results / "batch-groups.csv")
    assert [*groups[0]] == ["treatment", "bin_start", "measure", "n", "mean", "sd"]
    distances = {row["treatment"]: row for row in groups if row["measure"] == "distance_cm"}
    assert {name: row["n"] for name, row in distances.items()} == {"control": "2", "PTZ": "2", "": "19"}
    for name, row in distances.items():
        own = [
            float(each["distance_cm"])
            for each in fish
            if (each["treatment"], each["status"]) == (name, "moved")
        ]
        assert [float(row["mean"]), float(row["sd"])] == pytest.approx([np.mean(own), np.std(own, ddof=1)])
    latency = [
        row for row in rows_of(lab / "results" / "batch-groups.csv") if row["measure"] == "zone_top_latency_s"
    ]
    assert [(row["n"], row["sd"]) for row in latency] == [("1", "")] * 2  # the others never got there


def test_wells_with_no_fish_are_named(copy):
    assert "No fish   in D6" in run("track day-5/detections.npz -o again --setup plate.toml")
    Path("wells.csv").write_text("well,treatment\nA1,control\nD6,PTZ\n")
    output = run("batch plates -o plate-results --setup plate.toml --sheet wells.csv --workers 1")
    assert "no fish was found in D6 of day-5" in output


def test_a_batch_is_measured_again_without_tracking_unless_its_arenas_change(copy):
    command = "batch trials -o results --setup novel-tank.toml --sheet trials.csv --workers 1"
    text = Path("novel-tank.toml").read_text()
    Path("own.toml").write_text(text.replace("bin = 60", "bin = 4"))
    Path("trials.csv").write_text("Video;Treatment;dose;id;setup\nmonday.mp4;=1+<b>;-0,5;x;own.toml\n")
    output = run(command)
    assert "2 skipped" in output and "no row for tuesday" in output
    table = rows_of(Path("results/batch-results.csv"))
    assert [row["bin_start"] for row in table] == ["2", "6", "2", "6", "2", "2"]
    assert [table[0][name] for name in ("treatment", "dose", "sheet_id", "id")] == [
        "'=1+<b>",
        "-0.5",
        "x",
        "1",
    ]
    assert "=1+&lt;b&gt;" in Path("results/batch-report.html").read_text("utf-8")
    Path("own.toml").write_text(text.replace("[10, 20", "[50, 20"))
    assert "its arenas or their counts were others" in CliRunner().invoke(app, command).output


def test_a_plain_run_can_be_given_a_setup_later_and_loses_no_file(copy):
    track_video("monday/detections.npz", "plain", scale=15)
    Path("plain/zones.csv").write_text("mine")
    halves = Setup(
        arenas={"a": {"outline": [0, 0, 170, 240]}, "b": {"outline": [170, 0, 640, 240]}}, zones="top"
    )
    with pytest.raises(InputError, match=r"zones\.csv already exists"):
        report_again("plain", setup=halves)
    track_video("monday/detections.npz", "plain", scale=15, overwrite=True)
    assert Path("plain/zones.csv").read_text() == "mine"
    report_again("plain", setup=halves, overwrite=True)
    assert "1 ids are in more than one arena" in Path("plain/report.html").read_text("utf-8")
    assert float(rows_of(Path("plain/bins.csv"))[-1]["distance_cm"]) > 40
    track_video("monday/detections.npz", "plain", overwrite=True)
    assert not Path("plain/bins.csv").exists()


def test_an_outline_is_the_short_form_for_one_arena(copy):
    tank = {"scale": 15, "view": "side", "outline": [10, 20, 310, 230], "count": 1}
    summary = track_video("monday/detections.npz", "short", **tank)
    track_video("monday/detections.npz", "long", setup=Setup(**tank))
    short, long = read_tracks("short/tracks.csv"), read_tracks("long/tracks.csv")
    assert (short.xyxy == long.xyxy).all() and short.xyxy.max() < 320 and not summary.warnings


def test_an_arena_outside_the_picture_or_a_plate_that_is_not_there_is_refused(copy):
    with pytest.raises(InputError, match=r"arenas\.far\.outline lies outside the picture"):
        track_video("trials/monday.mp4", "out", setup=Setup(arenas={"far": {"outline": [900, 900, 50]}}))
    with pytest.raises(InputError, match="give --corners"):
        track_video("trials/monday.mp4", "out", plate=24)
    assert not Path("out").exists()


def test_the_composited_plate(data, tmp_path):
    from benches.plates import ACTIVE, distance_errors

    wells = [*distance_errors(tmp_path)]
    active = np.array([(true, found) for _, true, found, _ in wells if true >= ACTIVE])
    assert len(active) == 20 and active[:, 1] == pytest.approx(active[:, 0], rel=0.1)
