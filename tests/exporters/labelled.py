"""Small labelled data sets, written as the labelling tools write them."""

import json

import cv2
import numpy as np

WIDTH, HEIGHT = 128, 96
CLASSES = ("healthy", "dead")
COLOURS = ((40, 60, 220), (200, 200, 60))


def boxes_of(index):
    """One box of each class, as x1, y1, x2, y2, class."""
    shift = 4 * (index % 5)
    return [(8 + shift, 12, 48 + shift, 36, 0), (88 - shift, 44, 112 - shift, 84, 1)]


def write_image(path, index=0):
    image = np.full((HEIGHT, WIDTH, 3), 90, np.uint8)
    for x1, y1, x2, y2, class_id in boxes_of(index):
        image[y1:y2, x1:x2] = COLOURS[class_id]
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix.lower(), image)[1].tofile(path)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def yolo_text(index):
    return "".join(
        f"{kind} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} {(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
        for x1, y1, x2, y2, kind in boxes_of(index)
    )


def voc_text(index, name):
    objects = "".join(
        f"<object>\n<name>{CLASSES[class_id]}</name>\n<bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox>\n</object>\n"
        for x1, y1, x2, y2, class_id in boxes_of(index)
    )
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation>\n<filename>{name}</filename>\n{size}\n{objects}</annotation>\n"


def coco_content(indices, name="{}.png"):
    return {
        "images": [{"id": i, "file_name": name.format(i), "width": WIDTH, "height": HEIGHT} for i in indices],
        "categories": [{"id": 7 + 2 * index, "name": name} for index, name in enumerate(CLASSES)],
        "annotations": [
            {"image_id": i, "category_id": 7 + 2 * class_id, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for i in indices
            for x1, y1, x2, y2, class_id in boxes_of(i)
        ],
    }


def write_yolo(root, indices=range(10), images="images", labels="labels"):
    write(root / "classes.txt", "\n".join(CLASSES))
    for index in indices:
        write_image(root / images / f"{index}.png", index)
        write(root / labels / f"{index}.txt", yolo_text(index))
    return root


def write_voc(root, indices=range(10)):
    for index in indices:
        write_image(root / "JPEGImages" / f"{index}.png", index)
        write(root / "Annotations" / f"{index}.xml", voc_text(index, f"{index}.png"))
    return root


def write_coco(root, indices=range(10), images="images", file="labels.json"):
    for index in indices:
        write_image(root / images / f"{index}.png", index)
    write(root / file, json.dumps(coco_content(indices)))
    return root
