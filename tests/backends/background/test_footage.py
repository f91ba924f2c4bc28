"""Kinds of footage on which plain subtraction gives a wrong answer."""

import pickle

import cv2
import numpy as np
import pytest

from fishtrack import load_detector
from fishtrack.detectors import InRegion
from fishtrack_backends.background import UnfitFootageError
from tests.backends.background.scenes import SIZE, detect, drawn, f1, filmed, shifted, side_view


def wandering(seed, length=44, within=(40, 40, 440, 320)):
    """A path that heads the way it goes, and fills this box."""
    rng = np.random.default_rng(seed)
    phase, rate = rng.uniform(0, 6.3, 2), rng.uniform(0.025, 0.05, 2)
    middle, half = np.add(within[2:], within[:2]) / 2, np.subtract(within[2:], within[:2]) / 2

    def path(number):
        dx, dy = half * rate * np.cos(phase + rate * number)
        return *(middle + half * np.sin(phase + rate * number)), round(np.degrees(np.arctan2(dy, dx))), length

    return path


def lanes(count, length=44):
    return [wandering(lane, length, (50, 70 + 70 * lane, 430, 90 + 70 * lane)) for lane in range(count)]


def grainy(frames):
    rng = np.random.default_rng(0)
    return [cv2.add(frame, rng.integers(0, 6, frame.shape, np.uint8)) for frame in frames]


def streamed(frames, samples):
    detector = load_detector()
    detector.calibrate(samples)
    return list(detector.stream(frames))


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(("drift", "dart"), [(1.2, 200), (4, 200), (2, 192), (2, 170)])
def test_a_fish_that_freezes_is_found_whole_and_a_speck_is_not(drift, dart, invert):
    frames, truth = drawn([lambda n: (300 + drift * np.sin(n / 9) - 6 * max(n - dart, 0), 250, 15, 50)], 200)
    for number, frame in enumerate(frames):
        frame[::12], frame[:, ::12] = np.minimum(frame[::12], 175), np.minimum(frame[:, ::12], 175)
        cv2.circle(frame, (60 + number, 80), 1, 120, -1)
    assert f1(truth, detect(grainy([255 - frame if invert else frame for frame in frames]))) == 1


@pytest.mark.parametrize(("count", "calibrate"), [(None, True), (5, True), (None, False)])
def test_fish_that_never_move_are_found_and_other_marks_are_not(count, calibrate):
    frames, truth = drawn([*lanes(3), lambda n: (100, 310, 35, 44), lambda n: (200, 310, 100, 40)], 140)
    for frame in frames:
        cv2.circle(frame, (280, 310), 10, 70, -1)
        cv2.line(frame, (310, 335), (470, 335), 70, 7)
        cv2.putText(frame, "B4", (350, 310), cv2.FONT_HERSHEY_SIMPLEX, 1, 70, 3)
    first = 0 if calibrate else 64
    assert f1(truth[first:], detect(grainy(frames), count=count, calibrate=calibrate)[first:]) == 1


@pytest.mark.parametrize("stay", [12, 60])
@pytest.mark.parametrize("count", [None, 1])
def test_a_hand_is_no_fish_and_the_fish_that_it_leaves_is_one(count, stay):
    frames, truth = drawn([wandering(1, 30)], 200)
    for number in range(20 + stay):
        frames[number][:], truth[number] = 200, np.empty((0, 4))
        reach = int(200 * np.sin(np.pi * max(number - 20, 0) / stay))
        cv2.ellipse(frames[number], (200 + number, reach - 160), (55, 150), 10, 0, 360, 60, -1)
    assert f1(truth, detect(grainy(frames), count=count)) > 0.98  # a fingertip passes for a fish


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("light", [0.4, 0.25])
def test_fish_are_found_in_the_shaded_half(light, invert):
    frames, truth = drawn(lanes(4), 160)
    shade = np.where(np.arange(SIZE[0]) < 240, 1, light)
    assert (
        f1(truth, detect(grainy([np.uint8((255 - frame if invert else frame) * shade) for frame in frames])))
        > 0.99
    )


@pytest.mark.parametrize(
    ("scale", "thickness", "ink"), [(0.5, 1, 0), (0.8, 2, 30), (1.3, 3, 70), (0.7, 2, 255)]
)
@pytest.mark.parametrize("text", ["2031-05-06 11:{:02d}:{:02d}", "{:02d}:{:02d}"])
def test_a_burnt_in_clock_is_no_fish(text, scale, thickness, ink):
    frames, truth = drawn(lanes(3, 30), 160)
    for number, frame in enumerate(frames):
        clock = text.format(*divmod(45 + number // 10, 60))  # the minute turns at the very end
        cv2.putText(frame, clock, (8, 345), cv2.FONT_HERSHEY_SIMPLEX, scale, ink, thickness, cv2.LINE_AA)
    assert f1(truth, detect(grainy(frames))) == 1


@pytest.mark.parametrize(("length", "roam"), [(180, 100), (280, 100), (200, 45), (160, 30)])
def test_one_large_fish_on_black_is_found(length, roam):
    frames, truth = drawn([], 120)
    for number, frame in enumerate(frames):
        x, y, angle, _ = wandering(3, within=(240 - roam, 180 - 0.6 * roam, 240 + roam, 180 + 0.6 * roam))(
            number
        )
        outline = cv2.ellipse2Poly((round(x), round(y)), (length // 2, length // 5), angle, 0, 360, 5)
        cv2.fillPoly(np.multiply(frame, 0, out=frame), [outline], 150)
        truth[number] = np.array([[*outline.min(axis=0), *outline.max(axis=0)]])
    assert f1(truth, detect(frames)) == 1


@pytest.mark.parametrize("calibrate", [True, False])
@pytest.mark.parametrize(
    ("at", "right", "down", "degrees"), [(90, 5, 0, 0), (130, -3.5, 9.5, 0), (70, 4, 3, 0.7)]
)
def test_a_knock_is_followed_without_a_gap_or_a_warning(at, right, down, degrees, calibrate, caplog):
    frames, truth = map(list, filmed())
    warp = cv2.getRotationMatrix2D((240, 180), degrees, 1) + np.array([[0, 0, right], [0, 0, down]])
    for number in range(at, len(frames)):
        frames[number] = cv2.warpAffine(frames[number], warp, SIZE, borderMode=cv2.BORDER_REPLICATE)
        truth[number] = cv2.transform(truth[number].reshape(-1, 1, 2), warp).reshape(-1, 4)
    found = detect(frames, calibrate=calibrate)
    assert [len(dets) for dets in found[at - 2 : at + 3]] == [8] * 5
    assert f1(truth[64:], found[64:]) > 0.97
    assert not caplog.text


def test_another_view_is_reported_once_and_tracked_from_its_first_frame(caplog):
    frames, truth = filmed()
    other, other_truth = drawn(lanes(3), 100)
    frames, truth = (
        [*frames, *(255 - frame for frame in other), *frames[:40]],
        [*truth, *other_truth, *truth[:40]],
    )
    found = streamed(frames, frames[5::10])
    assert f1(truth[:180], found[:180]) > 0.97
    assert f1(truth[180:280], found[180:280]) == 1
    assert f1(truth[280:], found[280:]) > 0.97
    assert caplog.text.count("The view has changed") == 1


@pytest.mark.parametrize("samples", [np.s_[:0], np.s_[:3], np.s_[::30]])
def test_a_recording_has_boxes_from_its_first_frame_whatever_the_samples(samples):
    frames, truth = filmed()
    found = streamed(frames, frames[samples] * 4)
    assert f1(truth[:10], found[:10]) > 0.97
    assert f1(truth, found) > 0.97


def test_a_live_stream_is_not_held_back():
    frames = iter(filmed()[0])
    next(load_detector().stream(frames))
    assert len(list(frames)) == len(filmed()[0]) - 1


def with_images(paths, image_of, frames=300):
    """Frames of these fish and of their fainter images, and the boxes of the fish alone."""
    fish, truth = drawn(paths, frames)
    images, _ = drawn(
        [lambda n, path=path: image_of(*path(n)) or (-99, -99, 0, 10) for path in paths], frames
    )
    return grainy(
        [np.minimum(one, np.uint8(50 + 0.75 * other)) for one, other in zip(fish, images, strict=True)]
    ), truth


def in_wall(x, y, angle, length):
    return (800 - x, y, 180 - angle, length) if x > 345 else None


def in_floor(x, y, angle, length):
    return x, 560 - y, -angle, length


def in_bowl(x, y, angle, length):
    radius, normal = np.hypot(x - 240, y - 180), np.arctan2(y - 180, x - 240)
    place = np.array([240, 180]) + (290 - radius) * np.array([np.cos(normal), np.sin(normal)])
    return (*place, round(2 * np.degrees(normal)) + 180 - angle, length) if radius > 105 else None


@pytest.mark.parametrize("count", [None, 2])
@pytest.mark.parametrize(
    ("image_of", "within"),
    [(in_wall, (40, 40, 385, 320)), (in_floor, (40, 100, 440, 265)), (in_bowl, (148, 88, 332, 272))],
)
def test_a_mirror_image_is_dropped(image_of, within, count):
    frames, truth = with_images([wandering(seed, 30, within) for seed in (4, 5)], image_of)
    assert f1(truth, detect(frames, count=count)) > 0.98


def test_a_shoal_s_images_are_dropped_though_as_strong_as_the_fish():
    paths = [wandering(seed, 30, (40, 40, 385, 320)) for seed in range(12)]
    images = [lambda n, path=path: in_wall(*path(n)) or (-99, -99, 0, 10) for path in paths]
    frames, truth = drawn(paths + images, 300)
    assert f1([boxes[:12] for boxes in truth], detect(grainy(frames))) > 0.97


@pytest.mark.parametrize("thickness", [cv2.FILLED, 2])
def test_pellets_and_bubbles_are_no_fish(thickness):
    frames, truth = drawn(lanes(3, 50), 120)
    for number, frame in enumerate(frames):
        for x in range(40, 480, 100):
            cv2.circle(frame, (x + round(20 * np.sin(number / 15 + x)), 340), 6, 70, thickness)
    assert f1(truth, detect(grainy(frames))) > 0.99


def test_fish_are_kept_in_a_shadow_that_passes():
    frames, truth = drawn([wandering(seed, 24) for seed in range(4)], 200)
    for number in range(80, 120):
        light = 1 - 0.45 * np.exp(-(((np.arange(480) - 12 * (number - 80)) / 60) ** 2))
        frames[number] = np.uint8(frames[number] * light)
    assert f1(truth[80:120], detect(grainy(frames))[80:120]) > 0.95


def test_a_paler_fish_is_no_mirror_image():
    dark, dark_truth = drawn([wandering(seed) for seed in (1, 2)], 300)
    pale, pale_truth = drawn([wandering(3)], 300)
    frames = [np.minimum(one, np.uint8(80 + 0.6 * other)) for one, other in zip(dark, pale, strict=True)]
    assert f1(np.hstack([dark_truth, pale_truth]), detect(frames)) > 0.99


@pytest.mark.parametrize("body", [180, 165, 200, 230])
@pytest.mark.parametrize("marks", [(-16, 16), (-18, 0, 18)])
def test_a_pale_fish_with_dark_parts_is_one_fish(marks, body):
    paths = lanes(3, 50)
    frames, truth = drawn(paths, 120)
    for number, frame in enumerate(frames):
        frame[frame < 200] = body
        for x, y, angle, _ in (path(number) for path in paths):
            for along in marks:
                place = (
                    round(x + along * np.cos(np.radians(angle))),
                    round(y + along * np.sin(np.radians(angle))),
                )
                cv2.circle(frame, place, 4, 40, -1)
    found = detect(grainy(frames))
    assert {len(dets) for dets in found} == {3}
    assert f1(truth, found) > 0.95


@pytest.mark.parametrize("calibrate", [True, False])
@pytest.mark.parametrize(
    ("bed", "fish"), [((90, 150, 90), (90, 105, 178)), ((190, 130, 110), (60, 145, 130))]
)
def test_a_fish_that_differs_only_in_hue_is_found(bed, fish, calibrate):
    grey, truth = drawn(lanes(3), 120)
    frames = grainy([np.where(frame[..., None] < 200, np.uint8(fish), np.uint8(bed)) for frame in grey])
    assert np.ptp(cv2.cvtColor(frames[0], cv2.COLOR_BGR2GRAY)) < 8
    assert InRegion(load_detector(), (0, 0, 400, 300)).needs_colour(frames[::15])
    assert not load_detector().needs_colour([np.dstack([frame // 2, frame, frame]) for frame in grey[::15]])
    assert f1(truth[64:], detect(frames, calibrate=calibrate)[64:]) == 1


def overgrown():
    """Fish among leaves that sway."""
    frames, _ = drawn([wandering(seed) for seed in range(6)], 300)
    leaves = np.random.default_rng(1).uniform(0, [480, 360, 180, 6.3, 90], (150, 5))
    for number, frame in enumerate(frames):
        for x, y, angle, phase, tone in leaves:
            place = (round(x + 9 * np.sin(phase + number / 7)), round(y))
            cv2.ellipse(frame, place, (14, 3), angle, 0, 360, 80 + tone, -1)
    return frames


def test_unfit_footage_is_refused_unless_the_detector_is_named_or_live(caplog):
    frames = overgrown()
    with pytest.raises(UnfitFootageError, match=r"fishtrack train VIDEO.*--model background") as refusal:
        detect(frames)
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)  # as from a batch's worker
    for way in ({"model": "background"}, {"calibrate": False}):
        caplog.clear()
        assert sum(map(len, detect(frames, **way))) > 100
        assert caplog.text.count("cannot tell these fish") == 1


def test_the_named_detector_takes_a_moving_camera():
    frames = [shifted(frame, 12 * np.sin(number / 9)) for number, frame in enumerate(filmed()[0])]
    assert np.median([len(dets) for dets in detect(frames, model="background")]) == 8


def test_length_says_which_of_two_sizes_is_the_fish():
    frames, truth = drawn([*lanes(2, 20), wandering(9, 110, (70, 270, 410, 290))], 120)
    assert f1([boxes[2:] for boxes in truth], detect(frames)) == 1
    assert f1([boxes[:2] for boxes in truth], detect(frames, length=20)) == 1


@pytest.mark.parametrize(("polarity", "kept"), [("darker", [0]), ("lighter", [1]), ("both", [0, 1])])
def test_polarity_says_which_are_the_fish(polarity, kept):
    (dark, dark_truth), (light, light_truth) = (drawn([path], 100) for path in lanes(2))
    frames = [one // 2 + (255 - other) // 2 for one, other in zip(dark, light, strict=True)]
    assert f1(np.hstack([dark_truth, light_truth])[:, kept], detect(frames, polarity=polarity)) == 1


@pytest.mark.parametrize(("sensitivity", "fish"), [(0.5, 2), (1, 3), (2.5, 4)])
def test_sensitivity_says_how_faint_a_fish_may_be(sensitivity, fish):
    layers = [drawn([path], 100)[0] for path in lanes(4)]
    frames = [
        np.uint8(200 - np.tensordot([1, 1, 0.68, 0.3], 200 - np.array(each), 1))
        for each in zip(*layers, strict=True)
    ]
    assert {len(dets) for dets in detect(frames, sensitivity=sensitivity)} == {fish}


@pytest.mark.parametrize("count", [None, 1])
@pytest.mark.parametrize("seed", [0, 8])
def test_a_fish_seen_from_the_side_has_one_box_as_it_turns_and_crosses_a_black_line(seed, count):
    frames, truth = side_view(seed, fish=1)
    found = detect(frames, count=count)
    assert np.mean([len(dets) == 1 for dets in found]) > 0.95
    for boxes, dets in zip(truth, found, strict=True):
        middles = (dets[:, :2] + dets[:, 2:4]) / 2
        assert ((middles > boxes[0, :2] - 1) & (middles < boxes[0, 2:] + 1)).all()


def test_a_fish_that_has_gone_is_not_made_out_in_the_noise():
    frames, _ = drawn(lanes(2), 160)
    frames[120:] = drawn(lanes(1), 160)[0][120:]
    assert [len(dets) for dets in detect(grainy(frames))] == [2] * 120 + [1] * 40


def test_a_fish_behind_a_mirror_s_line_is_kept_unless_another_is_opposite():
    frames, truth = with_images([wandering(seed, 30, (40, 100, 340, 265)) for seed in (4, 5)], in_floor)
    detector = load_detector()
    detector.calibrate(frames[::8])
    assert len(detector.scene.mirrors) == 1
    frame = cv2.ellipse(frames[0].copy(), (430, 310), (15, 3), 0, 0, 360, 70, -1)
    assert f1([np.vstack([truth[0], [415, 307, 446, 314]])], [detector(frame) for _ in range(10)][-1:]) == 1
