"""From a frame to a network's input, and from its boxes back to the frame."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fishtrack.detectors import Frame
from fishtrack_backends.grid import Size

PLACEMENTS = ("top-left", "centre", "stretch")


class Placed(NamedTuple):
    """Where a frame lies in the input."""

    frame: Size
    picture: Size
    left: int
    top: int

    def to_frame(self, boxes: NDArray[Any]) -> NDArray[np.float64]:
        extent = np.array(self.frame[::-1] * 2)
        scale = extent / np.array(self.picture[::-1] * 2)
        return np.clip((boxes - [self.left, self.top] * 2) * scale, 0, extent)


@dataclass(frozen=True)
class Preprocessing:
    """The input is (pixel - mean) / std, with pixels from 0 to 255 and channels in the network's order."""

    channels: str = "bgr"
    mean: tuple[float, ...] = (0, 0, 0)
    std: tuple[float, ...] = (1, 1, 1)
    placement: str = "top-left"
    padding: float | None = 114  # a pixel value; None pads with the mean

    def picture_size(self, frame: Size, limit: Size) -> Size:
        if self.placement == "stretch":
            return limit
        scale = min(limit[0] / frame[0], limit[1] / frame[1])
        return max(round(frame[0] * scale), 1), max(round(frame[1] * scale), 1)

    def apply(self, frame: Frame, picture: Size, size: Size) -> tuple[NDArray[np.float32], Placed]:
        """Scale the frame to `picture`, and pad it to a (3, *size) input."""
        (height, width), centred = picture, self.placement == "centre"
        top, left = ((size[0] - height) // 2, (size[1] - width) // 2) if centred else (0, 0)
        planes = cv2.split(cv2.resize(frame, (width, height), interpolation=cv2.INTER_LINEAR))
        order = (0, 0, 0) if len(planes) == 1 else (0, 1, 2) if self.channels == "bgr" else (2, 1, 0)
        tensor = np.empty((3, *size), np.float32)
        for plane, channel, mean, std in zip(tensor, order, self.mean, self.std, strict=True):
            plane.fill(mean if self.padding is None else self.padding)
            plane[top : top + height, left : left + width] = planes[channel]
            if (mean, std) != (0, 1):
                plane -= mean
                plane /= std
        return tensor, Placed((frame.shape[0], frame.shape[1]), picture, left, top)
