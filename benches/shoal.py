"""Detections for timing: 40x20 px fish, at most 500 to a 1920x1080 frame, 5% missed, 15% low scores."""

import numpy as np

from fishtrack.simulate import Noise, Tank


def shoal(fish, frames, seed=0):
    """One shuffled (N, 5) array for each frame. The paths are the simulator's."""
    size = np.array([1920, 1080]) * max(fish / 500, 1) ** 0.5
    tank = Tank(
        fish, seconds=frames / 30, size=tuple(size.astype(int)), length=40, seed=seed, noise=Noise(ghosts=0)
    )
    rng, detections = np.random.default_rng(seed), []
    for moment in tank:
        centres = np.column_stack([moment.truth.pose["x"], moment.truth.pose["y"]]) + rng.normal(
            0, 0.7, (fish, 2)
        )
        scores = np.where(
            rng.random(fish) < 0.15, rng.uniform(0.15, 0.5, fish), rng.uniform(0.65, 0.98, fish)
        )
        rows = np.column_stack([centres - (20, 10), centres + np.array([20, 10]), scores])
        detections.append(rng.permutation(rows[rng.random(fish) > 0.05]))
    return detections
