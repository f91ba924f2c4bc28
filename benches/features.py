"""Time every feature on a usual input, on one ten times as long, and on one with ten times the fish.

    python -m benches.features [WORD ...]

Words choose the features whose names hold them. Commands run as processes, and show their peak memory too.
"""

import subprocess
import sys
import time
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from fishtrack import formats, load_detector, track_sequence
from fishtrack.evaluation import evaluate
from fishtrack.health.measures import measure
from fishtrack.simulate import Classifier, Tank
from fishtrack.video import Annotator, VideoWriter, open_source, report_again, track_video
from fishtrack.video.demo import MODEL, film
from fishtrack_exporters.datasets import read_dataset

SIZES = {"usual": (20, 1), "10x as long": (20, 10), "10x the fish": (200, 1)}
SECONDS, FILMED_SECONDS = 120, 5
MOST_GROWTH = 15  # the target: ten times the input takes at most this many times as long
SEED = 77
# A process starts with its parent's peak memory, so commands need a small parent.
LAUNCHER = """import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "fishtrack.cli", *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class Inputs:
    """What the features work on at one size. Each input is made when it is first asked for."""

    def __init__(self, folder, fish, length):
        self.folder = folder
        self.tank = Tank(fish, seconds=SECONDS * length, seed=SEED, dead={1: 1}, classifier=Classifier())
        self.filmed = Tank(fish, seconds=FILMED_SECONDS * length, seed=SEED)
        self.out = folder / "out"

    @cached_property
    def dets(self):
        return [moment.dets for moment in self.tank]

    @cached_property
    def truth(self):
        formats.write_mot(self.folder / "gt.txt", formats.Boxes.from_frames(m.truth for m in self.tank))
        return self.folder / "gt.txt"

    @cached_property
    def det_file(self):
        rows = np.concatenate(self.dets)
        frames = np.repeat(np.arange(len(self.dets)), list(map(len, self.dets)))
        boxes = formats.Boxes(frames, np.full(len(rows), -1), rows[:, :4], rows[:, 4], frames * 0)
        formats.write_mot(self.folder / "det.txt", boxes)
        return self.folder / "det.txt"

    @cached_property
    def run(self):
        track_video(self.det_file, self.folder / "run", fps=30)
        return self.folder / "run"

    @cached_property
    def table(self):
        return formats.read_tracks(self.run / "tracks.csv")

    @cached_property
    def cvat(self):
        formats.write_cvat(self.folder / "cvat.xml", self.table)
        return self.folder / "cvat.xml"

    @cached_property
    def video(self):
        film(self.filmed, self.folder / "tank.mp4")
        return self.folder / "tank.mp4"

    @cached_property
    def dataset(self):
        """YOLO labels for a still of each filmed frame."""
        (folder := self.folder / "stills").mkdir()
        still = cv2.imencode(".jpg", next(iter(self.filmed)).render())[1]
        for moment in self.filmed:
            still.tofile(folder / f"{moment.index}.jpg")
            low, high = np.hsplit(moment.truth.xyxy / (self.filmed.size * 2), 2)
            rows = np.column_stack([np.zeros(len(low)), (low + high) / 2, high - low])
            np.savetxt(folder / f"{moment.index}.txt", rows, "%.6g")
        return folder

    @cached_property
    def pictures(self):
        """An image, the tracks and the time of each filmed frame. The first images stand in for the rest."""
        images = cycle([moment.render() for moment in islice(self.filmed, 30)])
        results = track_sequence(moment.dets for moment in self.filmed)
        return [(next(images), tracks, index / 30) for index, tracks in enumerate(results)]


def draw(pictures):
    annotator = Annotator()
    for image, tracks, moment in pictures:
        annotator.draw(image.copy(), tracks, moment)


def encode(path, pictures):
    with VideoWriter(path, pictures[0][0].shape[1::-1], 30) as writer:
        for image, _, moment in pictures:
            writer.write(image, moment)


def detect(video):
    source, detector = open_source(video), load_detector()
    detector.calibrate(source.sample(32, grey=True))
    for frame in source.frames(grey=True):
        detector(frame.image)


def command(*arguments):
    """Returns the peak memory in megabytes."""
    return int(subprocess.check_output([sys.executable, "-c", LAUNCHER, *map(str, arguments)])) / 1e3


def track(source, output, *options):
    return command("track", source, "-o", output, "--overwrite", *options)


# Each gives a function and its arguments, so that making the inputs is not timed.
FEATURES = {
    "track_sequence": lambda x: (track_sequence, x.dets),
    "track_sequence, refined": lambda x: (lambda dets: track_sequence(dets, refine=True), x.dets),
    "track_sequence, states": lambda x: (lambda dets: track_sequence(dets, classes=Tank.classes), x.dets),
    "read_boxes": lambda x: (formats.read_boxes, x.det_file),
    "read_tracks": lambda x: (formats.read_tracks, x.run / "tracks.csv"),
    "read_detections": lambda x: (formats.read_detections, x.run / "detections.npz"),
    "read_cvat": lambda x: (formats.read_cvat, x.cvat),
    "read_dataset": lambda x: (read_dataset, x.dataset),
    "write_mot": lambda x: (formats.write_mot, x.folder / "file", x.table),
    "write_via": lambda x: (formats.write_via, x.folder / "file", x.table),
    "write_cvat": lambda x: (formats.write_cvat, x.folder / "file", x.table),
    "write_parquet": lambda x: (formats.write_parquet, x.folder / "file", x.table),
    "write_trajectories": lambda x: (formats.write_trajectories, x.folder / "file", x.table),
    "measure": lambda x: (lambda table: measure(table).fish, x.table),
    "report_again": lambda x: (report_again, x.run),
    "evaluate": lambda x: (evaluate, x.truth, x.run / "tracks.csv"),
    "decoding": lambda x: (lambda video: sum(1 for _ in open_source(video).frames()), x.video),
    "background detector": lambda x: (detect, x.video),
    "drawing": lambda x: (draw, x.pictures),
    "encoding": lambda x: (encode, x.folder / "file.mp4", x.pictures),
    "fishtrack track det.txt": lambda x: (track, x.det_file, x.out, "--fps", 30),
    "fishtrack track det.txt --no-refine": lambda x: (track, x.det_file, x.out, "--fps", 30, "--no-refine"),
    "fishtrack track tank.mp4": lambda x: (track, x.video, x.out),
    "fishtrack track tank.mp4 --video": lambda x: (track, x.video, x.out, "--video"),
    "fishtrack track tank.mp4 --model": lambda x: (track, x.video, x.out, "--model", MODEL),
    "fishtrack report": lambda x: (command, "report", x.run),
    "fishtrack eval": lambda x: (command, "eval", x.truth, x.run),
}


def timed(work, *arguments):
    """Seconds, and the text of a cell."""
    started = time.perf_counter()
    result = work(*arguments)
    seconds = time.perf_counter() - started
    return seconds, f"{seconds:.2f} s" + (f", {result:.0f} MB" if work in (command, track) else "")


def main(words):
    with TemporaryDirectory() as scratch:
        inputs = {}
        for name, (fish, length) in {"warm-up": (20, 0.2), **SIZES}.items():
            Path(scratch, name).mkdir()
            inputs[name] = Inputs(Path(scratch, name), fish, length)
        print(f"{'':38}" + "".join(f"{size:>20}" for size in SIZES))
        for name, feature in FEATURES.items():
            if not words or any(word in name for word in words):
                seconds, cells = zip(*(timed(*feature(each)) for each in inputs.values()), strict=True)
                verdict = "  grows too fast" if max(seconds[2:]) > MOST_GROWTH * seconds[1] + 0.05 else ""
                print(f"{name:38}" + "".join(f"{cell:>20}" for cell in cells[1:]) + verdict, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
