"""The shipped detector must keep up with the simulator. If it does not, train it again: docs/code.md."""

from itertools import islice

import numpy as np

from fishtrack import load_detector
from fishtrack.video.demo import MODEL, TANK


def test_it_is_small_and_names_the_four_states():
    assert MODEL.stat().st_size <= 2_000_000
    assert load_detector(MODEL).classes == TANK.classes


def test_it_finds_the_demos_fish_and_their_states():
    detector, right, states = load_detector(MODEL, threads=1), [], set()
    for moment in islice(TANK, 0, None, 25):
        found = detector(moment.render())
        for box, state in zip(moment.truth.xyxy, moment.truth.state, strict=True):
            near = found[np.abs(found[:, :4] - box).max(axis=1) < 10]  # best first
            right.append(len(near) > 0 and detector.classes[int(near[0, 5])] == state)
            states.add(state)
    assert states == set(TANK.classes)
    assert np.mean(right) > 0.9
