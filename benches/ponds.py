"""Watch six 1280x720 cameras with one YOLOX-S: python -m benches.ponds [--seconds 30] [--fps 25]

Each camera is a video that plays at its true speed. The model has random weights.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from benches.pipeline import square_input
from benches.yolox import random_yolox
from fishtrack.monitor import Watch, make_config
from fishtrack.monitor.database import FILE_NAME, reading
from fishtrack.simulate import Tank
from fishtrack.video.demo import film

PONDS = 6
DELAY_TARGET = 2.0  # seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--fps", type=float, default=25, help="of each camera")
    arguments = parser.parse_args()
    tank = Tank(20, seconds=arguments.seconds, fps=arguments.fps)
    with TemporaryDirectory() as scratch:
        video, model = Path(scratch, "pond.mp4"), Path(scratch, "yolox-s.onnx")
        film(tank, video)
        onnx.save(random_yolox(square_input(next(iter(tank)).render())[0]), model)
        cameras = {f"Pond {number}": {"source": str(video)} for number in range(PONDS)}
        Watch(make_config({"folder": scratch, "detector": {"model": str(model)}, "cameras": cameras})).run()
        with reading(Path(scratch, FILE_NAME)) as record:
            ponds = record.execute("SELECT sum(tracked), max(delay) FROM minutes GROUP BY camera").fetchall()
    tracked, delays = zip(*ponds, strict=True)
    print(f"Frames a second for the slowest pond: {min(tracked) / tank.seconds:.2f}")
    print(f"Longest delay: {max(delays):.2f} s (target {DELAY_TARGET})")


if __name__ == "__main__":
    main()
