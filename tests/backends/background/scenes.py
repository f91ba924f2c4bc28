"""Drawn and simulated footage for the background detector, and how well it does on it."""

from functools import cache

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from fishtrack import load_detector
from fishtrack.simulate import Tank

SIZE = (480, 360)


@cache
def filmed(fish=8, seed=7):
    """Grey frames of a simulated tank, and the true boxes in each."""
    moments = list(Tank(fish, seconds=6, size=SIZE, length=45, seed=seed, alike=True))
    frames = [cv2.cvtColor(moment.render(), cv2.COLOR_BGR2GRAY) for moment in moments]
    return frames, [moment.truth.xyxy for moment in moments]


def drawn(paths, frames):
    """Frames of dark ellipses. Each path gives x, y, angle and length for a frame number."""
    images, truth = [], []
    for number in range(frames):
        image, boxes = np.full(SIZE[::-1], 200, np.uint8), []
        for x, y, angle, length in (path(number) for path in paths):
            outline = cv2.ellipse2Poly((round(x), round(y)), (length // 2, length // 10), angle, 0, 360, 5)
            cv2.fillPoly(image, [outline], 70)
            boxes.append([*outline.min(axis=0), *outline.max(axis=0) + 1])
        images.append(image)
        truth.append(np.array(boxes))
    return images, truth


def detect(frames, *, calibrate=True, **options):
    detector = load_detector(**options)
    if calibrate:
        detector.calibrate(frames[:: max(1, len(frames) // 40)])
    return [detector(frame) for frame in frames]


def overlaps(truth, dets):
    """Each true box's IoU with the detection that it is paired with, or 0."""
    true, found = truth[:, None], dets[None, :, :4]
    shared = (np.minimum(true, found)[..., 2:] - np.maximum(true, found)[..., :2]).clip(0).prod(axis=2)
    iou = shared / (sum((box[..., 2:] - box[..., :2]).prod(axis=2) for box in (true, found)) - shared)
    rows, columns = linear_sum_assignment(-iou)
    return np.bincount(rows, iou[rows, columns], len(truth))


def f1(truth, found):
    hits = sum((overlaps(boxes, dets) > 0.5).sum() for boxes, dets in zip(truth, found, strict=True))
    return 2 * hits / sum(map(len, [*truth, *found]))


def shifted(frame, pixels):
    warp = np.array([[1, 0, pixels], [0, 1, 0]], float)
    return cv2.warpAffine(frame, warp, SIZE, borderMode=cv2.BORDER_REPLICATE)


def noisy(frame, number):
    noise = 20 * np.random.default_rng(number).standard_normal(frame.shape, np.float32)
    return cv2.add(frame, noise, dtype=cv2.CV_8U)


def side_view(seed, fish=3, frames=240, length=36):
    """Fish with dark backs that circle near a floor that mirrors them, in front of a black line.

    Each is a speck whenever it turns. Returns the frames, and each fish's true box.
    """
    rng, floor, tall = np.random.default_rng(seed), 300, length // 10
    phase, rate = rng.uniform(0, 6.3, (2, fish)), rng.uniform(0.015, 0.04, (2, fish))
    middles, empty = rng.uniform(150, 330, fish), np.full(SIZE[::-1], 150, np.uint8)
    empty[floor - 7 * tall : floor - 6 * tall + 1] = 30
    images, truth = [], []
    for number in range(frames):
        turn, bob = phase + rate * number
        xs, ys = middles + 110 * np.sin(turn), floor - tall * (1.5 + 4 * (1 + np.sin(bob)))
        halves = np.hypot(length / 2 * np.cos(turn), length / 20)
        image, boxes = empty.copy(), []
        for x, y, half in np.round([xs, ys, halves]).astype(int).T.tolist():
            cv2.ellipse(image, (x, 2 * floor - y + 1), (half, tall), 0, 0, 360, 105, -1)
            cv2.ellipse(image, (x, y), (half, tall), 0, 0, 360, 110, -1)
            cv2.ellipse(image, (x, y), (half, tall), 0, 180, 360, 80, -1)
            boxes.append([x - half, y - tall, x + half + 1, y + tall + 1])
        images.append(cv2.add(cv2.GaussianBlur(image, (3, 3), 0), rng.integers(0, 6, image.shape, np.uint8)))
        truth.append(np.array(boxes))
    return images, truth
