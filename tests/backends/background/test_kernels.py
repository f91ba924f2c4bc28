"""Each pixel kernel against a slow, obvious twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from fishtrack_backends.background.blobs import Background, adapt, find_blobs, run_buffer
from fishtrack_backends.background.light import relit
from fishtrack_backends.background.parts import NO_JOINING, Build
from fishtrack_backends.background.ranks import ranked

seeds = st.integers(0, 2**32 - 1)
shapes = st.tuples(st.integers(16, 70), st.integers(16, 90))


@given(seeds, shapes, st.sampled_from([(True, False), (False, True), (True, True)]), st.integers(1, 9))
def test_blobs_are_the_connected_components(seed, shape, polarity, least_area):
    rng = np.random.default_rng(seed)
    empty, margin = rng.integers(90, 160, shape, np.uint8), rng.integers(20, 30, shape, np.uint8)
    change = (120 * ndimage.gaussian_filter(rng.standard_normal(shape), 2.5)).round().clip(-90, 90)
    differs = (-change > margin) & polarity[0] | (change > margin) & polarity[1]
    background = Background(empty, margin, *polarity, np.ones(256))
    runs = run_buffer((4 * shape[0], shape[1]))
    blobs, share = find_blobs(
        (empty + change).astype(np.uint8), background, float(least_area), NO_JOINING, runs, False
    )

    labels, count = ndimage.label(differs, np.ones((3, 3)))
    pixels = [np.nonzero(labels == label + 1) for label in range(count)]
    assert share == differs.mean()
    for blob, (y, x) in zip(
        blobs.view(np.recarray), [(y, x) for y, x in pixels if len(x) >= least_area], strict=True
    ):
        assert (blob.x1, blob.y1, blob.x2, blob.y2) == (x.min(), y.min(), x.max() + 1, y.max() + 1)
        assert (blob.area, blob.x, blob.y) == pytest.approx((len(x), x.mean() + 0.5, y.mean() + 0.5))
        assert blob.contrast == pytest.approx((np.abs(change) - margin)[y, x].mean())
        along = (x - x.mean()) * np.cos(blob.angle) + (y - y.mean()) * np.sin(blob.angle)
        assert blob.skew == pytest.approx(((along / blob.major) ** 3).mean(), abs=1e-6)
        turn = np.array([[np.cos(blob.angle), -np.sin(blob.angle)], [np.sin(blob.angle), np.cos(blob.angle)]])
        covariance = turn @ np.diag([blob.major, blob.minor]) ** 2 @ turn.T
        assert covariance == pytest.approx(np.cov(x, y, bias=True) + np.eye(2) / 12, abs=1e-6)


@pytest.mark.parametrize(
    ("apart", "boxes"), [(20, [(10, 20, 38, 26)]), (40, [(10, 20, 18, 26), (50, 20, 58, 26)])]
)
def test_patches_are_joined_if_they_make_one_fish(apart, boxes):
    empty = np.full((64, 96), 200, np.uint8)
    frame = empty.copy()
    frame[20:26, 10:18] = frame[20:26, 10 + apart : 18 + apart] = 50
    background = Background(empty, np.full_like(empty, 20), True, False, np.ones(256))
    blobs, _ = find_blobs(frame, background, 1.0, Build(120.0, 9.0, 2.0), run_buffer(empty.shape), False)
    assert blobs[["x1", "y1", "x2", "y2"]].tolist() == boxes
    assert blobs["area"].sum() == 96


def test_a_frame_with_too_many_runs_counts_as_wholly_changed():
    stripes = np.tile(np.uint8([0, 200]), (64, 32))
    background = Background(np.full_like(stripes, 200), np.full_like(stripes, 20), True, False, np.ones(256))
    blobs, share = find_blobs(stripes, background, 1.0, NO_JOINING, run_buffer(stripes.shape), False)
    assert (len(blobs), share) == (0, 1)


@given(seeds, shapes, st.integers(1, 32))
def test_ranks_are_those_of_a_sort(seed, shape, count):
    stack = np.random.default_rng(seed).integers(0, 256, (count, 9 * shape[0], shape[1]), np.uint8)
    assert np.array_equal(ranked(stack, *range(count)), np.sort(stack, axis=0))


@given(seeds, shapes, st.floats(0.5, 1.4))
def test_an_even_change_of_light_is_undone(seed, shape, gain):
    reference = np.random.default_rng(seed).integers(120, 170, shape, np.uint8)
    frame = (reference * gain).round().astype(np.uint8)
    assert np.abs(relit(frame, reference) - reference.astype(int)).max() <= 5


@given(seeds, shapes)
def test_the_background_becomes_the_frame_except_round_a_fish(seed, shape):
    before, frame = np.random.default_rng(seed).integers(0, 128, (2, *shape), np.uint8)
    background = before.copy()
    for number in range(2000):
        adapt(background, before, frame, number, np.array([[-3.0, 2, 8, 9, 1, 0]]))
    assert np.array_equal(background[:11, :10], before[:11, :10])
    assert np.array_equal(background[13:], frame[13:])
    assert np.array_equal(background[:, 12:], frame[:, 12:])
