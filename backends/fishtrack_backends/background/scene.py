"""Work out from sample frames what the empty tank looks like, and what a fish looks like."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from fishtrack.kernels.jit import entry
from fishtrack.kernels.records import Image
from fishtrack_backends.background.blobs import Background, find_blobs, run_buffer
from fishtrack_backends.background.bodies import Species
from fishtrack_backends.background.camera import MovingCameraError, is_shifted, is_unlike, thumbnail
from fishtrack_backends.background.light import relit

MOST_SAMPLES = 32

_LEAST_CHANGE = 8  # grey levels; video compression alone makes changes nearly this large
_NOISE_MARGIN = 4.0  # standard deviations
_THRESHOLD = 0.35  # of a fish's mean contrast
_LEAST_AREA = 6.0  # pixels
_POLARITY_SIZE = 640  # pixels on the long side
_DARKEST = 0.2  # of the brightest sample; in a darker one the lights are off


class Scene(NamedTuple):
    """What was learnt about one view."""

    background: Background
    species: Species
    blur: int
    """Frames are first blurred over this many pixels, where noise would drown the fish."""
    light: Image
    """The background as first learnt. Frames are put in this light, so the margins stay true as it fades."""


def smoothed(frame: Image, blur: int) -> Image:
    return np.asarray(cv2.blur(frame, (blur, blur)), np.uint8) if blur > 1 else frame


def learn(samples: Sequence[Image]) -> Scene | None:
    """The scene in these grey frames, or None if nothing moves in them."""
    levels = np.array([sample[::8, ::8].mean() for sample in samples])
    lit = [samples[index] for index in np.argsort(levels) if levels[index] >= _DARKEST * levels.max()]
    if len(lit) < 3:
        return None
    frames = _steady([relit(sample, lit[len(lit) // 2]) for sample in lit])
    for blur in (1, 3, 5):
        stack = np.stack([smoothed(frame, blur) for frame in frames])
        median = ranked(stack, len(stack) // 2)
        noise, contrast = _noise_and_contrast(stack, median)
        if _NOISE_MARGIN * noise <= max(_THRESHOLD * contrast, _LEAST_CHANGE):
            break
    threshold = max(_THRESHOLD * contrast, _NOISE_MARGIN * noise, _LEAST_CHANGE)
    plain = Background(median, _margin(median, threshold), *_polarity(stack, median, threshold))
    species = _species(stack, plain, threshold)
    if species is None:
        return None
    background = _refined(plain, stack, threshold, species.length)
    species = _species(stack, background, threshold)
    return None if species is None else Scene(background, species, blur, background.image.copy())


def _steady(frames: list[Image]) -> list[Image]:
    """The frames that show the usual view. If many do not, the camera moves."""
    views = np.stack([thumbnail(frame) for frame in frames])
    usual = ranked(views, len(views) // 2)
    steady = [
        frame
        for frame, view in zip(frames, views, strict=True)
        if not (is_unlike(view, usual) or is_shifted(view, usual))
    ]
    if len(steady) < 0.75 * len(frames):
        raise MovingCameraError
    return steady


def _noise_and_contrast(stack: Image, median: Image) -> tuple[float, float]:
    """The standard deviation of the empty tank, and the mean change that a fish makes, in grey levels."""
    step = 1 + median.size // 1_000_000
    changes = (cv2.absdiff(sample[::step], median[::step]) for sample in stack)
    counts = np.sum(
        [cv2.calcHist([change], [0], None, [256], [0, 256]).ravel() for change in changes], 0, float
    )
    levels, at_least = np.arange(256), counts[::-1].cumsum()[::-1]
    noise = np.interp(0.5, 1 - at_least / at_least[0], levels - 0.5) / 0.6745
    # Come down from the strongest changes, until the mean of those over half of it stops falling.
    contrast = float(np.flatnonzero(at_least >= _LEAST_AREA * len(stack) / step).max(initial=0))
    for _ in range(10):
        strong = levels >= max(contrast / 2, min(contrast, _NOISE_MARGIN * noise))
        contrast = np.average(levels[strong], weights=counts[strong])
    return float(noise), float(contrast)


def _margin(image: Image, threshold: float) -> Image:
    """The threshold, raised at sharp edges such as the tank's, which the least tremor would light up."""
    edges = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    return np.asarray(cv2.max(edges, np.full_like(image, min(round(threshold), 255))), np.uint8)


def _refined(plain: Background, stack: Image, threshold: float, length: float) -> Background:
    """Take resting fish out of the background, and raise the margin over plants and ripples.

    Both make a pixel sometimes much less fish-like than its median. A fish does so over a
    narrow patch, and a swaying plant over a wide one.
    """
    rare = len(stack) // 16
    ranks = [len(stack) - 1 - rare] * plain.darker + [rare] * plain.lighter
    clearest = [ranked(stack, rank) for rank in ranks]
    spread = reduce(cv2.min, [cv2.absdiff(extreme, plain.image) for extreme in clearest])

    step = max(1, round(length / 9))
    unrest = cv2.dilate(cv2.medianBlur(np.ascontiguousarray(spread[::step, ::step]), 9), np.ones((3, 3)))
    unrest = cv2.resize(cv2.convertScaleAbs(unrest, alpha=_NOISE_MARGIN / 1.4), spread.shape[::-1])
    image = plain.image.copy()
    if len(clearest) == 1:
        rested = (spread > threshold) & (unrest < threshold)
        cv2.copyTo(clearest[0], cv2.dilate(rested.view(np.uint8), np.ones((5, 5))), image)
    return plain._replace(image=image, margin=np.maximum(_margin(image, threshold), unrest))


def _polarity(stack: Image, median: Image, threshold: float) -> tuple[bool, bool]:
    """Whether fish are darker than the tank, and whether they are lighter. They may be both.

    Of the two values that a changing pixel takes, the fish is the one less like the surroundings.
    """
    step = -(-max(median.shape) // _POLARITY_SIZE)
    views, usual = stack[:, ::step, ::step], np.ascontiguousarray(median[::step, ::step])
    surroundings = cv2.medianBlur(usual, 2 * (max(usual.shape) // 24) + 1)
    changes = np.abs(views.astype(np.int16) - usual)
    sample, y, x = np.nonzero(changes > threshold)
    is_darker = (views[sample, y, x] / 2 + usual[y, x] / 2) < surroundings[y, x]
    dark, light = changes[sample, y, x][is_darker].sum(), changes[sample, y, x][~is_darker].sum()
    return bool(2 * dark > light), bool(2 * light > dark)


def _species(stack: Image, background: Background, threshold: float) -> Species | None:
    runs = run_buffer(stack.shape[1:])
    found = [find_blobs(sample, background, _LEAST_AREA, runs)[0] for sample in stack]
    blobs = np.concatenate(found)
    blobs = blobs[(blobs["outline"] > 0.6) & (blobs["contrast"] > threshold / 4)]
    if len(blobs) < max(2, len(stack) / 8):
        return None
    # Specks are many and clumps are large, so neither the plain nor the weighted median is a fish.
    bulk = np.quantile(blobs["area"], 0.4, weights=blobs["area"] * blobs["contrast"], method="inverted_cdf")
    small, area = np.quantile(blobs["area"][blobs["area"] > bulk / 4], [0.25, 0.5], method="lower")
    singles = blobs[np.abs(blobs["area"] / area - 1) < 0.3]
    largest = area * max(1.5, (area / small) ** 2.5)
    ceiling = 1.25 * np.quantile([each["area"].max(initial=0) for each in found], 0.25)  # with some leeway
    typical = (float(np.median(singles[measure])) for measure in ("major", "minor", "contrast"))
    return Species(float(area), float(largest), float(ceiling), *typical)


@entry
def ranked(stack: Image, rank: int) -> Image:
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
