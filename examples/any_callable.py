"""Any function from a frame to boxes can be the pipeline's detector.

    python examples/any_callable.py [VIDEO]

With no video, it films a simulated tank first.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from fishtrack import Tracker
from fishtrack.simulate import Tank
from fishtrack.video import follow, open_source
from fishtrack.video.demo import film


def dark_patches(frame):
    """Rows of x1, y1, x2, y2. A score and a class may follow."""
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    mask = cv2.adaptiveThreshold(grey, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, 51, 25)
    patches = cv2.connectedComponentsWithStats(mask)[2][1:]
    return [(x, y, x + width, y + height) for x, y, width, height, area in patches if 40 < area < 2000]


def count_fish(video):
    source = open_source(video)
    for step in follow(source, dark_patches, Tracker("bytetrack", fps=source.fps)):
        if step.frame % 10 == 9:
            print(f"{step.time:.2f} s: {len(step.tracks)} fish, with ids {step.tracks.id.tolist()}")


if len(sys.argv) > 1:
    count_fish(sys.argv[1])
else:
    with TemporaryDirectory() as folder:
        film(Tank(4, seconds=1, size=(640, 360)), Path(folder) / "tank.mp4")
        count_fish(Path(folder) / "tank.mp4")
