import subprocess
import sys
from itertools import combinations, islice

import cv2
import numpy as np
import pytest

from fishtrack.errors import InputError
from fishtrack.simulate import Classifier, Noise, Tank

CLEAN = Noise(jitter=0, misses=0, duplicates=0, ghosts=0)


def stacked(tank, column):
    return np.array([getattr(moment.truth, column) for moment in tank])


def best_classes(tank):
    """The class of a lone fish's best box, in each frame."""
    return np.array([moment.dets[0, 5] for moment in tank])


def test_the_seed_decides_everything():
    first, again, other = (next(islice(Tank(seed=seed, plants=1), 20, None)) for seed in (1, 1, 2))
    assert np.array_equal(first.dets, again.dets)
    assert np.array_equal(first.render(), again.render())
    assert not np.array_equal(first.truth.xyxy, other.truth.xyxy)


def test_a_longer_recording_starts_the_same_and_is_made_lazily():
    short = Tank(seconds=20)
    assert len(short) == len(list(short)) == 600
    for one, other in zip(short, Tank(seconds=1e9), strict=False):
        assert (one.index, one.time) == (other.index, other.index / 30)
        assert np.array_equal(one.dets, other.dets)


def test_the_detector_settings_move_no_fish():
    noisy = Tank(noise=Noise(ghosts=0.5), classifier=Classifier(), plants=2)
    assert np.array_equal(stacked(noisy, "xyxy"), stacked(Tank(), "xyxy"))


@pytest.mark.parametrize("fps", [2, 30, 120])
def test_fish_cruise_dart_and_rest_inside_the_tank_at_any_frame_rate(fps):
    tank = Tank(20, seconds=60, fps=fps)
    boxes, poses = stacked(tank, "xyxy"), stacked(tank, "pose")
    assert boxes.min() >= 0
    assert (boxes[..., 2:] <= tank.size).all()
    speeds = np.hypot(np.diff(poses["x"], axis=0), np.diff(poses["y"], axis=0)) * fps / poses["length"][0]
    resting, usual, darting = np.quantile(speeds, [0.02, 0.5, 0.99])
    assert resting < 0.2 < 1 < usual < 2.2 < 4 < darting
    aspects = (boxes[..., 2] - boxes[..., 0]) / (boxes[..., 3] - boxes[..., 1])
    assert aspects.min() < 0.4 < 2.5 < aspects.max()


def test_visible_shares_agree_with_a_check_of_every_pair():
    tank = Tank(60, seconds=1, plants=3)
    partly_hidden = 0
    for moment in tank:
        pose = moment.truth.pose
        centre, forward = pose["x"] + 1j * pose["y"], np.exp(1j * pose["heading"])
        spine = centre[:, None] + (forward * pose["length"])[:, None] * np.linspace(-0.45, 0.45, 10)
        local = (spine[..., None] - centre) / forward / (pose["length"] / 2)
        is_later = ~np.tri(tank.fish, dtype=bool)[:, None]
        under_fish = ((np.hypot(local.real, 4 * local.imag) < 1) & is_later).any(axis=2)
        x, y, radius = tank.leaves.T
        under_leaf = (np.abs(spine[..., None] - (x + 1j * y)) < radius).any(axis=2)
        expected = 1 - (under_fish | under_leaf).mean(axis=1)
        assert np.abs(moment.truth.visible - expected).mean() < 0.002
        partly_hidden += ((expected > 0) & (expected < 1)).sum()
    assert partly_hidden > 100


def test_without_noise_a_lone_fish_gets_its_true_box():
    for moment in Tank(1, noise=CLEAN):
        assert np.array_equal(moment.dets[:, :4], moment.truth.xyxy)


def test_box_errors_last_and_have_the_size_asked_for():
    tank = Tank(1, seconds=200, noise=Noise(jitter=0.03, misses=0, duplicates=0, ghosts=0))
    errors = np.array([(m.dets[0, 0] - m.truth.xyxy[0, 0]) / m.truth.pose["length"][0] for m in tank])
    assert errors.std() == pytest.approx(0.03, rel=0.15)
    assert np.corrcoef(errors[1:], errors[:-1])[0, 1] > 0.8


@pytest.mark.parametrize(("fault", "boxes"), [("misses", 0.8), ("duplicates", 1.2), ("ghosts", 1.2)])
def test_faults_come_at_the_rate_asked_for(fault, boxes):
    tank = Tank(1, seconds=600, noise=Noise(**{**vars(CLEAN), fault: 0.2}))
    assert np.mean([len(moment.dets) for moment in tank]) == pytest.approx(boxes, abs=0.03)


def test_a_hidden_fish_scores_lower_and_then_is_missed():
    moments = list(Tank(1, seconds=300, plants=8, noise=CLEAN))
    visible = np.array([moment.truth.visible[0] for moment in moments])
    scores = np.array([moment.dets[:, 4].sum() for moment in moments])
    assert scores[visible == 0].max() == 0
    assert 0 < scores[visible == 0.5].max() < 0.65 < 0.8 < scores[visible == 1].mean()


def test_states_begin_on_time_and_the_dead_lie_still():
    tank = Tank(4, rotten_tail={1: 0, 2: 0}, dead={2: 5, 3: 0}, turned_over={4: 2})
    states, poses = stacked(tank, "state"), stacked(tank, "pose")
    assert states[59].tolist() == ["rotten tail", "rotten tail", "dead", "healthy"]
    assert states[150].tolist() == ["rotten tail", "dead", "dead", "turned over"]
    assert np.ptp(poses["x"][:, 2]) == 0
    assert np.ptp(poses["x"][240:, 1]) < 0.1


@pytest.mark.parametrize(("burst", "frames"), [(0, 1 / 0.8), (0.5, 15)])
def test_the_classifier_has_the_accuracy_and_bursts_asked_for(burst, frames):
    wrong = best_classes(Tank(1, seconds=1500, noise=CLEAN, classifier=Classifier(0.8, burst))) != 0
    assert wrong.mean() == pytest.approx(0.2, abs=0.03)
    assert wrong.sum() / (wrong[1:] & ~wrong[:-1]).sum() == pytest.approx(frames, rel=0.15)


def test_a_rotten_tail_shows_only_from_some_angles():
    classifier = Classifier(accuracy=1, tail_shows=0.6)
    tank = Tank(1, seconds=1500, rotten_tail={1: 0}, noise=CLEAN, classifier=classifier)
    seen = best_classes(tank) == Tank.classes.index("rotten tail")
    assert seen.mean() == pytest.approx(0.6, abs=0.05)
    assert np.array_equal(seen, stacked(tank, "pose")["flank"][:, 0] >= 0.4)


def test_rival_boxes_overlap_and_differ_in_class():
    moments = list(Tank(1, seconds=60, noise=CLEAN, classifier=Classifier(rivals=0.5)))
    assert np.mean([len(moment.dets) > 1 for moment in moments]) == pytest.approx(0.5, abs=0.05)
    for moment in moments:
        assert len(set(moment.dets[:, 5])) == len(moment.dets)
        assert np.abs(moment.dets[:, :4] - moment.truth.xyxy).max() < 0.15 * moment.tank.fish_length


def test_the_true_box_fits_the_rendered_fish():
    settings = {"seconds": 3, "size": (400, 300), "length": 80}
    for moment, empty in islice(zip(Tank(1, **settings), Tank(0, **settings), strict=True), 0, None, 6):
        is_fish = cv2.absdiff(moment.render(), empty.render()).max(axis=2) > 40
        x, y, width, height = cv2.boundingRect(is_fish.view(np.uint8))
        assert moment.truth.xyxy[0] == pytest.approx([x, y, x + width, y + height], abs=2.5)


@pytest.mark.parametrize(("alike", "least", "most"), [(False, 80, 255), (True, 0, 35)])
def test_fish_have_their_own_colours_unless_alike(alike, least, most):
    moment = next(iter(Tank(4, alike=alike)))
    frame = cv2.blur(moment.render(), (5, 5))
    colours = frame[moment.truth.pose["y"].astype(int), moment.truth.pose["x"].astype(int)]
    assert least < np.ptp(colours, axis=0).max() < most


def test_each_state_looks_different():
    states = ({}, {"rotten_tail": {1: 0}}, {"turned_over": {1: 0}}, {"dead": {1: 0}})
    frames = [next(iter(Tank(1, size=(320, 240), length=70, **state))).render() for state in states]
    for one, other in combinations(frames, 2):
        assert (cv2.absdiff(one, other) > 40).sum() > 50


def test_the_light_changes_at_once():
    levels = [moment.render().mean() for moment in Tank(seconds=0.2, size=(320, 240), light_change=0.1)]
    assert max(levels[3:]) < 0.7 * min(levels[:3])


def test_a_huge_shoal_and_an_empty_tank():
    assert len(next(iter(Tank(20_000))).dets) > 15_000
    assert next(iter(Tank(0))).dets.shape == (0, 6)


def test_detections_need_no_opencv():
    program = "import sys; sys.modules['cv2'] = None; from fishtrack.simulate import Tank; list(Tank())"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Tank(-1), "fish"),
        (lambda: Tank(2.5), "fish"),
        (lambda: Tank(fps=0), "fps"),
        (lambda: Tank(seconds=float("nan")), "seconds"),
        (lambda: Tank(length=500), "no room"),
        (lambda: Tank(dead={0: 1}), "no fish 0"),
        (lambda: Noise(misses=2), "misses"),
        (lambda: Classifier(accuracy=80), "accuracy"),
        (lambda: Classifier(burst=-1), "burst"),
    ],
)
def test_bad_settings_are_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
