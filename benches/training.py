"""Real training runs, and what int8 costs their models. Needs the `train` extra.

    python -m benches.training DIR [goldfish] [plain] [improved] [faster-rcnn]

Each run has a folder in DIR, where it resumes if it was interrupted, and is only scored again if it is done.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from benches.data import DATA
from fishtrack_exporters.checkpoint import Checkpoint
from fishtrack_exporters.datasets import read_dataset
from fishtrack_exporters.recipes import Recipe, choose_recipe
from fishtrack_exporters.runs import CHECKPOINT, export_detector, train_detector

AQUARIUM = Recipe(width="pico", size=256, steps=5000)
RUNS = {  # data set, recipe, and the least AP50. Only the first has a target.
    "goldfish": ("goldfish-alive-dead", Recipe(size=192, steps=1200, from_above=True), 90),
    "plain": ("roboflow-aquarium", AQUARIUM, 0),
    "improved": ("roboflow-aquarium", replace(AQUARIUM, network="improved-yolox"), 0),
    "faster-rcnn": ("goldfish-alive-dead", choose_recipe("guppy", size=192, steps=300), 0),
}
MOST_AP50_LOST_TO_INT8 = 1.0


def measure(name, folder):
    """One line of results, and whether the run met its targets."""
    images, recipe, least_ap50 = RUNS[name]
    mean = train_detector(read_dataset(DATA / "images" / images), recipe, folder).mean
    before, after = export_detector(
        folder / CHECKPOINT, folder / "int8.onnx", precision="int8", overwrite=True
    )
    lost = before.mean.ap50 - after.mean.ap50
    run = Checkpoint.load(folder / CHECKPOINT)
    met = mean.ap50 >= least_ap50 and lost <= MOST_AP50_LOST_TO_INT8
    figures = f"{len(run.losses):7}{run.seconds / 60:9.1f}{mean.ap50:7.1f}{mean.ap50_95:9.1f}{lost:11.1f}"
    return f"{name:12}{figures}{'' if met else '  missed a target'}", met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("runs", nargs="*", default=list(RUNS))
    arguments = parser.parse_args()
    if unknown := set(arguments.runs) - set(RUNS):
        parser.error(f"there is no run {unknown.pop()!r}")
    lines, met = zip(*(measure(name, arguments.folder / name) for name in arguments.runs), strict=True)
    print("\nrun           steps  minutes   AP50  AP50:95  int8 loss", *lines, sep="\n")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
