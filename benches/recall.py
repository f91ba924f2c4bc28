"""How many labelled fish a detector finds in the `aquarium-voc` stills."""

from xml.etree import ElementTree

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment


def stills(data):
    """Each image, with its labelled boxes."""
    for labels in sorted((data / "images" / "aquarium-voc").glob("*.xml")):
        boxes = ElementTree.parse(labels).iter("bndbox")
        corners = [[float(box.findtext(edge)) for edge in ("xmin", "ymin", "xmax", "ymax")] for box in boxes]
        yield cv2.imread(str(labels.with_suffix(".jpg"))), np.array(corners).reshape(-1, 4)


def iou(a, b):
    a, b = a[:, None, :4], b[None, :, :4]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(axis=2)
    return shared / ((a[..., 2:] - a[..., :2]).prod(axis=2) + (b[..., 2:] - b[..., :2]).prod(axis=2) - shared)


def count(detector, labelled):
    """Labelled fish that have a box of their own at IoU 0.5, boxes left over, and labelled fish in all."""
    found = boxes = fish = 0
    for image, truth in labelled:
        matches = iou(detector(image), truth) >= 0.5
        found += int(matches[linear_sum_assignment(matches, maximize=True)].sum())
        boxes, fish = boxes + len(matches), fish + len(truth)
    return found, boxes - found, fish
