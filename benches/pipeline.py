"""Time the pipeline with a model, beside the loop that people run today.

    python -m benches.pipeline [--frames 240] [--rounds 3]

The model is YOLOX-S with random weights, exported at 640x640, and the video is a simulated tank at 1280x720.
They are built once, in .benchmarks/pipeline. The sides take turns, and each one's best round counts. Loading
and compiling are left out on every side. The int8 model needs NNCF: pip install nncf.
"""

import argparse
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import onnx
import supervision
from trackers import ByteTrackTracker

from benches import recall
from benches.data import DATA
from benches.yolox import random_yolox
from fishtrack import Tracker, load_detector
from fishtrack.simulate import Tank
from fishtrack.video import follow, open_source
from fishtrack.video.demo import film
from fishtrack_backends.grid import cells
from fishtrack_backends.libraries import onnxruntime, openvino, openvino_core

FP32_TARGET = 1.8  # times the baseline
INT8_TARGET = 3.5
OVERHEAD_TARGET = 0.9  # of the speed of decoding plus inference alone
RECALL_TARGET = 260  # of 276 fish

CACHE = Path(__file__).parents[1] / ".benchmarks" / "pipeline"
SIDE, FPS = 640, 30


def pictures(video):
    capture = cv2.VideoCapture(str(video))
    while (frame := capture.read()[1]) is not None:
        yield frame


def square_input(frame):
    scale = SIDE / max(frame.shape[:2])
    small = cv2.resize(frame, None, fx=scale, fy=scale)
    padded = np.full((SIDE, SIDE, 3), 114, np.uint8)
    padded[: small.shape[0], : small.shape[1]] = small
    return np.ascontiguousarray(padded.transpose(2, 0, 1)[None], np.float32), scale


def baseline(model):
    """An OpenCV read loop, a padded square on ONNX Runtime, NumPy post-processing and a Python ByteTrack."""
    options = onnxruntime().SessionOptions()
    options.intra_op_num_threads = cv2.getNumberOfCPUs()  # its default can exceed a container's cores
    session = onnxruntime().InferenceSession(model, options, providers=["CPUExecutionProvider"])
    grid = cells((SIDE, SIDE), (8, 16, 32))

    def run(video):
        tracker = ByteTrackTracker(frame_rate=FPS)
        for frame in pictures(video):
            tensor, scale = square_input(frame)
            head = session.run(None, {"images": tensor})[0][0]
            centres, sizes = (head[:, :2] + grid[:, :2]) * grid[:, 2:], np.exp(head[:, 2:4]) * grid[:, 2:]
            boxes, scores = np.hstack([centres - sizes / 2, centres + sizes / 2]), head[:, 4] * head[:, 5]
            left, kept = np.argsort(-scores)[: np.count_nonzero(scores >= 0.1)], []
            while len(left):
                kept.append(left[0])
                left = left[1:][recall.iou(boxes[left[:1]], boxes[left[1:]])[0] <= 0.45]
            tracker.update(supervision.Detections(boxes[kept] / scale, confidence=scores[kept]))
            yield len(kept)

    return run


def pipeline(detector):
    """Our whole pipeline, with the default tracking method."""
    return lambda video: (len(step.dets) for step in follow(open_source(video), detector, Tracker(fps=FPS)))


def decoding_and_inference(detector):
    """Our decoder and the same compiled network, overlapped, with an input that was made beforehand."""
    network, size = detector.network, detector.input_size((720, 1280))
    plan = network.plan([size], detector.family.strides, workers=network.workers)
    image = np.full((3, *size), 114, np.float32)

    def run(video):
        with ThreadPoolExecutor(network.workers) as pool:
            frames = (frame.index for frame in open_source(video).frames())
            return [0 for _ in pool.map(lambda _: network.run(plan, [image]), frames)]

    return run


def build(frames):
    """A video to warm up on, the video to time, and the models."""
    CACHE.mkdir(parents=True, exist_ok=True)
    short, video = (CACHE / f"tank-{count}.mp4" for count in (8, frames))
    fp32, int8 = CACHE / "yolox-s.onnx", CACHE / "yolox-s-int8.xml"
    for path, count in ((short, 8), (video, frames)):
        if not path.exists():
            film(Tank(20, seconds=count / FPS, fps=FPS), path)
    examples = [square_input(frame)[0] for frame in pictures(short)]
    if not fp32.exists():
        onnx.save(random_yolox(examples[0]), fp32)
    if not int8.exists():
        model = openvino().convert_model(fp32)  # fuses each SiLU, which `read_model` would leave as two steps
        os.environ.setdefault("NNCF_CI", "1")  # no telemetry
        import nncf

        preset = nncf.QuantizationPreset.MIXED
        quantised = nncf.quantize(model, nncf.Dataset(examples), subset_size=len(examples), preset=preset)
        openvino().save_model(quantised, int8, compress_to_fp16=False)
    return short, video, fp32, int8


def verdict(value, target):
    return f"{value:5.2f} (target {target}: {'met' if value >= target else 'MISSED'})"


def time_pipeline(frames, rounds):
    short, video, fp32, int8 = build(frames)
    chosen, quantised = load_detector(fp32, device="cpu"), load_detector(int8, device="cpu")
    sides = {
        "baseline": baseline(fp32),
        "fp32": pipeline(chosen),
        "fp32, OpenVINO": pipeline(load_detector(fp32, runtime="openvino", device="cpu")),
        "fp32, decoding and inference alone": decoding_and_inference(chosen),
        "int8": pipeline(quantised),
        "int8, decoding and inference alone": decoding_and_inference(quantised),
    }
    for run in sides.values():
        sum(run(short))
    speed, boxes = dict.fromkeys(sides, 0.0), {}
    for _ in range(rounds):
        for name, run in sides.items():
            started = time.perf_counter()
            boxes[name] = list(run(video))
            speed[name] = max(speed[name], len(boxes[name]) / (time.perf_counter() - started))

    processor = openvino_core().get_property("CPU", "FULL_DEVICE_NAME").strip()
    print(f"{processor}, {cv2.getNumberOfCPUs()} cores, {frames} frames. fp32 is {chosen.description}.")
    print(f"{'':36}{'frames/s':>9}{'x baseline':>12}{'boxes/frame':>13}")
    for name, value in speed.items():
        print(f"{name:36}{value:9.2f}{value / speed['baseline']:12.2f}{np.mean(boxes[name]):13.1f}")
    for name, target in (("fp32", FP32_TARGET), ("int8", INT8_TARGET)):
        print(f"{name}, times the baseline:          ", verdict(speed[name] / speed["baseline"], target))
        alone = speed[f"{name}, decoding and inference alone"]
        print(f"{name}, of decoding and inference:   ", verdict(speed[name] / alone, OVERHEAD_TARGET))


def show_recall():
    model = DATA / "models" / "yolox_nano_fish.onnx"
    if not model.exists():
        print("\nRecall is left out: set FISHTRACK_DATA to the folder of real test data.")
        return
    print(f"\nThe real fish model on its own training stills, at score 0.3. The target is {RECALL_TARGET}.")
    for rect in (False, True):
        detector = load_detector(model, score=0.3, nms=0.45, rect=rect)
        found, extra, fish = recall.count(detector, recall.stills(DATA))
        height, width = detector.input_size((540, 960))
        print(f"{width}x{height}: {found} of {fish} fish, and {extra} other boxes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--frames", type=int, default=240)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    time_pipeline(arguments.frames, arguments.rounds)
    show_recall()
