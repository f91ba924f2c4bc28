"""Scores a detector on labelled images with pycocotools."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fishtrack.detectors import Rows, detect_each, load_detector
from fishtrack_exporters.datasets import Sample, read_image

THRESHOLD = 0.4  # for precision, recall and F1: the croaker paper's detection threshold
_LOWEST_SCORE = 0.01
_MOST_BOXES = 1000  # COCO's 100 would cut off a pond of several hundred fish


class Figures(NamedTuple):
    """In percent."""

    precision: float
    recall: float
    f1: float
    ap50: float
    ap50_95: float


@dataclass(frozen=True)
class Scores:
    """For each class that has a true box. A curve is the precision at 101 recalls, at IoU 0.5."""

    boxes: dict[str, int]
    figures: dict[str, Figures]
    curves: dict[str, NDArray[np.float64]]

    @property
    def mean(self) -> Figures:
        return Figures(*np.mean(list(self.figures.values()), axis=0).tolist())

    def __str__(self) -> str:
        rows = [(name, self.boxes[name], figures) for name, figures in self.figures.items()]
        rows.append(("mean", sum(self.boxes.values()), self.mean))
        width = max(5, *(len(name) for name in self.figures))
        headings = ("boxes", "precision", "recall", "F1", "AP50", "AP50:95")
        lines = [f"{'class':{width}}" + "".join(f"{heading:>10}" for heading in headings)]
        for name, boxes, figures in rows:
            lines.append(f"{name:{width}}{boxes:10}" + "".join(f"{figure:10.1f}" for figure in figures))
        return "\n".join(lines)

    def as_json(self) -> dict[str, Any]:
        classes = {name: {"boxes": self.boxes[name], **each._asdict()} for name, each in self.figures.items()}
        return {"version": 1, "threshold": THRESHOLD, "mean": self.mean._asdict(), "classes": classes}


def detect(model: Path, samples: Sequence[Sample], runtime: str = "auto") -> list[Rows]:
    """What a model file finds in each sample, by the same code as `fishtrack track`."""
    device = "auto" if runtime == "auto" else "cpu"
    detector = load_detector(model, runtime=runtime, device=device, score=_LOWEST_SCORE)
    return list(detect_each(detector, (read_image(sample.image) for sample in samples)))


def score(found: Sequence[Rows], samples: Sequence[Sample], classes: Sequence[str]) -> Scores:
    """`found` has rows of x1, y1, x2, y2, score, class for each sample."""
    truth = [np.insert(sample.boxes, 4, 1, axis=1) for sample in samples]
    with redirect_stdout(io.StringIO()):  # it narrates every step
        evaluation = COCOeval(_coco(truth, len(classes)), _coco(found, len(classes)), "bbox")
        evaluation.params.maxDets, evaluation.params.areaRng = [_MOST_BOXES], [[0, np.inf]]
        evaluation.evaluate()
        evaluation.accumulate()
    scores = Scores({}, {}, {})
    for index, name in enumerate(classes):
        images = [image for image in evaluation.evalImgs if image and image["category_id"] == index]
        if boxes := sum(len(image["gtIds"]) for image in images):
            hits = np.concatenate(
                [i["dtMatches"][0][np.array(i["dtScores"]) >= THRESHOLD] > 0 for i in images]
            )
            curves = evaluation.eval["precision"][:, :, index, 0, 0]  # by IoU and recall
            right, claimed = int(hits.sum()), len(hits)
            shares = right / max(claimed, 1), right / boxes, 2 * right / (claimed + boxes)
            scores.figures[name] = Figures(
                *(100 * float(s) for s in (*shares, curves[0].mean(), curves.mean()))
            )
            scores.boxes[name], scores.curves[name] = boxes, curves[0]
    return scores


def _coco(frames: Sequence[Rows], classes: int) -> COCO:
    rows = [(image, *row) for image, boxes in enumerate(frames) for row in boxes.tolist()]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(frames))],
        "categories": [{"id": index} for index in range(classes)],
        "annotations": [
            {
                "id": number,  # from 1, as 0 means "no match"
                "image_id": image,
                "category_id": int(class_id),
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": (x2 - x1) * (y2 - y1),
                "score": confidence,
                "iscrowd": 0,
            }
            for number, (image, x1, y1, x2, y2, confidence, class_id) in enumerate(rows, 1)
        ],
    }
    coco.createIndex()
    return coco
