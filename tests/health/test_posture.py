"""Balance and drift, from the pictures of drawn fish."""

import cv2
import numpy as np
import pytest

from fishtrack.formats.saved import read_marks
from fishtrack.health.episodes import AlertRules, Episodes
from fishtrack.health.posture.postures import Postures
from fishtrack.health.posture.samples import flipped, mirrored, sample_bodies
from fishtrack.tracks import Tracks
from fishtrack.video import report_again, track_video
from tests.health.drawn import LENGTH, Fish, draw, from_above, from_side, with_first
from tests.video.clips import encode

FPS = 3


def off_balance(shoal, seconds=24):
    """The ids that are marked in a recording, and from when."""
    postures, shown = Postures(), [draw(shoal(index / FPS)) for index in range(seconds * FPS)]
    for index, (image, tracks) in enumerate(shown):
        postures.see(index, index / FPS, image, tracks)
    marks, found = postures.weigh(), {}
    assert postures.is_learnt
    for mark in marks[marks["off_balance"]]:
        tracks = shown[mark["frame"]][1]
        found.setdefault(tracks.id[(tracks.xyxy == mark["box"]).all(axis=1)].item(), mark["time"])
    return found


def changes(shoal, seconds, **settings):
    episodes = Episodes(AlertRules(sustain=5, motionless_after=20), has_pictures=True, **settings)
    shown = ((index / FPS, *draw(shoal(index / FPS))) for index in range(seconds * FPS))
    found = [change for time, image, tracks in shown for change in episodes.update(tracks, time, image)]
    return [(change.kind, change.is_alert, change.ids) for change in found]


def with_drifter(velocity, way=1 + 0j, beat=0.0):
    """A fourth fish crosses the tank at so many body lengths a second."""
    return lambda time: [
        *from_above(time),
        Fish(40 + 190j + LENGTH * velocity * time, way, beat * np.sin(7 * time)),
    ]


def test_descriptors_are_turned_as_their_pictures_are():
    def described(image, box):
        return sample_bodies(image, np.array([[*box, 1.0]]), from_above=False, from_side=True)["descriptor"]

    image, tracks = draw([Fish(200 + 120j, np.exp(0.3j), 0.1, 1, 0.15)])
    x1, y1, x2, y2 = tracks.xyxy[0]
    upright, inverted = (
        described(image, (x1, y1, x2, y2)),
        described(image[::-1], (x1, 240 - y2, x2, 240 - y1)),
    )
    assert np.vdot(flipped(upright), inverted) > 0.99 > 0.8 > np.vdot(upright, inverted)
    assert np.vdot(mirrored(upright), described(image[:, ::-1], (400 - x2, y1, 400 - x1, y2))) > 0.99


def test_a_wall_beside_a_fish_does_not_broaden_it():
    image, tracks = draw([Fish(200 + 120j, 1j)])
    walled, boxes = (
        cv2.rectangle(image.copy(), (204, 0), (400, 240), (130,) * 3, -1),
        tracks[:, [0, 1, 2, 3, 5]],
    )
    free, beside = (sample_bodies(each, boxes, from_above=True, from_side=False) for each in (image, walled))
    assert beside["width"] == pytest.approx(free["width"], rel=0.25)


@pytest.mark.parametrize(
    ("shoal", "is_flagged"),
    [
        pytest.param(from_side, False, id="upright"),
        pytest.param(with_first(from_side, 10, back=-1), True, id="belly-up"),
        pytest.param(with_first(from_side, 10, way=1j), True, id="head-down"),
        pytest.param(
            with_first(from_side, 10, way=1j, back=0, place=200 + 30j), False, id="tall, with no back"
        ),
        pytest.param(from_above, False, id="from above"),
        pytest.param(with_first(from_above, 10, width=0.17, shade=130), True, id="on its side"),
        pytest.param(with_first(from_above, 10, width=0.17), False, id="only broader, as with a shadow"),
        pytest.param(with_first(from_above, 10, shade=130), False, id="only fainter, as in deep water"),
        pytest.param(with_first(from_above, 0, width=0.17, shade=130), False, id="of another kind"),
    ],
)
def test_only_the_fish_that_is_off_balance_is_marked_and_from_the_onset(shoal, is_flagged):
    assert off_balance(shoal) == ({1: pytest.approx(10, abs=1)} if is_flagged else {})


def test_a_fish_that_is_belly_up_all_along_does_not_vouch_for_itself():
    assert off_balance(with_first(from_side, 0, back=-1)).keys() == {1}


def test_a_brief_roll_is_no_sign():
    assert not off_balance(lambda time: with_first(from_side, 10, back=-1 if time < 11 else 1)(time))


def test_a_fish_that_turns_over_and_then_lies_still_gives_one_alert():
    dying = with_first(from_side, 15, back=-1, place=from_side(15)[0].place, way=1 + 0j, bend=0.0)
    assert changes(dying, 45) == [("off balance", True, [1]), ("motionless", False, [1])]
    assert changes(dying, 45, ignore=["off balance"]) == [("motionless", True, [1])]


@pytest.mark.parametrize(
    ("shoal", "is_motionless"),
    [
        pytest.param(with_drifter(0.2, way=1j), True, id="carried sideways"),
        pytest.param(with_drifter(0.2), True, id="carried head first"),
        pytest.param(with_drifter(0.2, beat=0.25), False, id="swims as slowly"),
    ],
)
def test_a_stiff_body_does_not_swim_however_its_box_moves(shoal, is_motionless):
    assert changes(shoal, 32) == [("motionless", True, [4])] * is_motionless


@pytest.mark.parametrize(
    ("sway", "change", "is_motionless"),
    [
        pytest.param(0.4, 0.06, False, id="holds its station"),
        pytest.param(0.4, 0.0, True, id="is rocked"),
        pytest.param(0.1, 0.06, True, id="lies under ripples"),
    ],
)
def test_only_a_fish_that_both_flexes_and_sways_is_alive_on_its_spot(sway, change, is_motionless):
    def shoal(time):
        place = 200 + 190j + LENGTH * sway * np.sin(time / 2)
        return [*from_above(time), Fish(place, 1 + 0j, width=0.1 + change * np.sin(7 * time))]

    assert changes(shoal, 40) == [("motionless", True, [4])] * is_motionless


@pytest.mark.parametrize("shape", [(1, 1), (3, 200, 3), (64, 64, 4)])
def test_boxes_that_show_nothing_or_leave_the_picture_are_passed_over(shape):
    image, postures = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), Postures()
    boxes = [[-1e6, -1e6, 1e6, 1e6], [500, 500, 600, 600], [0, 0, 0.5, 0.5], [-5, 0, 30, 40]]
    for index in range(20):
        postures.see(
            index, index, image, Tracks(np.array([[*box, k, 0, 0, k] for k, box in enumerate(boxes)]))
        )
    assert not len(postures.weigh())


def test_the_report_has_both_signs_also_when_it_is_made_again(tmp_path):
    times = np.arange(30 * 6) / 6
    shoal = with_first(with_drifter(0.2), 10, width=0.17, shade=130)
    images, tracks = zip(*(draw(shoal(time)) for time in times), strict=True)
    video, boxes = (
        encode(tmp_path / "tank.mp4", images, times=times, options={"preset": "ultrafast"}),
        iter(tracks),
    )
    summary = track_video(video, tmp_path / "run", lambda _: next(boxes)[:, [0, 1, 2, 3, 5]])
    signs = [line.split(",")[0] for line in summary.attention]
    assert signs == ["Fish 1: was off balance", "Fish 4: stayed motionless"]
    assert len(read_marks(tmp_path / "run" / "detections.npz"))
    assert track_video(tmp_path / "run" / "detections.npz", tmp_path / "again").attention == summary.attention
    (tmp_path / "run" / "report.html").unlink()
    report_again(tmp_path / "run")
    assert all(sign in (tmp_path / "run" / "report.html").read_text("utf-8") for sign in signs)
