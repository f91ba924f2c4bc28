"""What refinement owes to live tracking, and to the method's options."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from fishtrack import Recording, track_sequence
from tests.scenes import all_ids, box, id_of


@given(st.integers(0, 2**32), st.sampled_from([2, 10, 30, 117]), st.sampled_from([None, 4]))
@example(16346, 10, 4)  # a link jumps over a box between two darts
@example(27, 2, None)
def test_a_moving_fish_that_live_tracking_followed_is_never_lost(seed, fps, count):
    """Four fish in lanes of their own, of any score and speed, which are missed now and then, and dart."""
    rng = np.random.default_rng(seed)
    steps = rng.uniform(1, 10, 4) + rng.uniform(0, 50, (80, 4)) * (rng.random((80, 4)) < 0.05)
    scores, recording, live = rng.uniform(0.3, 1, 4), Recording(fps=fps, count=count), []
    for places in steps.cumsum(axis=0):
        dets = [box(x + rng.normal(0, 0.5), 1000 * lane, scores[lane]) for lane, x in enumerate(places)]
        live.append(recording.update(np.array(dets)[rng.random(4) > 0.1]))
    for followed, refined in zip(live, recording.refine(), strict=True):
        assert set(followed.det_index[followed.moved & ~followed.filled]) <= set(refined.det_index)


def test_memory_limits_what_is_stitched():
    frames = [[box(100 + t, 100)] * (not 60 <= t < 90) for t in range(150)]
    assert all_ids(track_sequence(frames, refine=True)) == {1}
    assert all_ids(track_sequence(frames, refine=True, memory=0.5)) == {1, 2}


def test_per_class_keeps_classes_apart():
    frames = [[box(100 + t, 100, class_id=t // 40)] for t in range(80)]
    assert all_ids(track_sequence(frames, refine=True)) == {1}
    assert id_of(track_sequence(frames, refine=True, per_class=True)[-1], 0) == 2


def test_boxes_under_detection_thresh_stay_ignored():
    frames = [[box(3 * t, 100), box(3 * t, 300, 0.45)] for t in range(90)]
    assert all_ids(track_sequence(frames, "bytetrack", refine=True)) == {1, 2}
    assert all_ids(track_sequence(frames, "bytetrack", refine=True, detection_thresh=0.5)) == {1}


def test_a_fish_that_hid_has_one_class_throughout():
    frames = [[box(100 + t, 100, class_id=int(t > 160))] * (not 120 <= t < 160) for t in range(180)]
    assert {tuple(row) for row in np.vstack(track_sequence(frames, refine=True))[:, [4, 6]]} == {(1, 0)}


def shoal(t):
    """Fish that stay in view, and mark out its edges."""
    return [box(400 + 380 * np.sin(t / 40 + lane), lane) for lane in (0, 500, 600)]


def test_where_the_number_of_fish_is_steady_a_new_track_is_a_fish_that_was_lost():
    frames = [[box(80 + t + 200 * (t // 60), 250), *shoal(t)] for t in range(180)]
    assert len(all_ids(track_sequence(frames))) > 4
    assert all_ids(track_sequence(frames, refine=True)) == {1, 2, 3, 4}


def test_a_steady_stream_of_fish_through_the_view_is_not_one_fish():
    frames = [[box(10 * (t % 40), 250)] for t in range(400)]
    assert len(all_ids(track_sequence(frames, refine=True))) == 10


def test_what_comes_and_goes_in_a_tank_and_never_moves_is_no_fish_unless_it_stays():
    def ids(stay):
        frames = [shoal(t) + [box(400, 250)] * (30 <= t < 30 + stay) for t in range(360)]
        return len(all_ids(track_sequence(frames, refine=True)))

    assert (ids(45), ids(150)) == (3, 4)
