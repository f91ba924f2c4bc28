"""A teacher's mistakes, made on purpose in drawn frames, and what the tracks make of them."""

import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

from fishtrack_exporters.datasets.records import UNSURE
from fishtrack_exporters.labelling.cleaning import Thresholds, clean

THRESHOLDS = Thresholds(still=0.45, moving=0.2, unsure=0.12)
FRAMES, ROCK = 5, np.array([200.0, 130, 250, 160])
BED, SKIN = (
    cv2.GaussianBlur(np.random.default_rng(seed).integers(0, 256, shape, np.uint8), (5, 5), 0)
    for seed, shape in enumerate([(200, 360, 3), (24, 60, 3)])
)


def fish_at(frame):
    return np.array([30.0, 40, 90, 64]) + 6 * frame * np.array([1, 0, 1, 0])


def labels_of(rows_of, pan=0):
    """`rows_of` gives the teacher's boxes for a frame. The camera moves by `pan` pixels a frame."""
    images, frames = [], []
    for frame in range(FRAMES):
        image, (x1, y1, x2, y2) = BED.copy(), fish_at(frame).astype(int)
        image[y1:y2, x1:x2] = SKIN
        images.append(image[:, pan * frame :][:, :320])
        frames.append(np.reshape(rows_of(frame), (-1, 5)) - pan * frame * np.array([1.0, 0, 1, 0, 0]))
    return clean(images, 0.1 * np.arange(FRAMES), frames, THRESHOLDS)


def kinds(labels):
    return [rows[:, 4].tolist() for rows in labels]


def test_a_miss_is_filled_where_the_fish_was():
    labels = labels_of(lambda frame: [] if frame == 2 else [*fish_at(frame), 0.7])
    np.testing.assert_allclose(np.concatenate(labels), [[*fish_at(frame), 0] for frame in range(FRAMES)])


def test_a_fish_is_not_background_just_before_it_is_seen_or_just_after():
    labels = labels_of(lambda frame: [*fish_at(frame), 0.7] if 0 < frame < 4 else [])
    assert kinds(labels) == [[UNSURE], [0], [0], [0], [UNSURE]]
    np.testing.assert_allclose([labels[0][0, :4], labels[4][0, :4]], [fish_at(0), fish_at(4)], atol=1)


@pytest.mark.parametrize("score", [0.2, 0.7])
def test_flicker_is_no_fish(score):
    labels = np.concatenate(labels_of(lambda frame: [*ROCK, score] if frame == 2 else []))
    assert set(labels[:, 4]) == ({UNSURE} if score > 0.5 else set())


@pytest.mark.parametrize("pan", [0, 5])
def test_of_two_faint_boxes_the_one_that_swims_is_a_fish(pan):
    labels = labels_of(lambda frame: [[*fish_at(frame), 0.3], [*ROCK, 0.3]], pan)
    assert kinds(labels) == [[0, UNSURE]] * FRAMES
    assert all(rows[0, 1] == 40 for rows in labels)


def test_a_clear_fish_that_never_moves_is_a_fish():
    assert kinds(labels_of(lambda frame: [*ROCK, 0.6])) == [[0]] * FRAMES


def test_a_tail_is_no_second_fish():
    labels = labels_of(
        lambda frame: [[*fish_at(frame), 0.8], [*fish_at(frame) + np.array([40, 2, 0, -2]), 0.3]]
    )
    assert kinds(labels) == [[0]] * FRAMES


def test_a_photo_is_judged_by_its_scores_alone():
    rows = np.array([[*fish_at(0), 0.5], [*ROCK, 0.25], [0, 100, 30, 120, 0.08]])
    assert kinds(clean([BED], [np.nan], [rows], THRESHOLDS)) == [[0, UNSURE]]
