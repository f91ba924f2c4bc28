"""The papers' networks on the farm tank's true boxes. Needs the `train` and `eval` extras.

    python -m benches.papers DIR [RUN ...] [--steps N] [--rcnn-steps N] [--seeds N] [--full]

The four YOLOX runs are the croaker paper's ablation. All get the same steps, so the slower ones take longer.
Each run has a folder in DIR, where it resumes if it was interrupted, and is only read if it is done.
"""

import argparse
import json
from itertools import islice
from pathlib import Path
from time import process_time

import numpy as np

from benches import farm
from fishtrack import load_detector
from fishtrack_exporters.checkpoint import Checkpoint
from fishtrack_exporters.recipes import NETWORKS, choose_recipe
from fishtrack_exporters.runs import CHECKPOINT, MODEL, train_detector

TIMED_FRAMES = 10


def recipe_for(network, seed, arguments):
    """By default small enough for a CPU. With `--full`, the paper's width, size and schedule."""
    is_rcnn = network == "faster-rcnn"
    if arguments.full:
        return choose_recipe("guppy" if is_rcnn else "croaker", network=network, seed=seed)
    if is_rcnn:
        # The paper's SGD needs far more steps than a CPU can give.
        quick = {"optimiser": "adamw", "learning_rate": 0.0002, "batch": 1}
        return choose_recipe("guppy", size=320, steps=arguments.rcnn_steps, seed=seed, **quick)
    return choose_recipe(network=network, width="pico", size=320, crop=192, steps=arguments.steps, seed=seed)


def milliseconds(model):
    """Of one core, for a frame."""
    detector, images = load_detector(model, threads=1), list(islice(farm.frames(farm.TEST), TIMED_FRAMES))
    detector(images[0])
    started = process_time()
    for image in images:
        detector(image)
    return 1000 * (process_time() - started) / len(images)


def measure(dataset, recipe, folder):
    if (saved := folder / "figures.json").exists() and Checkpoint.load(folder / CHECKPOINT).recipe == recipe:
        return json.loads(saved.read_text())
    train_detector(dataset, recipe, folder)
    run, found = Checkpoint.load(folder / CHECKPOINT), farm.detections(folder / MODEL)
    precision, ours = farm.precision(found), farm.tracking(found)
    if recipe.network == "faster-rcnn":
        papers = farm.tracking(found, "guppy", with_frames=True)
    else:
        papers = farm.tracking(found, "bytetrack", preset="croaker")
    figures = {
        "Steps": len(run.losses),
        "Thousand parameters": round(sum(each.numel() for each in run.network().parameters()) / 1000),
        "ms a frame": milliseconds(folder / MODEL),
        "AP50": precision.ap50,
        "AP50:95": precision.ap50_95,
        "MOTA, paper's tracker": papers.mota,
        "IDF1, paper's tracker": papers.idf1,
        "MOTA, `fish`": ours.mota,
        "IDF1, `fish`": ours.idf1,
    }
    saved.write_text(json.dumps(figures))
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("runs", nargs="*", default=list(NETWORKS))
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--rcnn-steps", type=int, default=450)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--full", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.runs) - set(NETWORKS):
        parser.error(f"there is no run {unknown.pop()!r}")
    dataset, results = farm.dataset(arguments.folder / "frames"), {name: [] for name in arguments.runs}
    for seed in range(arguments.seeds):  # so that a first table is whole early
        for name, rows in results.items():
            if not (seed and name == "faster-rcnn"):
                recipe = recipe_for(name, seed, arguments)
                rows.append(measure(dataset, recipe, arguments.folder / f"{name}-{seed}"))
    columns = list(rows[0])
    print(f"\nA figure for each seed.\n\n| Network | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name, rows in results.items():
        cells = (", ".join(f"{np.round(row[column], 1)}" for row in rows) for column in columns)
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
