"""Work out from sample frames what the empty tank looks like, and what a fish looks like."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fishtrack.errors import FishtrackError
from fishtrack.kernels.jit import entry
from fishtrack.kernels.records import Image
from fishtrack_backends.background.blobs import Background, find_blobs, run_buffer
from fishtrack_backends.background.bodies import Species, axes
from fishtrack_backends.background.light import relit

_THUMBNAIL = 320  # pixels on the long side
_LEAST_CHANGE = 8  # grey levels; video compression alone makes changes nearly this large
_NOISE_MARGIN = 4.0  # standard deviations
_THRESHOLD = 0.35  # of a fish's mean contrast
_LEAST_AREA = 6.0  # pixels


class MovingCameraError(FishtrackError):
    """The view changes, so there is no background to subtract."""

    def __init__(self) -> None:
        super().__init__(
            "The camera seems to move, and without a model fishtrack needs a fixed view. "
            "Give a fish detector with --model."
        )


class Scene(NamedTuple):
    """What was learnt. Frames are blurred over `blur` pixels first, where noise would drown the fish."""

    background: Background
    species: Species
    blur: int


def smoothed(frame: Image, blur: int) -> Image:
    return np.asarray(cv2.blur(frame, (blur, blur)), np.uint8) if blur > 1 else frame


def learn(samples: Sequence[Image]) -> Scene | None:
    """The scene in these grey frames, or None if nothing moves in them."""
    reference = sorted(samples, key=lambda sample: sample[::16, ::16].mean())[len(samples) // 2]
    stack = np.stack([relit(sample, reference) for sample in samples])
    if _camera_moves(stack):
        raise MovingCameraError
    for blur in (1, 3, 5):
        if blur > 1:
            stack = np.stack([smoothed(relit(sample, reference), blur) for sample in samples])
        median = _ranked(stack, len(stack) // 2)
        noise, contrast = _noise_and_contrast(stack, median)
        if _NOISE_MARGIN * noise <= max(_THRESHOLD * contrast, _LEAST_CHANGE):
            break
    threshold = max(_THRESHOLD * contrast, _NOISE_MARGIN * noise, _LEAST_CHANGE)
    background = _background(stack, median, threshold)
    species = _species(stack, background)
    return None if species is None else Scene(background, species, blur)


def _camera_moves(stack: Image) -> bool:
    """Whether several samples are mostly unlike the usual view, or are that view shifted."""
    step = -(-max(stack.shape[1:]) // _THUMBNAIL)
    views = np.stack([cv2.blur(np.ascontiguousarray(sample[::step, ::step]), (3, 3)) for sample in stack])
    usual = _ranked(views, len(views) // 2).astype(np.float32)
    moved = 0
    for view in views.astype(np.float32):
        misfit = np.abs(view - usual)
        (dx, dy), _ = cv2.phaseCorrelate(usual, view)
        undo = np.array([[1, 0, -dx], [0, 1, -dy]])
        aligned = cv2.warpAffine(view, undo, view.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        is_shifted = np.hypot(dx, dy) > 0.75 and np.square(aligned - usual).sum() < 0.8 * np.square(misfit).sum()
        moved += is_shifted or (misfit > 1.5 * _LEAST_CHANGE).mean() > 0.3
    return moved > len(stack) / 4


def _noise_and_contrast(stack: Image, median: Image) -> tuple[float, float]:
    """The standard deviation of the empty tank, and the mean change that a fish makes, in grey levels."""
    step = 1 + median.size // 1_000_000
    changes = (cv2.absdiff(sample[::step], median[::step]) for sample in stack)
    counts = np.sum([cv2.calcHist([change], [0], None, [256], [0, 256]).ravel() for change in changes], 0, float)
    levels, at_least = np.arange(256), counts[::-1].cumsum()[::-1]
    noise = np.interp(0.5, 1 - at_least / at_least[0], levels - 0.5) / 0.6745
    # Come down from the strongest changes, until the mean of those over half of it stops falling.
    contrast = float(np.flatnonzero(at_least >= _LEAST_AREA * len(stack) / step).max(initial=0))
    for _ in range(10):
        strong = levels >= max(contrast / 2, min(contrast, _NOISE_MARGIN * noise))
        contrast = np.average(levels[strong], weights=counts[strong])
    return float(noise), float(contrast)


def _background(stack: Image, median: Image, threshold: float) -> Background:
    # Leaves and ripples change a pixel from most samples to the next. A fish, even at rest, seldom does.
    steps = np.empty_like(stack[1:])
    for step, before, after in zip(steps, stack, stack[1:], strict=False):
        cv2.absdiff(before, after, step)
    unrest = cv2.convertScaleAbs(cv2.blur(_ranked(steps, len(steps) // 3), (5, 5)), alpha=_NOISE_MARGIN / 0.61)
    margin = cv2.max(unrest, np.full_like(median, min(round(threshold), 255)))

    darker, lighter = _polarity(stack, median, margin)
    image = median
    if darker != lighter:
        # Where a fish rested for most of the time, the median is the fish. Take the rare view without it.
        rare = len(stack) // 16
        clearest = _ranked(stack, len(stack) - 1 - rare if darker else rare)
        rested = cv2.dilate(cv2.compare(cv2.absdiff(clearest, median), margin, cv2.CMP_GT), np.ones((5, 5)))
        image = cv2.copyTo(clearest, rested, median.copy())
    # The least tremor makes a sharp edge, such as the tank's, differ from itself.
    edges = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    margin = cv2.max(margin, edges)
    return Background(np.asarray(image, np.uint8), np.asarray(margin, np.uint8), darker, lighter)


def _polarity(stack: Image, median: Image, margin: NDArray[np.generic]) -> tuple[bool, bool]:
    """Whether fish are darker than the tank, and whether they are lighter. They may be both.

    Of the two values that a changing pixel takes, the fish is the one less like the surroundings.
    """
    step = -(-max(median.shape) // (2 * _THUMBNAIL))
    views, usual = stack[:, ::step, ::step], np.ascontiguousarray(median[::step, ::step])
    surroundings = cv2.medianBlur(usual, 2 * (max(usual.shape) // 24) + 1)
    changes = np.abs(views.astype(np.int16) - usual)
    sample, y, x = np.nonzero(changes > margin[::step, ::step])
    is_darker = (views[sample, y, x] / 2 + usual[y, x] / 2) < surroundings[y, x]
    dark, light = changes[sample, y, x][is_darker].sum(), changes[sample, y, x][~is_darker].sum()
    return bool(2 * dark > light), bool(2 * light > dark)


def _species(stack: Image, background: Background) -> Species | None:
    runs = run_buffer(stack[0])
    blobs = np.concatenate([find_blobs(sample, background, _LEAST_AREA, runs)[0] for sample in stack])
    blobs = blobs[blobs["outline"] > 0.6]
    if len(blobs) < max(2, len(stack) / 8):
        return None
    # Specks are many and clumps are large, so neither the plain nor the weighted median is a fish.
    bulk = np.quantile(blobs["area"], 0.4, weights=blobs["area"], method="inverted_cdf")
    small, area = np.quantile(blobs["area"][blobs["area"] > bulk / 4], [0.25, 0.5], method="lower")
    singles = blobs[np.abs(blobs["area"] / area - 1) < 0.3]
    major, minor, _ = np.median([axes(blob["xx"], blob["xy"], blob["yy"]) for blob in singles], axis=0)
    largest = area * max(1.5, (area / small) ** 2.5)
    return Species(*map(float, (area, largest, major, minor, np.median(singles["contrast"]))))


@entry
def _ranked(stack: Image, rank: int) -> Image:
    """Each pixel's value at this rank, from 0, among at most 255 images. It is found a bit at a time."""
    result = np.zeros(stack.shape[1:], np.uint8)
    below = np.empty(stack.shape[2], np.uint8)
    for y in range(len(result)):
        value = result[y]
        for power in range(7, -1, -1):
            bit = np.uint8(1 << power)
            for x in range(len(value)):
                value[x] |= bit
                below[x] = 0
            for image in range(len(stack)):
                row = stack[image, y]
                for x in range(len(value)):
                    below[x] += row[x] < value[x]
            for x in range(len(value)):
                value[x] -= bit if below[x] > np.uint8(rank) else np.uint8(0)
    return result
