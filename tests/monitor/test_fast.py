"""`watch --fast`, and through it what the keeper is told, from pixels and with no model."""

import datetime
import os
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from fishtrack.errors import InputError
from fishtrack.monitor import Watch, make_config, write_page
from tests.health.drawn import draw, from_side, with_first
from tests.monitor.parts import Colours, scene
from tests.monitor.test_watch import fishtrack, query  # noqa: F401
from tests.video.clips import encode

FPS = 8
HASTY = {"motionless_after": 20, "missing_after": 20, "clear_after": 5, "sustain": 5}
BED = cv2.GaussianBlur(np.random.default_rng(0).normal(190, 40, (160, 256)), (0, 0), 2).astype(np.uint8)
STOPPED = "Tank: 1 fish has stopped moving"


def tank(time, swimmers=3, dead=None, nudge=0):
    """Fish swim in circles. A dead one, which is shorter and plumper, has its centre at x = `dead`."""
    image = BED.copy()
    for fish in range(swimmers):
        angle = (0.9 + 0.13 * fish) * time + fish
        centre = (45 + 80 * fish + 26 * np.cos(angle), 55 + 26 * np.sin(angle))
        cv2.ellipse(image, (centre, (24, 7), np.degrees(angle) + 90), 50, -1, cv2.LINE_AA)
    if dead is not None:
        cv2.ellipse(image, ((dead, 125), (19, 11), 10), 60, -1, cv2.LINE_AA)
    image[140:150, 240:250] = 190 + 12 * np.sin(5 * time)  # a ripple
    return cv2.cvtColor(np.roll(image, nudge, axis=1), cv2.COLOR_GRAY2BGR)


def play(folder, picture, seconds, detector=None, alerts=None, **settings):
    """Returns the titles of the record's events, and the page."""
    times = np.arange(seconds * FPS) / FPS
    video = encode(folder / "tank.mp4", [*map(picture, times)], times=times, options={"preset": "ultrafast"})
    os.utime(video, (datetime.datetime(2025, 3, 1, 8, 0, 10).timestamp(),) * 2)
    cameras = {"Tank": {"source": str(video), **HASTY, **settings}}
    config = make_config({"folder": str(folder), "cameras": cameras, "alerts": alerts or {}})
    Watch(config, detector, fast=True).run()
    titles = [title for (title,) in query(folder, "SELECT title FROM events ORDER BY time")]
    return titles, write_page(folder).read_text("utf-8")


def test_a_healthy_tank_is_well_by_the_recordings_clock_and_no_frame_is_dropped(tmp_path):
    def with_clock(time):
        return cv2.putText(tank(time), f"08:00:{int(time):02}", (20, 140), 0, 0.5, (20, 20, 20), 2)

    titles, page = play(tmp_path, with_clock, 60, alerts={"daily": "08:00"}, count=3)
    assert titles == ["All is well"] and "<h2>All is well</h2>" in page and "which is 1 min" in page
    assert "Watched for: motionless, off balance, missing, camera trouble" in page
    assert query(tmp_path, "SELECT sum(frames), sum(tracked) FROM minutes") == [(60 * FPS, 60 * FPS)]


def test_a_dead_fish_that_drifts_gives_one_alert_with_a_close_up(tmp_path):
    titles, page = play(tmp_path, lambda time: tank(time, dead=60 + time / 3 if time > 35 else None), 90)
    assert titles == [STOPPED] and "<h2>Not all is well</h2>" in page
    ((snapshot,),) = query(tmp_path, "SELECT snapshot FROM events")
    inset = cv2.imdecode(np.frombuffer(snapshot, np.uint8), cv2.IMREAD_GRAYSCALE)[:64, -64:]
    assert (inset < 100).sum() > 2 * 165  # the fish's own area in pixels


def test_an_episode_outlasts_a_nudge_and_a_restart_until_the_fish_is_taken_out(tmp_path):
    def nudged(time):
        return tank(time, dead=60 if time > 35 else None, nudge=6 * (time > 45))

    assert play(tmp_path, nudged, 75, count=4, missing_after=45)[0] == [STOPPED]
    titles, page = play(tmp_path, lambda time: tank(time, dead=60, nudge=-5), 60, count=4)
    assert titles == [STOPPED] and "<h2>Not all is well</h2>" in page
    titles, page = play(tmp_path, tank, 40)
    assert titles[1:] == ["Tank: no fish is seen as motionless any more"]
    assert "could not be judged, as fewer fish are in view than usual" in page


def test_a_smaller_roi_is_no_loss_of_fish(tmp_path):
    assert play(tmp_path, tank, 40)[0] == []
    assert play(tmp_path, tank, 50, roi=[0, 0, 85, 160])[0] == []


def test_fish_that_vanish_are_missed_with_no_count_also_after_a_restart(tmp_path):
    gone = ["Tank: 3 fish cannot be found"]
    assert play(tmp_path, lambda time: tank(time, 3 * (time < 35)), 70)[0] == gone
    assert play(tmp_path, lambda time: tank(time, 0), 50)[0] == gone


@pytest.mark.parametrize(
    ("picture", "reason"),
    [
        (lambda time: tank(time, 0), "no fish was seen swimming"),
        (lambda time: tank(time, dead=60 if time > 35 else None), "1 fish has stopped moving just now"),
    ],
)
def test_what_cannot_be_judged_is_not_called_well(tmp_path, picture, reason):
    titles, page = play(tmp_path, picture, 115, alerts={"daily": "08:00"}, motionless_after=300)
    assert titles == ["Not all could be judged"] and f"Tank: could not be judged, as {reason}" in page


def test_a_fish_that_was_dead_before_the_start_casts_doubt_though_it_has_no_box(tmp_path):
    titles, page = play(tmp_path, lambda time: tank(time, dead=60), 30)
    assert not titles and "could not be judged, as something like a fish has lain still" in page


def test_a_healthy_tank_is_well_with_no_count(tmp_path):
    assert "<h2>All is well</h2>" in play(tmp_path, tank, 30)[1]


def test_a_fish_that_turns_over_gives_one_alert_with_no_model(tmp_path):
    shoal = with_first(from_side, 30, back=-1)
    assert play(tmp_path, lambda time: draw(shoal(time))[0], 45)[0] == ["Tank: 1 fish looks off balance"]


def test_a_view_that_the_detector_finds_unfit_is_told_once_and_its_boxes_are_not_judged(tmp_path):
    detector = Colours()
    detector.scene = SimpleNamespace(is_fit=False)
    titles, _ = play(tmp_path, lambda time: scene(round(FPS * time), dead=1), 40, detector, count=12)
    assert titles == ["Tank: this view needs a model"]


def test_a_trial_leaves_the_real_record_and_addresses_alone(fishtrack, receiver, tmp_path):  # noqa: F811
    encode(tmp_path / "tank.mp4", [scene(index, dead=1) for index in range(150)])
    (tmp_path / "tanks.toml").write_text(
        f'detector.model = "colours"\n[alerts]\nnotify = "{receiver.url}"\n'
        f'heartbeat = "{receiver.heartbeat}"\n'
        '[cameras.Tank]\nsource = "tank.mp4"\nsustain = 0.5\n'
    )
    quiet = fishtrack("watch", "tanks.toml", "--fast")
    assert quiet.end() == 0 and quiet.has_said("Not all is well") and not receiver.messages
    assert fishtrack("watch", "tanks.toml", "--fast", "--notify", receiver.url).end() == 0
    assert (receiver.titles, receiver.beats) == (["Tank: 1 fish looks dead"], 0)
    assert "of the recording" in receiver.messages[0]["message"]
    assert sorted(path.name for path in tmp_path.glob("fishtrack-*")) == [
        "fishtrack-fast-1",
        "fishtrack-fast-2",
    ]


def test_a_live_camera_cannot_be_played_fast(tmp_path):
    with pytest.raises(InputError, match="plays a video file"):
        Watch(make_config({"folder": str(tmp_path), "cameras": {"Tank": {"source": 0}}}), fast=True)


def test_a_clock_that_jumps_a_year_ahead_erases_nothing(tmp_path, monkeypatch):
    video = encode(tmp_path / "tank.mp4", [scene(index) for index in range(10)])
    config = make_config({"folder": str(tmp_path), "cameras": {"Tank": {"source": str(video)}}})
    Watch(config, Colours()).close()
    with closing(sqlite3.connect(tmp_path / "watch.sqlite")) as record, record:
        record.execute(
            "INSERT INTO events VALUES ('a', ?, 'Tank', 'dead', 1, 1, '', '', NULL)", [time.time()]
        )
        record.execute("INSERT INTO outbox VALUES ('a', 'notify[1] (mailto)')")
    watch, now = Watch(config, Colours()), time.time
    monkeypatch.setattr(time, "time", lambda: now() + 365 * 86400)
    watch.run()
    assert query(tmp_path, "SELECT id FROM events JOIN outbox ON id = event") == [("a",)]
