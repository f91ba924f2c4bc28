"""Makes the detector that `fishtrack demo` uses: `python -m fishtrack_exporters.demo_model DIR`."""

import argparse
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from fishtrack.simulate import Moment, Tank
from fishtrack_exporters.datasets import read_dataset
from fishtrack_exporters.recipes import Recipe
from fishtrack_exporters.runs import CHECKPOINT, export_detector, train_detector

# The network sees frames at half size. It learns in small, full tanks, which waste no time on water.
TANK_SIZE, FILM_WIDTH = (512, 512), 1280
RECIPE = Recipe(width="pico", size=TANK_SIZE[0] // 2, steps=4000, mosaic=0.25, from_above=True)
SEEDS = {"train": range(1000, 1400), "val": range(2000, 2030)}  # none is the demo's
_STILLS_A_TANK = 4
_FRAMES_APART = 45
_LEAST_VISIBLE = 0.3


def random_tank(seed: int) -> Tank:
    """With each fish in any of the four states."""
    rng = np.random.default_rng(seed)
    fish = int(rng.integers(2, 20))
    states = rng.choice(4, fish, p=(0.4, 0.25, 0.175, 0.175))
    rotten_tail, turned_over, dead = (
        {int(index) + 1: 0.0 for index in np.flatnonzero(states == state)} for state in (1, 2, 3)
    )
    return Tank(
        fish,
        size=TANK_SIZE,
        seed=seed,
        length=rng.uniform(64, 92),
        plants=int(rng.random() < 0.3),
        light_change=0 if rng.random() < 0.15 else None,
        rotten_tail=rotten_tail,
        turned_over=turned_over,
        dead=dead,
    )


def write_stills(folder: Path, seeds: dict[str, range]) -> None:
    """A YOLO data set, with a folder for each side of the split."""
    for side, numbers in seeds.items():
        (folder / side).mkdir(parents=True, exist_ok=True)
        for seed in numbers:
            for moment in islice(random_tank(seed), 0, _STILLS_A_TANK * _FRAMES_APART, _FRAMES_APART):
                _write_still(moment, folder / side / f"{seed}-{moment.index}.jpg")
    (folder / "classes.txt").write_text("\n".join(Tank.classes))  # last, so that it marks a finished set


def _write_still(moment: Moment, path: Path) -> None:
    quality = 50 + (moment.tank.seed + moment.index) % 46  # stands in for the losses of video
    cv2.imencode(".jpg", moment.render(), (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tofile(path)
    seen = moment.truth.visible >= _LEAST_VISIBLE
    low, high = np.hsplit(moment.truth.xyxy[seen] / (moment.tank.size * 2), 2)
    classes = [Tank.classes.index(state) for state in moment.truth.state[seen]]
    np.savetxt(path.with_suffix(".txt"), np.column_stack([classes, (low + high) / 2, high - low]), "%.6g")


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the demo's detector, and write DIR/tank.onnx.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    folder = parser.parse_args().folder
    if not (folder / "stills" / "classes.txt").exists():
        write_stills(folder / "stills", SEEDS)
    train_detector(read_dataset(folder / "stills"), RECIPE, folder)
    export_detector(folder / CHECKPOINT, folder / "tank.onnx", precision="fp16", size=FILM_WIDTH // 2)


if __name__ == "__main__":
    main()
