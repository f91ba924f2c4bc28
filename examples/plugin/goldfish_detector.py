"""A plug-in detector: patches of one hue. `goldfish` looks for orange, and `goldfish:110` for blue."""

import cv2
import numpy as np


def load(hue, *, runtime, device, min_area=30):
    """The entry point. It gets the text after the colon, or None, and the options of `load_detector`."""
    if device not in ("auto", "cpu"):
        raise ValueError("the goldfish detector runs on the CPU only")
    return HueDetector(int(hue or 15), min_area)


class HueDetector:
    classes = ("goldfish",)

    def __init__(self, hue, min_area):
        self.hue, self.min_area = hue, min_area
        self.description = f"patches of hue {hue}, on the CPU"

    def __call__(self, frame):
        hsv = cv2.cvtColor(frame, cv2.COLOR_BGR2HSV)
        mask = cv2.inRange(hsv, (self.hue - 10, 120, 80), (self.hue + 10, 255, 255))
        patches = cv2.connectedComponentsWithStats(mask)[2][1:]
        left, top, width, height, _ = patches[patches[:, cv2.CC_STAT_AREA] >= self.min_area].T
        return np.column_stack([left, top, left + width, top + height])
