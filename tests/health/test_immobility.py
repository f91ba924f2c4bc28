"""The report and the watch, asked about the same boxes."""

import numpy as np
import pytest

from fishtrack.health.counts import MotionlessCount
from fishtrack.health.movement import MOTIONLESS_AFTER, MOVE, SWIMMER, follow_boxes
from fishtrack.health.posture.marks import HOLD

FPS, LENGTH = 4, 40
TIME = np.arange(0, 400, 1 / FPS)


def boxes_of(x=0.0, y=0.0, degrees=0.0):
    x, y, angle, _ = np.broadcast_arrays(x, y, np.radians(degrees), TIME)
    half = np.column_stack([np.hypot(20 * np.cos(a), 5 * np.sin(a)) for a in (angle, angle + np.pi / 2)])
    centres = LENGTH * np.column_stack((x, y))
    return np.hstack((centres - half, centres + half)) + np.random.default_rng(0).normal(0, 0.7, (len(x), 4))


def in_report(boxes):
    moves = np.zeros(len(boxes), MOVE)
    follow_boxes(
        np.zeros(1, SWIMMER),
        np.zeros(len(boxes), np.int64),
        TIME,
        boxes,
        np.zeros(len(boxes), HOLD),
        1.0,
        moves,
    )
    return np.mean(~np.isnan(moves["resting_since"]))


def in_watch(boxes, patience):
    count = MotionlessCount(patience)
    return np.mean([count.update(np.array([1]), box[None], 1 / FPS)[0] for box in boxes])


@pytest.mark.parametrize(
    ("boxes", "is_motionless"),
    [
        pytest.param(boxes_of(), True, id="lies still"),
        pytest.param(boxes_of(x=TIME / 80), True, id="drifts"),
        pytest.param(boxes_of(x=TIME / 240, degrees=TIME / 2), True, id="drifts and spins"),
        pytest.param(boxes_of(y=TIME / 12), True, id="is carried sideways"),
        pytest.param(boxes_of(x=2.0 * (TIME % 30 > 28.9)), True, id="has its box dragged away"),
        pytest.param(boxes_of(x=TIME / 12), False, id="swims slowly"),
        pytest.param(boxes_of(x=2.0 * (TIME % 18 >= 15)), False, id="rests 15 s and moves for 3"),
        pytest.param(boxes_of(degrees=90 * (TIME // 10)), False, id="turns on the spot"),
    ],
)
def test_the_report_and_the_watch_agree(boxes, is_motionless):
    expected = pytest.approx(0.93 * is_motionless, abs=0.03)
    assert in_report(boxes) == expected and in_watch(boxes, MOTIONLESS_AFTER) == expected
    assert (in_watch(boxes, 300) > 0.1) == is_motionless


def test_a_box_that_a_passer_by_turns_while_its_fish_counts_as_carried_does_not_end_the_rest():
    is_disturbed, count = (TIME > 50) & (TIME < 51.5), MotionlessCount(60)
    for box, carried in zip(boxes_of(degrees=50.0 * is_disturbed)[:280], is_disturbed, strict=False):
        still, _ = count.update(np.array([1]), box[None], 1 / FPS, [1] * int(carried))
    assert still == 1


@pytest.mark.parametrize(("spread", "is_motionless"), [(0.0, True), (0.3, False)])
def test_new_ids_on_one_spot_are_one_fish_only_if_they_lie_exactly_alike(spread, is_motionless):
    turns = (TIME // 8).astype(np.int64)
    boxes, count = (
        boxes_of(x=spread * np.cos(2.4 * turns), y=spread * np.sin(2.4 * turns)),
        MotionlessCount(60),
    )
    counts = [count.update(fish[None], box[None], 1 / FPS)[0] for fish, box in zip(turns, boxes, strict=True)]
    assert max(counts) == is_motionless
