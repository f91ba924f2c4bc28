import pickle
from itertools import islice

import av
import cv2
import numpy as np
import pytest

from fishtrack import load_detector, track_sequence
from fishtrack.errors import InputError
from fishtrack.video import open_source
from fishtrack_backends.background import MovingCameraError, UnfitFootageError
from tests.backends.background.scenes import SIZE, detect, drawn, f1, filmed, noisy, overlaps, shifted

SPOILT = {
    "as filmed": lambda frame, number: frame,
    "light on dark": lambda frame, number: 255 - frame,
    "faint": lambda frame, number: frame // 4 + 90,
    "noisy": noisy,
    "fading": lambda frame, number: cv2.convertScaleAbs(frame, alpha=1 - number / 300),
    "flickering": lambda frame, number: cv2.convertScaleAbs(frame, alpha=0.7 + 0.3 * (number % 2)),
    "lamp fails": lambda frame, number: (
        np.uint8(frame * np.linspace(0.4, 0.8, SIZE[0])) if number > 99 else frame
    ),
    "trembling": lambda frame, number: shifted(frame, 0.7 * np.sin(number)),
}


@pytest.mark.parametrize("calibrate", [True, False])
@pytest.mark.parametrize("spoil", SPOILT)
def test_fish_are_found_with_no_settings(spoil, calibrate):
    frames, truth = filmed()
    found = detect([SPOILT[spoil](frame, number) for number, frame in enumerate(frames)], calibrate=calibrate)
    first = 0 if calibrate else 64
    assert f1(truth[first:], found[first:]) > 0.96


@pytest.mark.parametrize("scale", [0.4, 2.5])
def test_fish_of_any_size_are_found(scale):
    frames, truth = filmed()
    found = detect([cv2.resize(frame, None, None, scale, scale, cv2.INTER_AREA) for frame in frames])
    assert f1([scale * boxes for boxes in truth], found) > 0.96


def test_dark_and_light_fish_together():
    dark, dark_truth = drawn([lambda n: (40 + 4 * n, 100, 0, 50)], 100)
    light, light_truth = drawn([lambda n: (440 - 4 * n, 250, 0, 50)], 100)
    frames = [one // 2 + (255 - other) // 2 for one, other in zip(dark, light, strict=True)]
    assert f1(np.hstack([dark_truth, light_truth]), detect(frames)) == 1


def test_a_crowd_is_kept_apart():
    frames, truth = filmed(30)
    assert f1(truth, detect(frames)) > 0.97


@pytest.mark.parametrize("count", [None, 2])
@pytest.mark.parametrize("angle", [20, 90, 160])
def test_each_box_follows_its_body_through_a_crossing(angle, count):
    dx, dy = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    paths = [
        lambda n: (240 + 3 * (n - 50), 180, 0, 60),
        lambda n: (240 + 2.5 * dx * (n - 50), 180 + 2.5 * dy * (n - 50), angle, 60),
    ]
    frames, truth = drawn(paths, 100)
    for boxes, dets in zip(truth, detect(frames, count=count), strict=True):
        assert len(dets) == 2
        assert overlaps(boxes, dets).min() > 0.6


def test_a_fish_that_turns_up_elsewhere_leaves_no_box_on_its_neighbour():
    paths = [
        lambda n: (40 + 3 * n, 100, 0, 60),
        lambda n: (40 + 3 * n, 100 + max(45 - n, 0) if n < 50 else 280, 0, 60),
    ]
    frames, _ = drawn(paths, 100)
    assert {len(dets) for dets in detect(frames)[52:]} == {2}


def test_count_parts_fish_that_overlap_from_the_start():
    others = [lambda n, y=y: (50 + 4 * n, y, 0, 60) for y in (50, 120, 330)]
    pair = [lambda n: (50 + 4 * n, 200, 0, 60), lambda n: (62 + 4 * n, 204 + 2 * max(n - 40, 0), 0, 60)]
    frames, _ = drawn(others + pair, 80)
    assert {len(dets) for dets in detect(frames)[:40]} == {4}
    assert {len(dets) for dets in detect(frames, count=5)} == {5}


@pytest.mark.parametrize("calibrate", [True, False])
@pytest.mark.parametrize("missing", [1, 3])
def test_count_does_not_split_a_large_fish_to_make_up_for_a_missing_one(missing, calibrate):
    usual = [lambda n, y=y: (50 + 4 * n, y, 0, 50) for y in (40, 100, 160, 220)]
    frames, _ = drawn([*usual, lambda n: (420 - 4 * n, 300, 0, 60)], 90)
    assert max(map(len, detect(frames, calibrate=calibrate, count=5 + missing)[40:])) == 5


def test_a_large_fish_among_small_ones_is_not_split():
    small = [lambda n, y=y: (50 + 4 * n, y, 0, 40) for y in range(20, 240, 30)]
    frames, truth = drawn([*small, lambda n: (400 - 3 * n, 300, 0, 80)], 90)
    assert f1(truth, detect(frames)) == 1


@pytest.mark.parametrize("calibrate", [True, False])
def test_a_fish_that_stops_is_kept_while_the_light_fades(calibrate):
    frames, truth = drawn([lambda n: (60 + 4 * min(n, 70), 180, 0, 50)], 300)
    detector = load_detector()
    if calibrate:
        detector.calibrate(frames[::8])
    for frame in frames:
        detector(frame)
    for number in range(2000):
        dets = detector(cv2.convertScaleAbs(frames[-1], alpha=1 - number / 3000))
    assert f1(truth[-1:], [dets]) == 1


def test_a_fish_that_rests_from_the_start_is_found_and_leaves_no_ghost():
    frames, truth = drawn([lambda n: (60 + 6 * max(n - 140, 0), 180, 0, 50)], 200)
    assert f1(truth, detect(frames)) == 1


def test_a_frond_that_sways_into_view_is_no_fish():
    frames, truth = drawn([lambda n, y=y: (50 + 4 * n, y, 0, 80) for y in (50, 120, 190)], 90)
    for frame in frames[80:]:
        frame[280:304, 200:260:4] = frame[280:304, 201:260:4] = frame[304, 200:258] = 70
    assert f1(truth, detect(frames)) == 1


@pytest.mark.parametrize("calibrate", [True, False])
def test_an_empty_tank_has_no_fish(calibrate):
    frames = [noisy(frame, number) for number, frame in enumerate(filmed(0)[0][:70])]
    assert {dets.shape for dets in detect(frames, calibrate=calibrate)} == {(0, 6)}


@pytest.mark.parametrize("calibrate", [True, False])
def test_a_moving_camera_is_refused(calibrate):
    frames = [shifted(frame, 12 * np.sin(number / 9)) for number, frame in enumerate(filmed()[0])]
    with pytest.raises(MovingCameraError, match="--model"):
        detect(frames, calibrate=calibrate)


def test_a_still_fish_is_found_again_after_a_night():
    frames, truth = drawn([lambda n: (60 + 4 * n, 180, 0, 50)], 70)
    detector = load_detector()
    detector.calibrate(frames)
    assert not any(len(detector(np.zeros_like(frames[0]))) for _ in range(400))
    assert f1(truth[-1:], [detector(frames[-1]) for _ in range(8)][-1:]) == 1


def test_colour_read_only_and_strided_frames_and_a_pickled_detector_give_the_same_boxes():
    frames, _ = filmed()
    detector = load_detector()
    detector.calibrate(frames[::5])
    kinds = [lambda f: np.dstack([f] * 3), np.asfortranarray, lambda f: np.broadcast_to(f, f.shape)]
    copies = [pickle.loads(pickle.dumps(detector)) for _ in kinds]
    for frame in frames[:20]:
        untouched, dets = frame.copy(), detector(frame)
        assert np.array_equal(frame, untouched)
        for copy, kind in zip(copies, kinds, strict=True):
            assert np.array_equal(copy(kind(frame)), dets)


@pytest.mark.parametrize("samples", [0, 1, 2, 3])
def test_too_few_samples_leave_it_to_learn_as_it_goes(samples):
    frames, truth = filmed()
    detector = load_detector()
    detector.calibrate(frames[:samples])
    assert f1(truth[64:], [detector(frame) for frame in frames][64:]) > 0.96


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (None, "uint8 image"),
        (np.zeros((40, 40)), "uint8 image"),
        (np.zeros((40, 40, 2), np.uint8), "uint8 image"),
        (np.zeros((3, 40), np.uint8), "at least 16 pixels"),
    ],
)
def test_a_bad_frame_is_refused(frame, cause):
    with pytest.raises(InputError, match=cause):
        load_detector()(frame)


def test_an_alpha_channel_is_ignored():
    frames = filmed()[0][:60]
    with_alpha = [cv2.cvtColor(frame, cv2.COLOR_GRAY2BGRA) for frame in frames]
    np.testing.assert_array_equal(np.vstack(detect(with_alpha)), np.vstack(detect(frames)))


def test_a_change_of_size_is_refused():
    with pytest.raises(InputError, match="from 30x20 to 30x40"):
        detect([np.zeros((20, 30), np.uint8), np.zeros((40, 30), np.uint8)], calibrate=False)


@pytest.mark.parametrize(
    "options",
    [
        {"device": "cuda"},
        {"runtime": "openvino"},
        {"score": 0.3},
        {"count": 0},
        {"length": 0},
        {"length": "long"},
        {"polarity": "dark"},
        {"sensitivity": 9},
    ],
)
def test_options_that_it_cannot_honour_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        load_detector(**options)


def decoded(path):
    """The first few seconds. benches/identities.py runs the whole clips."""
    with av.open(path) as clip:
        return [frame.to_ndarray(format="gray") for frame in islice(clip.decode(video=0), 120)]


@pytest.mark.parametrize(
    ("clip", "fish"), [("zebrafish-8.avi", 8), ("zebrafish-14.mp4", 14), ("guppies-8.mp4", 8)]
)
def test_lab_clips_give_the_true_number_of_fish(data, clip, fish):
    counts = np.array([len(dets) for dets in detect(decoded(data / "video" / clip))])
    assert (counts == fish).mean() > 0.9


@pytest.mark.parametrize(
    ("clip", "reason"),
    [("aquarium-moving-camera", "seems to move"), ("planted-tank", "plants"), ("farm-tank", "each other")],
)
def test_real_clips_that_subtraction_cannot_do_are_refused(data, clip, reason):
    with pytest.raises(UnfitFootageError, match=reason):
        load_detector().calibrate(open_source(data / "video" / f"{clip}.mp4").sample(32, grey=True))


@pytest.mark.parametrize(
    ("clip", "fish"),
    [("freezing-zebrafish", 1), ("plate-24-composite", 24), ("goldfish-on-black", 1), ("splash", 1)],
)
def test_real_clips_with_still_or_large_fish_or_a_splash_give_the_true_number(data, clip, fish):
    path, detector = data / "video" / f"{clip}.mp4", load_detector()
    detector.calibrate(open_source(path).sample(32, grey=True))
    assert {len(detector(frame.image)) for frame in islice(open_source(path).frames(grey=True), 120)} == {
        fish
    }


def test_a_fish_that_freezes_is_found_among_drifting_food(data):
    source = open_source(data / "video" / "freezing-zebrafish.mp4")
    frames = [frame.image.copy() for frame in islice(source.frames(grey=True), 600)]
    for number, frame in enumerate(frames):
        for k in range(12):
            cv2.circle(frame, (40 + 14 * k + number // 20, 130 + 37 * k % 110), 2, 60, cv2.FILLED)
    found = detect(frames)
    assert np.mean([len(dets) == 1 and dets[0, 2] - dets[0, 0] > 25 for dets in found]) > 0.95


@pytest.mark.parametrize("blur", [1, 11])
def test_five_fish_over_a_mirroring_floor_get_about_five_ids(data, blur):
    source, detector = open_source(data / "video" / "side-view.mp4"), load_detector()
    frames = [cv2.GaussianBlur(frame.image, (blur, blur), 1.6) for frame in source.frames(grey=True)]
    detector.calibrate([frames[int(12.5 * k + 6.25)] for k in range(32)])
    results = track_sequence(list(detector.stream(frames)), refine=True, frames=frames)
    assert np.median([len(tracks) for tracks in results]) in (4, 5)
    assert 5 <= len({fish for tracks in results for fish in tracks.id}) <= 7


def test_a_fish_whose_tail_touches_a_splash_keeps_a_box_of_its_own(data):
    path, detector = data / "video" / "splash.mp4", load_detector()
    detector.calibrate(open_source(path).sample(32, grey=True))
    boxes = np.array([detector(frame.image) for frame in islice(open_source(path).frames(grey=True), 200)])
    assert np.abs(np.diff(boxes[:, 0, :2] + boxes[:, 0, 2:4], axis=0)).max() / 2 < 40
    assert (boxes[:, 0, 2:4] - boxes[:, 0, :2]).max() < 160


def test_a_camera_that_froze_for_most_samples_leaves_no_fish_in_the_background():
    frames, truth = filmed()
    detector = load_detector()
    detector.calibrate([*frames[::14], *[frames[-1]] * 19])
    assert f1(truth, [detector(frame) for frame in frames]) > 0.9
    assert (detector.scene.background.image.astype(int) - frames[-1] > 40).sum() > 1000
