"""The watch from pixels, with default settings and no model: the trouble is composited on a real clip.

    python -m benches.trouble [SCENE ...]

The clip is zebrafish-14.mp4, played to and fro at a fifth of its frame rate. The dead fish is cut from it.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np

from benches.data import DATA
from fishtrack import load_detector
from fishtrack.monitor import Watch, make_config, write_page
from fishtrack.monitor.database import FILE_NAME, reading
from fishtrack.video import open_source

EVERY = 5
DEATH = 30.0  # seconds


class Footage:
    def __init__(self, name):
        source = open_source(DATA / "video" / name)
        scale, self.fps = min(640 / source.size[0], 1), round(source.fps / EVERY)
        size = [2 * round(side * scale / 2) for side in source.size]
        self.frames = [
            cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA) for frame in source.frames(EVERY)
        ]

    def at(self, time):
        last = len(self.frames) - 1
        return self.frames[abs((round(time * self.fps) + last) % (2 * last) - last)].copy()


class Zebrafish(Footage):
    def __init__(self):
        super().__init__("zebrafish-14.mp4")
        self.empty = np.median(self.frames, axis=0).astype(np.uint8)
        detector, image = load_detector(), self.frames[-1]
        detector.calibrate(self.frames)
        boxes = detector(image)[:, :4]
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        loneliest = np.sort(np.linalg.norm(centres[:, None] - centres, axis=2))[:, 1].argmax()
        x1, y1, x2, y2 = boxes[loneliest].round().astype(int) + np.array([-2, -2, 2, 2])
        self.shade = np.float32(1 - image[y1:y2, x1:x2] / self.empty[y1:y2, x1:x2].clip(1)).clip(0, 1)
        self.length = np.hypot(x2 - x1, y2 - y1)

    def dead(self, time, pace=np.inf):
        """It drifts a body length in `pace` seconds."""
        if time < DEATH:
            return self.at(time)
        return self._with_fish(time, 150 + self.length * (time - DEATH) / pace + 170j)

    def carried(self, time, pace, turns):
        """Round the tank, at a body length in `pace` seconds. If it `turns`, it keeps to its way."""
        if time < DEATH:
            return self.at(time)
        way = np.exp(1j * self.length * (time - DEATH) / pace / 90)
        moments = cv2.moments(self.shade[..., 0])
        axis = np.exp(0.5j * np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]))
        return self._with_fish(time, 260 + 170j + 90 * way, 1j * way / axis if turns else 1)

    def on_its_side(self, time):
        """It is there from the first frame, and is plumper and paler than any that swims."""
        shape = np.zeros(self.empty.shape, np.float32)
        cv2.ellipse(shape, ((150, 170), (0.8 * self.length, 0.3 * self.length), 20), (0.35,) * 3, cv2.FILLED)
        return cv2.multiply(self.at(time), 1 - cv2.blur(shape, (3, 3)), dtype=cv2.CV_8U)

    def _with_fish(self, time, place, turn=1 + 0j):
        image, corner = self.at(time), place - turn * complex(*self.shade.shape[1::-1]) / 2
        warp = np.array([[turn.real, -turn.imag, corner.real], [turn.imag, turn.real, corner.imag]], float)
        return cv2.multiply(image, 1 - cv2.warpAffine(self.shade, warp, image.shape[1::-1]), dtype=cv2.CV_8U)

    def nudged(self, time, pixels):
        warp = np.array([[1, 0, pixels], [0, 1, pixels / 2]], float) if time > 90 else np.eye(2, 3)
        return cv2.warpAffine(self.dead(time), warp, self.empty.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)

    def vanished(self, time):
        if time < DEATH:
            return self.at(time)
        y, x = np.indices(self.empty.shape[:2], np.float32)
        ripples = 14 * np.sin(np.hypot(x - 400, y - 90) / 5 - 7 * time) * (np.hypot(x - 400, y - 90) < 70)
        return np.uint8((self.empty + ripples[..., None]).clip(0, 255))

    def with_clock(self, time):
        text = f"2025-03-01 08:{time // 60:02.0f}:{int(time % 60):02}"
        return cv2.putText(self.at(time), text, (30, 45), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (20, 20, 20), 2)


def encode(path, images, fps, size):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", fps, {"preset": "ultrafast", "crf": "20"})
        stream.cctx.width, stream.cctx.height = size
        for frame in itertools.chain((av.VideoFrame.from_ndarray(each, "bgr24") for each in images), [None]):
            file.mux(stream.encode(frame))


def play(folder, footage, picture, seconds, **settings):
    """Watch one video. The folder's record goes on from any earlier one."""
    path = folder / "video.mp4"
    images = (picture(index / footage.fps) for index in range(seconds * footage.fps))
    encode(path, images, footage.fps, footage.frames[0].shape[1::-1])
    camera = {"source": str(path), **settings}
    Watch(make_config({"folder": str(folder), "cameras": {"Tank": camera}}), fast=True).run()


def scenes(fish):
    """The runs of each scene, as the arguments of `play`."""

    def planted():
        tank = Footage("planted-tank.mp4")
        return [(tank, tank.at, 60, {"count": 12})]

    return {
        "drift-80": lambda: [(fish, lambda time: fish.dead(time, 80), 380, {})],
        "drift-240": lambda: [(fish, lambda time: fish.dead(time, 240), 380, {"count": 15})],
        "carried-8": lambda: [(fish, lambda time: fish.carried(time, 8, False), 380, {})],
        "carried-3": lambda: [(fish, lambda time: fish.carried(time, 3, False), 380, {})],
        "carried-along-8": lambda: [(fish, lambda time: fish.carried(time, 8, True), 380, {})],
        "dead-before": lambda: [(fish, fish.on_its_side, 70, {})],
        "healthy": lambda: [(fish, fish.at, 70, {})],
        "clock-no-count": lambda: [(fish, fish.with_clock, 70, {})],
        "nudge-5": lambda: [(fish, lambda time: fish.nudged(time, 5), 440, {})],
        "nudge-12": lambda: [(fish, lambda time: fish.nudged(time, 12), 440, {})],
        "restart": lambda: [(fish, fish.dead, 380, {}), (fish, lambda time: fish.dead(time + 380), 930, {})],
        "vanish": lambda: [(fish, fish.vanished, 380, {})],
        "clock": lambda: [(fish, fish.with_clock, 380, {"count": 14})],
        "clock-one-missing": lambda: [(fish, fish.with_clock, 380, {"count": 15})],
        "planted": planted,
    }


if __name__ == "__main__":
    known = scenes(Zebrafish())
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help=", ".join(known))
    parser.add_argument("-o", type=Path, metavar="DIR", help="keep each scene's record and page here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.scenes or known:
            (folder := (arguments.o or Path(scratch)) / name).mkdir(parents=True)
            for *run, settings in known[name]():
                play(folder, *run, **settings)
            write_page(folder)
            with reading(folder / FILE_NAME) as record:
                events = record.execute("SELECT title || '. ' || detail FROM events ORDER BY time").fetchall()
                doubts, fish = record.execute("SELECT doubts, fish FROM tanks").fetchone()
            print(f"{name}: {fish:.1f} fish", *(event for (event,) in events), doubts, sep=" | ", flush=True)
