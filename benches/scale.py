"""Cold starts, a million frames, and refining ten hours: python -m benches.scale [--hours H]"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice

from benches.shoal import shoal
from fishtrack import Recording, Tracker
from fishtrack.simulate import Tank

FIRST_UPDATE = """
import sys, time, numpy
start = time.perf_counter()
from fishtrack import Tracker
Tracker(sys.argv[1]).update([[0, 0, 9, 9]], numpy.zeros((9, 9), "uint8") if sys.argv[2] else None)
print(f"{time.perf_counter() - start:.1f} s")
"""


def peak_megabytes():
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )


def cold_starts():
    for method, frame in (
        ("fish", ""),
        ("bytetrack", ""),
        ("fish", " with a frame"),
        ("guppy", " with a frame"),
    ):
        with tempfile.TemporaryDirectory() as cache:
            command, environment = (
                [sys.executable, "-c", FIRST_UPDATE, method, frame],
                {"NUMBA_CACHE_DIR": cache},
            )
            cold, warm = (
                subprocess.check_output(command, env=os.environ | environment, text=True) for _ in "12"
            )
        print(f"Import and first update, {method}{frame}: {cold.strip()} (target 15 s), then {warm.strip()}")


def million_frames():
    frames = cycle(shoal(20, 3000))
    for method in ("fish", "bytetrack"):
        tracker, peaks = Tracker(method), []
        for length in (50_000, 950_000):
            for dets in islice(frames, length):
                tracker.update(dets)
            peaks.append(peak_megabytes())
        print(f"Peak memory, {method}: {peaks[0]:.1f} MB at frame 50,000 and {peaks[1]:.1f} MB at 1,000,000")


def refine(hours):
    recording = Recording()
    for moment in Tank(20, seconds=3600 * hours):
        recording.update(moment.dets)
    start = time.perf_counter()
    results = recording.refine()
    took = time.perf_counter() - start
    print(f"Refining {len(results):,} frames of 20 fish: {took:.1f} s, peak {peak_megabytes():.0f} MB")


def hour_with_frames():
    """Two seconds are played to and fro."""
    moments = [(moment.dets, moment.render()) for moment in Tank(20, seconds=2, size=(640, 360))]
    recording = Recording.to_refine(count=20)
    for dets, frame in islice(cycle(moments + moments[-2:0:-1]), 3600 * 30):
        recording.update(dets, frame)
    recording.refine()
    print(f"An hour of 20 fish with frames: peak {peak_megabytes():.0f} MB (target 1000)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=10)
    parser.add_argument("--frames", action="store_true", help="only refine an hour with its frames")
    if (arguments := parser.parse_args()).frames:
        return hour_with_frames()
    cold_starts()
    million_frames()
    for share in (0.001, 0.1, 1):  # the first also loads the kernels
        refine(arguments.hours * share)
    return None


if __name__ == "__main__":
    main()
