"""Time `fishtrack batch` on many short clips, on one core and on two. It needs Linux, to confine a process.

    python -m benches.batch [--clips 30] [--seconds 10] [--rounds 1]

The clips are copies of one simulated 1280x720 film. Each time is the whole command's, with its start-up.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from fishtrack.simulate import Tank
from fishtrack.video import track_video
from fishtrack.video.demo import film

TARGET = 1.6


def time_batch(clips: Path, output: Path, cores: list[int]) -> float:
    shutil.rmtree(output, ignore_errors=True)
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "fishtrack.cli", "batch", clips, "-o", output],
        check=True,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clips", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("this benchmark needs two cores")
    with TemporaryDirectory() as name:
        clips, output = Path(name, "clips"), Path(name, "results")
        clips.mkdir()
        film(Tank(seconds=arguments.seconds), clips / "0.mp4")
        track_video(clips / "0.mp4", output)  # compile first
        for number in range(1, arguments.clips):
            shutil.copy(clips / "0.mp4", clips / f"{number}.mp4")
        rounds = [
            [time_batch(clips, output, cores[:used]) for used in (1, 2)] for _ in range(arguments.rounds)
        ]
    one, two = map(min, zip(*rounds, strict=True))
    print(f"{arguments.clips} clips of {arguments.seconds:g} s: {one:.1f} s on one core, {two:.1f} s on two")
    print(f"{one / two:.2f} times as fast (target {TARGET})")


if __name__ == "__main__":
    main()
