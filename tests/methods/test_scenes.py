"""The fish method in scenes that are not a plain closed tank: passages, clutter, and a camera that moves."""

import cv2
import numpy as np
import pytest

from fishtrack import Tracker, track_sequence
from tests.scenes import all_ids, box, id_of

both_ways = pytest.mark.parametrize("refine", [False, True])


def passage(y, way=1):
    """One fish across a view 640 wide, whose edges cut its box. Then a second of empty frames."""
    lefts = np.arange(-100, 630, 12)[::way]
    return [[[max(x, 0), y - 20, min(x + 120, 640), y + 20, 0.9, 0]] for x in lefts] + [[]] * 25


@both_ways
@pytest.mark.parametrize("ways", [[1] * 6, [1, -1] * 3], ids=["one way", "to and fro"])
@pytest.mark.parametrize("residents", [0, 3])
def test_a_fish_that_left_by_an_edge_does_not_give_its_id_to_one_that_enters(refine, ways, residents):
    frames = [dets for k, way in enumerate(ways) for dets in passage(200 + 5 * k, way)]
    frames = [
        [*dets, *(box(320 + 90 * np.sin(t / 30), 400 + 50 * k) for k in range(residents))]
        for t, dets in enumerate(frames)
    ]
    assert len(all_ids(track_sequence(frames, fps=25, refine=refine))) == 6 + residents


@both_ways
def test_two_species_boxes_on_one_fish_are_one_track(refine):
    frames = [[box(3 * t, 50, 0.85, 0), box(3 * t + 1, 51, 0.8, 1)] for t in range(90)]
    assert [len(tracks) for tracks in track_sequence(frames, refine=refine)] == [1] * 90


@both_ways
def test_boxes_without_nms_are_one_track_each(refine):
    rng = np.random.default_rng(0)
    frames = [
        [
            box(3 * t + x, y + down, score)
            for y in (50, 150)
            for x, down, score in rng.normal([0, 0, 0.8], [1, 0.5, 0.05], (6, 3))
        ]
        for t in range(120)
    ]
    results = track_sequence(frames, refine=refine)
    assert len(all_ids(results)) == 2
    assert sum(map(len, results)) == pytest.approx(240, abs=4)


@both_ways
def test_a_still_box_is_kept_and_marked_if_strong_and_dropped_if_weak(refine):
    frames = [[box(3 * t, 50), box(500, 300), box(700, 300, 0.45)] for t in range(300)]
    results = track_sequence(frames, refine=refine)
    assert all(sorted(tracks.det_index) == [0, 1] for tracks in results)
    assert results[-1].moved[results[-1].det_index.argsort()].tolist() == [True, False]


@both_ways
@pytest.mark.parametrize("count", [None, 3])
def test_a_weak_fish_that_swims_is_kept(refine, count):
    frames = [[box(3 * t, 50), box(3 * t, 150), box(3 * t, 250, 0.4)] for t in range(150)]
    results = track_sequence(frames, refine=refine, count=count)
    assert all(id_of(tracks, 2) == 3 for tracks in results[0 if refine else 30 :])


def switches(results):
    ids = np.array([[id_of(tracks, fish) for fish in range(len(results[0]))] for tracks in results])
    return np.count_nonzero(np.diff(ids, axis=0))


def panning(fish, jerk):
    """Each frame's boxes, and how far the picture has shifted."""
    rng = np.random.default_rng(0)
    homes, phases = rng.uniform([100, 60], [400, 300], (fish, 2)), rng.uniform(0, 6, (fish, 2))
    pans = np.cumsum([jerk * (t % 30 in (20, 21, 22)) * (-1) ** (t // 30) for t in range(120)])
    return [
        [box(x + pan, y) for x, y in homes + 20 * np.sin(t / 30 + phases)] for t, pan in enumerate(pans)
    ], pans


@both_ways
def test_the_boxes_common_shift_is_the_cameras(refine):
    assert switches(track_sequence(panning(12, 40)[0], fps=25, refine=refine)) == 0


@both_ways
def test_the_picture_shows_the_cameras_shift_where_the_boxes_are_too_few(refine):
    bed = cv2.resize(np.random.default_rng(0).integers(0, 255, (18, 48), np.uint8), (960, 360))
    pans = panning(0, 50)[1]
    dets, frames = (
        [[box(200 + pan, 100), box(250 + pan, 100)] for pan in pans],
        [bed[:, 200 - pan :][:, :640] for pan in pans],
    )
    assert switches(track_sequence(dets)) > 0
    results = track_sequence(dets, frames=frames, refine=refine)
    assert switches(results) == 0
    assert not results[-1].moved.any()


def test_one_large_thing_that_moves_is_not_the_camera():
    tracker = Tracker()
    for t in range(20):
        frame = cv2.circle(np.full((360, 640), 200, np.uint8), (100 + 20 * t, 250), 50, 30, cv2.FILLED)
        tracks = tracker.update([box(300, 60)], frame)
    assert tracks.moved.tolist() == [False]


@both_ways
def test_in_a_closed_tank_a_fish_that_hides_for_seconds_comes_back_as_itself(refine):
    """It swims under a leaf, and comes out 3 s later and two lengths off its course."""
    others = [[box(100 + 2 * f, 50), box(900 - 2 * f, 600)] for f in range(240)]
    hider = [[box(300 + 2 * f, 300 if f < 60 else 380)] * (not 60 <= f < 150) for f in range(240)]
    results = track_sequence(map(list.__add__, others, hider), refine=refine)
    assert all_ids(results) == {1, 2, 3}


def test_a_strong_box_that_a_neighbour_half_covers_is_reported_at_once():
    dets = [[box(100, 100)] + [box(118, 102)] * (f >= 10) for f in range(16)]
    assert len(track_sequence(dets)[-1]) == 2


@both_ways
@pytest.mark.parametrize(("width", "height", "fish"), [(60, 50, 2), (400, 200, 3)])
def test_a_box_round_two_fish_is_no_fish_but_a_far_larger_one_is(refine, width, height, fish):
    dets = [
        [box(300 + 2 * f, 288), box(300 + 2 * f, 312)]
        + [box(300 + 2 * f, 300, width=width, height=height)] * (f >= 20)
        for f in range(90)
    ]
    assert len(all_ids(track_sequence(dets, refine=refine))) == fish
