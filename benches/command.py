"""Time the whole `fishtrack track` command against decoding alone.

    python -m benches.command [--seconds 3] [--rounds 1]

Each clip's first frames are looped, there and back, for a minute or until decoding takes `--seconds`.
The command and both baselines run as processes of their own, in turn, and the best round is shown.
Taking off the time for a single loop gives the speed without start-up, as for a long recording.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np

from benches.data import DATA
from fishtrack.simulate import Tank
from fishtrack.video.demo import film

TARGET = 1.0  # of the speed of the OpenCV loop
MINUTE = 1800  # frames
HELP_TARGET = 0.3  # seconds
LOOPED = 60  # frames
REAL_CLIPS = ("zebrafish-8.avi", "zebrafish-14.mp4", "guppies-8.mp4")

# Decoding alone, in two senses: to arrays that a program can use, and to the decoder's own planes.
READ_LOOP = "import cv2, sys\nvideo = cv2.VideoCapture(sys.argv[1])\nwhile video.read()[0]: pass"
BARE_DECODER = """import av, sys
video = av.open(sys.argv[1])
video.streams.video[0].cctx.thread_type = "AUTO"
for frame in video.decode(video=0): pass"""


def seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def there_and_back(clip: Path, path: Path) -> int:
    """Encode a clip forwards then backwards, so that it loops with no jump, in its own codec and bit rate."""
    with av.open(str(clip)) as source, av.open(str(path), "w") as output:
        video = source.streams.video[0]
        frames = list(islice(source.decode(video), LOOPED))
        quick = {"preset": "veryfast"} if video.cctx.name == "h264" else {}
        stream = output.add_stream(video.cctx.name, 30, {"g": "30", **quick})
        stream.cctx.width, stream.cctx.height, stream.cctx.bit_rate = (
            video.cctx.width,
            video.cctx.height,
            video.cctx.bit_rate,
        )
        for index, frame in enumerate(frames + frames[-2:0:-1]):
            frame.pts, frame.time_base, frame.pict_type = index, Fraction(1, 30), 0
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return index + 1


def loop(clip: Path, path: Path, frames: int) -> int:
    """Repeat a clip's packets until there are at least so many frames, and return how many there are."""
    written = 0
    with av.open(str(path), "w") as output:
        while written < frames:
            with av.open(str(clip)) as source:
                video = source.streams.video[0]
                if not written:
                    stream = output.add_stream_from_template(video)
                packets = [packet for packet in source.demux(video) if packet.size]
                shift = round(written / 30 / video.time_base)
                for packet in packets:
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                output.mux(packets)
            written += len(packets)
    return written


def read_all(path: Path) -> None:
    video = cv2.VideoCapture(str(path))
    while video.read()[0]:
        pass


def clips(scratch: Path) -> Iterator[Path]:
    film(Tank(seconds=LOOPED / 30), scratch / "simulated-720p.mp4")
    yield scratch / "simulated-720p.mp4"
    yield from filter(Path.exists, (DATA / "video" / name for name in REAL_CLIPS))


def time_command(scratch: Path, duration: float, rounds: int) -> None:
    print(f"Frames a second, and the command's share of each baseline. Target: {TARGET:.0%} of the first.")
    print(f"{'':30}{'frames':>8}{'fish':>6}{'track':>8}{'OpenCV read loop':>20}{'bare decoder':>20}")
    track = ("-m", "fishtrack.cli", "track", "-o", scratch / "results", "--overwrite")
    sides = (track, ("-c", READ_LOOP), ("-c", BARE_DECODER))
    short, long = scratch / "short.mp4", scratch / "long.mp4"
    for number, clip in enumerate(clips(scratch)):
        few = there_and_back(clip, short)
        many = loop(short, long, max(round(few * duration / seconds(read_all, short)), MINUTE))
        if number == 0:
            python(*track, long)  # fills Numba's cache
        times = [
            [[seconds(python, *side, video) for side in sides] for video in (short, long)]
            for _ in range(rounds)
        ]
        brief, whole = np.min(times, axis=0)
        fish = json.loads((scratch / "results" / "run.json").read_text())["results"]["boxes"] / many
        for name, count, taken in (
            (clip.stem, many, whole),
            ("  without start-up", many - few, whole - brief),
        ):
            ours, *baselines = count / taken
            shares = "".join(f"{speed:13.0f} ({ours / speed:4.0%})" for speed in baselines)
            print(f"{name:30}{count:8}{fish:6.1f}{ours:8.0f}{shares}", flush=True)
        print(f"  start-up and {few} frames: {brief[0]:.1f} s")
    quickest = min(seconds(python, "-m", "fishtrack.cli", "--help") for _ in range(5))
    print(f"--help: {quickest:.2f} s (target {HELP_TARGET})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=3, help="of decoding each clip")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        time_command(Path(folder), options.seconds, options.rounds)
