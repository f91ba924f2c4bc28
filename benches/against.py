"""Time the command beside another checkout's, and its first run: python -m benches.against OTHER [--first]"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benches.data import DATA
from fishtrack.formats import Boxes, write_mot
from fishtrack.simulate import Tank

HERE = Path(__file__).parents[1]
LAB_CLIPS = [DATA / "video" / name for name in ("zebrafish-8.avi", "zebrafish-14.mp4", "guppies-8.mp4")]


def track(checkout, *arguments, **environment):
    """Seconds on the clock, and of the processor."""
    environment["PYTHONPATH"] = os.pathsep.join([str(checkout), str(checkout / "backends")])
    command = [sys.executable, "-m", "fishtrack.cli", "track", "--overwrite", *map(str, arguments)]
    before = os.times()
    subprocess.run(command, cwd=checkout, env=os.environ | environment, check=True, capture_output=True)
    *processor, clock = np.subtract(os.times(), before)
    return clock, sum(processor)


def write_detections(path):
    """Twenty minutes of 20 simulated fish: two minutes, ten times over."""
    frames = [moment.dets for moment in Tank(20, seconds=120)] * 10
    rows, frame = np.concatenate(frames), np.repeat(np.arange(len(frames)), [*map(len, frames)])
    write_mot(path, Boxes(frame, np.full_like(frame, -1), rows[:, :4].round(2), rows[:, 4], 0 * frame))


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the folder of another checkout")
    parser.add_argument("--rounds", type=int, default=3, help="the best is shown, so the first may compile")
    parser.add_argument("--first", action="store_true", help="also time a run with nothing compiled")
    options = parser.parse_args()
    write_detections(scratch / "det.txt")
    jobs = [((scratch / "det.txt", "--fps", 30, "--no-refine"), 2.5), *(((clip,), 1) for clip in LAB_CLIPS)]
    print("Seconds on the clock, and in brackets of the processor.\n")
    print("| | This | The other | Times as fast | Target |\n|---|---|---|---|---|")
    for arguments, target in jobs:
        times = [
            [track(each, *arguments, "-o", scratch / "out") for each in (HERE, options.other.resolve())]
            for _ in range(options.rounds)
        ]
        ours, theirs = np.min(times, axis=0)
        cells = " | ".join("{:.2f} ({:.2f})".format(*each) for each in (ours, theirs, theirs / ours))
        print(f"| `{arguments[0].name}` | {cells} | {target} |", flush=True)
    if options.first:
        arguments, cache = (LAB_CLIPS[1], "-o", scratch / "out"), str(scratch / "cache")
        first, later = (track(HERE, *arguments, NUMBA_CACHE_DIR=cache) for _ in range(2))
        print("\nThe first run takes {:.1f} ({:.1f}) more. Target: 10".format(*np.subtract(first, later)))


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
