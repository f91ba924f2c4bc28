import json

import cv2
import numpy as np
import pytest

from benches.goldfish import stills
from fishtrack import Recording, Tracker, track_sequence
from fishtrack.simulate import Tank
from tests.scenes import BLANK, BLUE, GREEN, METHODS, PAIR, RED, all_ids, box, id_of, paint


def trading_places(colours, dets=PAIR, water=(150, 140, 120), at=45):
    """Fish that stay put, until in one frame each takes the next one's place."""
    order = [colours if frame < at else [colours[-1], *colours[:-1]] for frame in range(at + 30)]
    return [dets] * len(order), [paint(dets, shown, water, frame) for frame, shown in enumerate(order)]


def ids_by_place(tracks):
    return [id_of(tracks, place) for place in range(len(tracks))]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("at", [25, 48, 200])
def test_fish_that_trade_places_get_their_ids_back(method, at):
    dets, frames = trading_places([RED, BLUE], at=at)
    results = track_sequence(dets, method, frames=frames, appearance=True)
    assert ids_by_place(results[-1]) == [2, 1]
    assert [sorted(tracks.corrections) for tracks in results if tracks.corrections] == [[(1, 2), (2, 1)]]


@pytest.mark.parametrize("method", ["fish", "guppy"])
@pytest.mark.parametrize(
    ("colours", "water", "convert", "dets"),
    [
        ([(250, 250, 250), (150, 150, 150)], (5, 5, 5), lambda frame: frame, PAIR),
        ([(10, 10, 10), (110, 110, 110)], (240, 240, 240), lambda frame: frame[..., 0], PAIR),
        ([RED, BLUE], (90, 90, 90), lambda frame: frame[..., ::-1], [box(8, 100), box(8, 250)]),
    ],
    ids=["light on dark", "dark on light in grey", "partly outside"],
)
def test_in_any_kind_of_picture(method, colours, water, convert, dets):
    dets, frames = trading_places(colours, dets, water)
    assert ids_by_place(track_sequence(dets, method, frames=map(convert, frames))[-1]) == [2, 1]


@pytest.mark.parametrize("method", ["fish", "guppy"])
def test_three_fish_are_cross_matched(method):
    dets, frames = trading_places([RED, BLUE, GREEN], [*PAIR, box(500, 60)])
    assert ids_by_place(track_sequence(dets, method, frames=frames)[-1]) == [3, 1, 2]


def test_refining_dates_the_correction_back():
    dets, frames = trading_places([RED, BLUE])
    results = track_sequence(dets, frames=frames, refine=True)
    assert [ids_by_place(tracks) for tracks in results] == [[1, 2]] * 45 + [[2, 1]] * 30


def test_a_live_correction_leaves_no_trace_in_the_refined_tracks():
    dets, frames = trading_places([RED, BLUE, GREEN], np.array([box(x, 100) for x in (60, 120, 180)]))
    recording = Recording()
    assert sum(len(recording.update(*each).corrections) for each in zip(dets, frames, strict=True)) == 3
    uncorrected = track_sequence(dets, frames=frames, refine=True)
    np.testing.assert_allclose(np.vstack(recording.refine()), np.vstack(uncorrected))


def test_bytetrack_looks_only_when_asked():
    dets, frames = trading_places([RED, BLUE])
    assert ids_by_place(track_sequence(dets, "bytetrack", frames=frames)[-1]) == [1, 2]


def test_looks_decide_a_match_that_motion_would_get_wrong():
    """Two fish swim at each other, vanish, and turn back unseen."""
    gaps = [*range(200, 20, -4), *[None] * 8, *range(24, 64, 4)]
    dets = [[] if gap is None else [box(320 - gap, 100), box(320 + gap, 100)] for gap in gaps]
    frames = [paint(boxes, [RED, BLUE][: len(boxes)], seed=k) for k, boxes in enumerate(dets)]
    assert ids_by_place(track_sequence(dets)[-1]) == [2, 1]
    results = track_sequence(dets, frames=frames)
    assert ids_by_place(results[-10]) == [1, 2]
    assert not any(tracks.corrections for tracks in results)


@pytest.mark.parametrize("refine", [False, True])
def test_a_fish_that_was_long_gone_is_recognised(refine):
    scenes = (
        [(PAIR, [RED, BLUE])] * 30 + [(PAIR[:1], [RED])] * 60 + [([PAIR[0], box(600, 30)], [RED, BLUE])] * 30
    )
    frames = [paint(*scene, seed=k) for k, scene in enumerate(scenes)]
    results = track_sequence([dets for dets, _ in scenes], fps=5, frames=frames, refine=refine)
    assert ids_by_place(results[-1]) == [1, 2]
    assert not refine or all_ids(results) == {1, 2}


@pytest.mark.parametrize(("returning", "ids"), [(BLUE, {1, 2}), (GREEN, {1, 2, 3})])
def test_refining_knows_a_returning_fish_that_was_dim_at_first(returning, ids):
    elsewhere = [PAIR[0], box(600, 30)]
    scenes = [(PAIR, [RED, BLUE])] * 30 + [(PAIR[:1], [RED])] * 300
    scenes += [(elsewhere, [RED, (60, 60, 60) if k % 10 < 2 and k < 60 else returning]) for k in range(250)]
    dets, frames = [dets for dets, _ in scenes], [paint(*scene, seed=k) for k, scene in enumerate(scenes)]
    assert all_ids(track_sequence(dets, frames=frames)) == {1, 2, 3}
    assert all_ids(track_sequence(dets, frames=frames, refine=True)) == ids


@pytest.mark.parametrize("method", ["fish", "guppy"])
def test_dimming_does_not_turn_the_light_fish_into_the_dark_one(method):
    frames = [
        paint(PAIR, [(200, 200, 200), (100, 100, 100)], (40, 40, 40), k) // (1 + k // 50) for k in range(99)
    ]
    results = track_sequence([PAIR] * 99, method, frames=frames)
    assert all(ids_by_place(tracks) == [1, 2] for tracks in results)


@pytest.mark.parametrize("refine", [False, True])
def test_look_alikes_are_tracked_no_worse_than_without_frames(refine):
    moments = list(Tank(8, seconds=8, size=(640, 360), alike=True, light_change=4, seed=2))
    dets = [moment.dets for moment in moments]
    with_frames = track_sequence(dets, frames=(moment.render() for moment in moments), refine=refine)
    evaluate = pytest.importorskip("fishtrack.evaluation").evaluate
    truth = [moment.truth for moment in moments]
    assert evaluate(truth, with_frames).hota > evaluate(truth, track_sequence(dets, refine=refine)).hota - 0.1


@pytest.mark.parametrize("count", [None, 10])
def test_refining_by_looks_never_gives_two_fish_one_id(count):
    moments = list(Tank(10, seconds=20, size=(480, 360), plants=4, seed=5))
    frames = (moment.render() for moment in moments)
    results = track_sequence((moment.dets for moment in moments), frames=frames, count=count, refine=True)
    assert all(len(set(tracks.id)) == len(tracks) for tracks in results)
    assert all_ids(results) == set(range(1, (count or len(all_ids(results))) + 1))


def test_the_gallery_does_not_learn_from_crowded_views(tmp_path):
    tracker, huddle = Tracker(), [box(100, 100), box(115, 105)]
    for frame in range(40):
        tracker.update(huddle, paint(huddle, [RED, BLUE], seed=frame))
    with pytest.raises(ValueError, match="a fish on its own"):
        tracker.gallery.save(tmp_path / "gallery.json")


def watch(tracker, colours, frames=30, dets=PAIR, light=1.0):
    for frame in range(frames):
        tracks = tracker.update(dets, cv2.convertScaleAbs(paint(dets, colours, seed=frame), alpha=light))
    return [str(tracks.name[tracks.det_index == place][0]) for place in range(len(dets))]


@pytest.fixture
def saved(tmp_path):
    tracker = Tracker()
    watch(tracker, [RED, BLUE], frames=1)
    tracker.label(1, "Nemo")
    tracker.label(2, "Böb")
    assert watch(tracker, [RED, BLUE]) == ["Nemo", "Böb"]
    tracker.gallery.save(tmp_path / "gallery.json")
    return tmp_path / "gallery.json"


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_gallery_names_the_same_fish_in_other_light(saved, method):
    three = [*PAIR, box(500, 60)]
    assert watch(Tracker(method, gallery=saved), [GREEN, BLUE, RED], dets=three, light=0.7) == [
        "",
        "Böb",
        "Nemo",
    ]


def test_saving_again_keeps_a_fish_that_was_not_seen(saved):
    tracker = Tracker(gallery=saved)
    assert watch(tracker, [BLUE], dets=PAIR[:1]) == ["Böb"]
    tracker.gallery.save(saved)
    assert watch(Tracker(gallery=saved), [RED, BLUE]) == ["Nemo", "Böb"]


def test_refined_tracks_carry_names_from_the_first_frame(saved):
    recording = Recording(gallery=saved)
    watch(recording, [BLUE, GREEN])
    recording.label(2, "Gill")
    assert recording.refine()[0].name.tolist() == ["Böb", "Gill"]


def test_a_name_follows_its_fish_through_a_correction():
    tracker = Tracker()
    watch(tracker, [RED, BLUE])
    tracker.label(1, "Nemo")
    assert watch(tracker, [BLUE, RED]) == ["", "Nemo"]


def test_names_need_no_frames_but_a_known_id():
    tracker = Tracker("bytetrack")
    tracker.label(tracker.update(PAIR).id[1], "Nemo")
    assert tracker.update(PAIR).name.tolist() == ["", "Nemo"]
    with pytest.raises(ValueError, match="No fish has had the id 3"):
        tracker.label(3, "Bob")


def test_a_gallery_of_version_1_opens(tmp_path):
    channels = np.zeros((3, 16))
    channels[[0, 1, 2], [2, 2, 13]] = 1 / 3
    fish = {
        "name": "Nemo",
        "limit": 0.14,
        "histograms": [channels.ravel().tolist()],
    }
    content = {"format": "fishtrack gallery", "version": 1, "light": [120, 120, 120], "fish": [fish]}
    (tmp_path / "old.json").write_text(json.dumps(content, indent=1), encoding="utf-8-sig", newline="\r\n")
    tracker, frame = Tracker(gallery=tmp_path / "old.json"), BLANK.copy()
    frame[90:110, 130:170] = (40, 40, 216)
    assert [tracker.update(PAIR, frame) for _ in range(10)][-1].name.tolist() == ["Nemo", ""]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:100], "damaged"),
        (lambda text: text.replace('"Nemo"', "null"), "name is empty"),
        (lambda text: "[]", "not a fishtrack gallery"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "newer fishtrack"),
        (lambda text: text.replace('"template"', '"other"'), "no 'template'"),
        (lambda text: text.replace('"template": [', '"template": [0, '), "small numbers"),
        (lambda text: text.replace('"noise": [', '"noise": [-'), "covariance"),
    ],
)
def test_a_bad_gallery_is_named(saved, change, message):
    saved.write_text(change(saved.read_text()))
    with pytest.raises(ValueError, match=message):
        Tracker(gallery=saved)


@pytest.mark.parametrize("method", ["fish", "guppy"])
def test_real_goldfish_are_swapped_back_only_when_they_are_swapped(data, method):
    """Stills of the two red fish and the golden one, cut out and shown side by side in a random order."""
    crops = {0: [], 1: []}
    for frame, dets in stills():
        for x1, y1, x2, y2, _, is_golden in dets.clip(0).astype(int):
            x, y = (x2 - x1) // 8, (y2 - y1) // 8
            crops[is_golden].append(
                cv2.resize(frame[max(y1 - y, 0) : y2 + y, max(x1 - x, 0) : x2 + x], (100, 100))
            )
    rng, dets = np.random.default_rng(0), [box(50 + 100 * place, 50, 0.9, 0, 80, 80) for place in range(3)]
    orders = [(0, 0, 1)] * 300 + [(0, 1, 0)] * 90
    frames = [np.hstack([crops[kind][rng.integers(len(crops[kind]))] for kind in order]) for order in orders]
    frames = [np.pad(frame, ((0, 300), (0, 0), (0, 0)), constant_values=128) for frame in frames]
    results = track_sequence([dets] * len(frames), method, frames=frames)
    assert all(ids_by_place(tracks) == [1, 2, 3] for tracks in results[:300])
    assert ids_by_place(results[-1]) == [1, 3, 2] or method == "guppy"  # which stays unsure
