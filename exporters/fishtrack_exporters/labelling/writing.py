"""Writes model-labelled frames as a COCO data set, laid out as CVAT imports one."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fishtrack_exporters.datasets.records import UNSURE_NAME, Sample

_FISH, _UNSURE = 1, 2
# The health classes have no box yet. Listed here, they are ready to choose in the labelling tool.
_CATEGORIES = ("fish", UNSURE_NAME, "healthy", "dead", "turned over", "rotten tail", "diseased")


def write_labels(sides: Mapping[str, Sequence[Sample]], teacher: str, folder: Path) -> None:
    """Make `folder`, and the same as a zip file beside it. `sides` has the samples of train and val."""
    (folder / "annotations").mkdir(parents=True)
    for side, samples in sides.items():
        (images := folder / "images" / side).mkdir(parents=True)
        for sample in samples:
            shutil.copyfile(sample.image, images / sample.image.name)
        (folder / "annotations" / f"instances_{side}.json").write_text(json.dumps(_coco(samples, teacher)))
    shutil.make_archive(str(folder), "zip", folder)


def _coco(samples: Sequence[Sample], teacher: str) -> dict[str, Any]:
    boxes = [
        (image, category, [round(value, 1) for value in (x1, y1, x2 - x1, y2 - y1)])
        for image, sample in enumerate(samples, 1)
        for category, rows in ((_FISH, sample.boxes), (_UNSURE, sample.unsure))
        for x1, y1, x2, y2, _ in rows.tolist()
    ]
    return {
        "info": {"description": f"Model-labelled by {teacher}, and checked by no person.", "version": "1"},
        "licenses": [],
        "categories": [
            {"id": number, "name": name, "supercategory": ""} for number, name in enumerate(_CATEGORIES, 1)
        ],
        "images": [
            {"id": number, "file_name": sample.image.name, "width": sample.size[0], "height": sample.size[1]}
            for number, sample in enumerate(samples, 1)
        ],
        "annotations": [
            {
                "id": number,
                "image_id": image,
                "category_id": category,
                "bbox": box,
                "area": round(box[2] * box[3], 1),
                "segmentation": [],
                "iscrowd": 0,
            }
            for number, (image, category, box) in enumerate(boxes, 1)
        ],
    }
