from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("pycocotools")

from fishtrack_exporters.datasets import Sample
from fishtrack_exporters.scoring import score


def sample(rows):
    return Sample(Path("unread.png"), (1000, 1000), np.array(rows, float).reshape(-1, 5))


def test_figures_match_a_case_worked_on_paper():
    truth = [sample([[0, 0, 10, 10, 0], [20, 0, 30, 10, 0]]), sample([[0, 0, 10, 10, 1]]), sample([])]
    found = [
        np.array([[0, 0, 10, 10, 0.9, 0], [20, 0, 30, 10, 0.2, 0]]),
        np.array([[0, 0, 10, 7.2, 0.9, 1]]),  # a hit at 5 of the 10 IoU thresholds
        np.array([[0, 0, 10, 10, 0.8, 0], [0, 0, 10, 10, 0.8, 2]]),
    ]
    scores = score(found, truth, ("healthy", "dead", "never labelled"))
    ap = 100 * (51 + 50 * 2 / 3) / 101
    assert scores.figures["healthy"] == pytest.approx((50, 50, 50, ap, ap))
    assert scores.figures["dead"] == pytest.approx((100, 100, 100, 100, 50))
    assert scores.boxes == {"healthy": 2, "dead": 1}
    assert scores.mean.recall == 75


def test_a_crowded_pond_is_counted_in_full():
    boxes = np.array([[x, y, x + 9, y + 9] for x in range(0, 150, 10) for y in range(0, 100, 10)], float)
    found = np.column_stack([boxes, np.full(150, 0.9), np.zeros(150)])
    assert score([found], [sample(found[:, [0, 1, 2, 3, 5]])], ("fish",)).mean == pytest.approx((100,) * 5)


def test_finding_nothing_scores_zero():
    assert score([np.empty((0, 6))], [sample([[0, 0, 9, 9, 0]])], ("fish",)).mean == (0,) * 5
