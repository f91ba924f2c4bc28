"""The time of a training step on the farm tank's frames, with its augmentation. Needs the `train` extra.

python -m benches.training_step [WIDTH ...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np
import torch

from benches import farm
from fishtrack_exporters.recipes import Recipe
from fishtrack_exporters.training import fit

STEPS, WARM_UP = 40, 20  # the first also read and scale the images


def main():
    with TemporaryDirectory() as scratch:
        dataset = farm.dataset(Path(scratch))
        for width in sys.argv[1:] or ["nano", "pico"]:
            times = []
            fit(
                dataset,
                Recipe(width=width, steps=STEPS),
                Path(scratch, f"{width}.pt"),
                on_step=lambda run, times=times: times.append((perf_counter(), process_time())),
            )
            wall, cpu = 1000 * np.median(np.diff(times[WARM_UP:], axis=0), axis=0)
            print(f"{width}, {torch.get_num_threads()} threads: {wall:.0f} ms, and {cpu:.0f} ms of CPU time")


if __name__ == "__main__":
    main()
