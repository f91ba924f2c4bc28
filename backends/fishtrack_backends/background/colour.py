"""Choose the one channel to work in: brightness, or a colour where fish differ from the tank only in hue."""

from collections.abc import Sequence

import cv2
import numpy as np

from fishtrack.kernels.records import Image
from fishtrack_backends.background.light import relit
from fishtrack_backends.background.ranks import median_of

BRIGHTNESS = -1
_CHANNELS = (BRIGHTNESS, 0, 1, 2)
_SIDE = 480  # pixels on the long side, at which colours are compared
_MOST_SAMPLES = 8
_LEAST_CHANGE = 24  # levels of a colour; compression makes smaller changes
_ENOUGH = 0.6  # of what the best colour shows. Brightness is less noisy, and quicker to decode


def channel_of(image: Image, channel: int) -> Image:
    """One plane of a grey or BGR image, as the kind of array that the kernels are compiled for."""
    if image.ndim == 3:
        is_grey = channel == BRIGHTNESS
        plane = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if is_grey else cv2.extractChannel(image, channel)
        return np.asarray(plane, np.uint8)
    return np.require(image, np.uint8, ["C", "W"])


def best_channel(samples: Sequence[Image]) -> int:
    """The channel in which the things that move show best."""
    if len(samples) < 3 or any(sample.ndim == 2 for sample in samples):
        return BRIGHTNESS
    step = -(-max(samples[0].shape) // _SIDE)
    size = (samples[0].shape[1] // step or 1, samples[0].shape[0] // step or 1)
    chosen = samples[:: max(len(samples) // _MOST_SAMPLES, 1)]
    small = [cv2.blur(cv2.resize(each, size, interpolation=cv2.INTER_NEAREST), (3, 3)) for each in chosen]
    changes = []
    for channel in _CHANNELS:
        planes = [channel_of(np.asarray(sample, np.uint8), channel) for sample in small]
        evened = [relit(plane, planes[len(planes) // 2]) for plane in planes]
        usual = median_of(evened)
        changes.append(np.array([cv2.absdiff(plane, usual) for plane in evened]))
    strongest = np.maximum.reduce(changes)
    moving = strongest > _LEAST_CHANGE
    # A channel shows a pixel if it has a third of the change there.
    shown = [np.count_nonzero(change[moving] > strongest[moving] // 3) for change in changes]
    return BRIGHTNESS if shown[0] >= _ENOUGH * max(shown) else _CHANNELS[int(np.argmax(shown))]
