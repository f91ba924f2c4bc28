"""What every method promises."""

import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from fishtrack import FishtrackError, Recording, Tracker, track_sequence
from fishtrack.simulate import Classifier, Tank
from tests.scenes import BLANK, METHODS, all_ids, box, id_of

each_method = pytest.mark.parametrize("method", METHODS)
TWO = np.array([box(100, 100, 1), box(300, 200, 1)])


@pytest.fixture(scope="module")
def moments():
    tank = Tank(6, seconds=2, size=(640, 360), dead={1: 0}, classifier=Classifier())
    return [(moment.dets, moment.render()) for moment in tank]


def run(tracker, moments):
    results = [tracker.update(*moment) for moment in moments]
    return [(np.asarray(tracks).tolist(), tracks.state.tolist()) for tracks in results]


@each_method
def test_tracks_have_eight_columns_and_names_for_them(method):
    tracks = Tracker(method).update([box(300, 200, 0.8, 3), box(100, 100, 0.9, 1)], BLANK)
    expected = [[280, 190, 320, 210, 1, 0.8, 3, 0], [80, 90, 120, 110, 2, 0.9, 1, 1]]
    np.testing.assert_allclose(tracks, expected)
    named = np.c_[tracks.xyxy, tracks.id, tracks.score, tracks.class_id, tracks.det_index]
    np.testing.assert_allclose(named, expected)
    assert (tracks.state.tolist(), tracks.name.tolist(), tracks.corrections) == (
        ["unknown"] * 2,
        [""] * 2,
        (),
    )
    assert "2 fish" in repr(tracks)
    assert np.asarray(Tracker(method).update(None, BLANK)).shape == (0, 8)


def frozen(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "dets",
    [
        TWO.tolist(),
        TWO[:, :4],
        TWO[:, :5],
        TWO.astype(np.float16),
        TWO.astype(np.uint16),
        TWO.astype(">f8"),
        TWO.astype(object),
        np.asfortranarray(TWO),
        np.repeat(TWO, 2, axis=0)[::2],
        frozen(TWO.copy()),
        np.ma.masked_greater(np.vstack([TWO, TWO + 999]), 900),
        SimpleNamespace(xyxy=TWO[:, :4], confidence=TWO[:, 4], class_id=None),
        SimpleNamespace(xyxy=TWO[:, :4], conf=TWO[:, 4], cls=TWO[:, 5]),
        SimpleNamespace(boxes=SimpleNamespace(xyxy=TWO[:, :4], conf=TWO[:, 4], cls=TWO[:, 5])),
    ],
)
def test_any_array_like_gives_the_same_tracks(dets):
    np.testing.assert_array_equal(Tracker().update(dets), Tracker().update(TWO))


def test_tracks_answer_as_the_arrays_of_other_trackers_do():
    tracks = Tracker().update(TWO)
    assert (tracks.size, Tracker().update(None).size) == (16, 0)
    assert tracks.tolist() == np.asarray(tracks).tolist()
    assert tracks.astype(int)[:, 4].tolist() == [1, 2]


def test_supervision_detections_are_taken():
    supervision = pytest.importorskip("supervision")
    tracker = Tracker()
    tracks = tracker.update(
        supervision.Detections(TWO[:, :4], confidence=TWO[:, 4], class_id=np.array([2, 5]))
    )
    assert tracks.class_id.tolist() == [2, 5]
    assert tracker.update(supervision.Detections.empty()).filled.all()


@each_method
@pytest.mark.parametrize("classes", [None, Tank.classes])
def test_unusable_rows_are_counted_and_change_nothing_else(method, classes, moments):
    bad = np.array(
        [[np.nan, 0, 5, 5, 1, 0], [0, 0, np.inf, 5, 1, 0], [5, 5, 5, 9, 1, 0], [0, 0, 5, 5, np.nan, 0]]
    )
    clean, dirty = Tracker(method, classes=classes), Tracker(method, classes=classes)
    for dets, frame in moments:
        given = np.vstack([bad, dets])
        before = given.copy()
        expected, tracks = clean.update(dets, frame), dirty.update(given, frame)
        np.testing.assert_array_equal(given, before)
        np.testing.assert_array_equal(tracks[:, :7], expected[:, :7])
        np.testing.assert_array_equal(tracks.det_index, expected.det_index + len(bad) * ~expected.filled)
    assert (clean.skipped, dirty.skipped) == (0, len(bad) * len(moments))


@each_method
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dets": np.zeros((3, 7))}, r"shape is \(3, 7\)"),
        ({"dets": [1, 2, 3, 4]}, r"pass \[box\]"),
        ({"dets": [[1, 2, 3, 4], [1, 2]]}, "real numbers"),
        ({"dets": [SimpleNamespace(boxes=TWO)]}, r"results\[0\]"),
        ({"dets": "fish"}, "real numbers"),
        ({"dets": [[0, 0, 1e13, 5]]}, "beyond the limit"),
        ({"dets": np.zeros((1_000_001, 4))}, "limit for one frame"),
        ({"time": 0.1}, "backwards"),
        ({"time": float("nan")}, "number of seconds"),
        ({"frame": BLANK / 255}, "uint8"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_tracker_as_it_was(method, arguments, message, moments):
    tracker = Tracker(method, appearance=True)
    run(tracker, moments[:30])
    untouched = tracker.copy()
    with pytest.raises(ValueError, match=message):
        tracker.update(**{"dets": TWO, "frame": moments[29][1], **arguments})
    assert run(tracker, moments[30:]) == run(untouched, moments[30:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "bytetrak"}, "Did you mean 'bytetrack'"),
        ({"method": "bytetrack", "track_tresh": 0.5}, "Did you mean 'track_thresh'"),
        ({"method": "bytetrack", "track_thresh": 50}, "from 0 to 1"),
        ({"method": "bytetrack", "count": 5}, "cannot use a count"),
        ({"preset": "croaker"}, "no fish preset"),
        ({"track_thresh": 0.5}, "belongs to the bytetrack method"),
        ({"method": "bytetrack", "frame_rate": 25}, "give it as fps="),
        ({"method": "bytetrack", "new_track_thresh": 0.6}, "a new track needs"),
        ({"fps": 0}, "fps must be"),
        ({"count": 2.5}, "whole number"),
        ({"per_class": "no"}, "True or False"),
        ({"classes": "fish"}, "list of names"),
        ({"classes": ["ich"], "states": {"ick": "white spot"}}, "Did you mean 'ich'"),
        ({"states": {"a": "dead"}}, "needs classes"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(FishtrackError, match=message):
        Tracker(**options)


@each_method
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda tracker: pickle.loads(pickle.dumps(tracker))]
)
def test_a_clone_continues_identically_and_apart(method, clone, moments):
    tracker = Tracker(method, classes=Tank.classes, appearance=True)
    run(tracker, moments[:30])
    twin = clone(tracker)
    assert run(tracker, moments[30:]) == run(twin, moments[30:])


def test_a_pickled_recording_refines_identically(moments):
    recording = Recording(classes=Tank.classes)
    run(recording, moments[:30])
    recording.refine()
    twin = pickle.loads(pickle.dumps(recording))
    assert run(recording, moments[30:]) == run(twin, moments[30:])
    np.testing.assert_array_equal(np.vstack(recording.refine()), np.vstack(twin.refine()))


@each_method
def test_reset_starts_again_and_old_tracks_never_change(method, moments):
    tracker = Tracker(method)
    first = tracker.update(*moments[0])
    expected = [(np.array(first).tolist(), first.state.tolist()), *run(tracker, moments[1:])]
    tracker.reset()
    assert run(tracker, moments) == expected
    assert np.asarray(first).tolist() == expected[0][0]


@each_method
def test_a_class_is_voted_and_does_not_split_a_track(method):
    classes = [1, 2, 2, 2, 1, 2, 3, 1]
    results = track_sequence([[box(100, 100, class_id=c)] for c in classes], method, frames=[BLANK] * 8)
    assert all_ids(results) == {1}
    assert [int(tracks.class_id[0]) for tracks in results] == [1, 1, 2, 2, 2, 2, 2, 2]


@pytest.mark.parametrize("method", ["fish", "bytetrack"])
def test_per_class_does_split_it(method):
    frames = [[box(100, 100, class_id=frame // 20)] for frame in range(40)]
    assert id_of(track_sequence(frames, method, per_class=True)[-1], 0) == 2


@pytest.mark.parametrize("method", ["fish", "bytetrack"])
def test_storage_grows_for_thousands_of_fish_and_a_huge_box(method):
    shoal = np.array(
        [box(60 * x, 40 * y) for x in range(70) for y in range(70)] + [box(0, 0, 0.9, 0, 9e3, 9e3)]
    )
    tracker = Tracker(method)
    for step in range(3):
        tracks = tracker.update(shoal + np.array([step, 0, step, 0, 0, 0]))
    np.testing.assert_array_equal(tracks.id, tracks.det_index + 1)
    assert len(tracks) == len(shoal)


@each_method
def test_memory_is_flat_while_fish_come_and_go(method):
    tracker = Tracker(method, classes=["healthy", "dead"], fps=2, appearance=True)

    def live_through(frames):
        for frame in frames:
            x = 37 * (frame // 5) % 600
            tracker.update(
                [box(x, 30 * row, width=4, height=4) for row in range(1, 11)] if frame % 30 < 5 else None,
                BLANK,
            )
        return tracemalloc.get_traced_memory()[0]

    live_through(range(30))
    tracemalloc.start()
    try:
        early, late = live_through(range(30, 4000)), live_through(range(4000, 8000))
    finally:
        tracemalloc.stop()
    assert late < early + 20_000


@each_method
def test_threads_can_have_a_tracker_each_or_share_one(method, moments):
    expected, shared = run(Tracker(method), moments), Tracker(method)
    with ThreadPoolExecutor(4) as pool:
        assert all(
            result == expected for result in pool.map(lambda _: run(Tracker(method), moments), range(4))
        )
        for tracks in pool.map(lambda moment: shared.update(*moment), moments * 4):
            assert len(set(tracks.id)) == len(tracks)


def test_a_sequence_names_the_frame_that_is_wrong():
    with pytest.raises(ValueError, match="Frame 1: dets must be"):
        track_sequence([TWO, [[1, 2]]])
    with pytest.raises(ValueError, match="times ends after 1"):
        track_sequence([TWO, TWO], times=[0])
    with pytest.raises(ValueError, match="frames has more"):
        track_sequence([TWO], frames=[BLANK] * 2)
