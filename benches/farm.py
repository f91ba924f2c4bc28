"""The farm tank's footage and true boxes, in two parts: frames 0 to 299 to train on, and the rest to test."""

from itertools import islice

import cv2
import numpy as np

from benches.data import DATA
from fishtrack import load_detector, track_sequence
from fishtrack.detectors import detect_each
from fishtrack.evaluation import evaluate
from fishtrack.formats import read_boxes
from fishtrack.video import open_source
from fishtrack_exporters.datasets import Dataset, Sample
from fishtrack_exporters.scoring import score

VIDEO, SIZE, FPS = DATA / "video" / "farm-tank.mp4", (960, 540), 30
TRAIN, TEST = range(300), range(300, 660)


def frames(part):
    return (frame.image for frame in islice(open_source(VIDEO).frames(), part.start, part.stop, part.step))


def truth(part):
    """Rows of x1, y1, x2, y2, id for each frame."""
    boxes = read_boxes(DATA / "tracking" / "open" / "farm-owlvit" / "gt" / "gt.txt")
    spans = list(boxes.spans(np.arange(TEST.stop)))
    return [np.column_stack([boxes.xyxy[spans[index]], boxes.id[spans[index]]]) for index in part]


def samples(part, folder):
    """Their images are in `folder`, once `dataset` has written them."""
    return [
        Sample(folder / f"{index}.jpg", SIZE, rows.clip(0, [*SIZE, *SIZE, 0]))
        for index, rows in zip(part, truth(part), strict=True)
    ]


def dataset(folder):
    """Every second frame of the first part, and for the run's own pictures a few of the second."""
    folder.mkdir(parents=True, exist_ok=True)
    for part in (parts := (TRAIN[::2], TEST[::60])):
        for sample, image in zip(samples(part, folder), frames(part), strict=True):
            cv2.imwrite(str(sample.image), image)
    return Dataset(("fish",), *(samples(part, folder) for part in parts))


def detections(model, part=TEST):
    return list(detect_each(load_detector(model, score=0.01), frames(part)))


def precision(found, part=TEST):
    """AP and the other `Figures` of `detections`."""
    return score(found, samples(part, VIDEO.parent), ("fish",)).mean


def tracking(found, method="fish", *, with_frames=False, **options):
    """HOTA, MOTA and IDF1 on the second part, from the boxes that `fishtrack track` would keep."""
    dets = [rows[rows[:, 4] >= 0.1] for rows in found]
    images = frames(TEST) if with_frames else None
    return evaluate(truth(TEST), track_sequence(dets, method, fps=FPS, frames=images, **options))
