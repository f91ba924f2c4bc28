"""Work out from sample frames what the empty tank looks like, and what a fish looks like."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from fishtrack.kernels.records import Floats, Image
from fishtrack_backends.background.blobs import Background
from fishtrack_backends.background.bodies import SLENDER, Species
from fishtrack_backends.background.camera import Camera
from fishtrack_backends.background.colour import best_channel, channel_of
from fishtrack_backends.background.fitness import MovingCameraError, suits_subtraction
from fishtrack_backends.background.light import relit
from fishtrack_backends.background.mirrors import find_mirrors
from fishtrack_backends.background.options import BackgroundOptions
from fishtrack_backends.background.ranks import median_of, ranked
from fishtrack_backends.background.resting import (
    without_resting_fish,
    without_still_fish,
    without_stirring_fish,
)
from fishtrack_backends.background.scoring import fish_area, scored
from fishtrack_backends.background.spots import find_spots
from fishtrack_backends.background.survey import Cut, Survey, species_of
from fishtrack_backends.background.text import text_mask
from fishtrack_backends.background.views import steady

MOST_SAMPLES = 32

_TRIED = 16  # samples, which are enough to try thresholds on
_LEAST_CHANGE = 8  # grey levels; video compression alone makes changes nearly this large
_NOISE_MARGIN = 4.0  # standard deviations
_CLEAR_OF_NOISE = 2.2  # times that margin; if fish have less contrast, more blur is tried
_ROUND = 1.3  # length over width
_DARKEST = 0.2  # of the brightest sample; in a darker one the lights are off


class Scene(NamedTuple):
    """What was learnt about one view."""

    background: Background
    species: Species
    channel: int
    """Which of blue, green and red the fish are looked for in, or -1 for brightness."""
    blur: int
    """Frames are first blurred over this many pixels, where noise would drown the fish."""
    light: Image
    """The background as first learnt. Frames are put in this light, so the margins stay true as it fades."""
    camera: Camera
    mirrors: Floats
    """Rows of x, y of the unit vector into a mirror, and its distance along that."""
    clutter: float
    """The pixels that differ and are not fish, in a calm frame."""
    is_fit: bool
    """Whether subtraction can be trusted here."""


def smoothed(frame: Image, blur: int) -> Image:
    return np.asarray(cv2.blur(frame, (blur, blur)), np.uint8) if blur > 1 else frame


def learn(samples: Sequence[Image], options: BackgroundOptions, insist: bool = False) -> Scene | None:
    """The scene in these frames, which are in the order of filming, or None if nothing moves in them."""
    channel = best_channel(samples)
    planes = [channel_of(sample, channel) for sample in samples]
    levels = np.array([plane[::8, ::8].mean() for plane in planes])
    lit = np.flatnonzero(levels >= _DARKEST * levels.max(initial=0))
    if len(lit) < 3:
        return None
    by_level = lit[np.argsort(levels[lit])]
    usual_light = median_of([planes[index] for index in by_level[max(len(lit) // 2 - 2, 0) :][:5]])
    evened = [relit(planes[index], usual_light) for index in lit]
    frames = steady(evened)
    if frames is None and not insist:
        raise MovingCameraError
    scene = None
    for blur in (1, 3, 5):
        stack = [smoothed(frame, blur) for frame in frames or evened]
        rare = len(stack) // 16  # samples; what is in no more has only passed by
        views = ranked(stack, rare, len(stack) // 2, len(stack) - 1 - rare)
        floor = max(_NOISE_MARGIN * _noise(stack, views[1]), _LEAST_CHANGE)
        scene = _scene(stack, views, floor, options, channel, blur) or scene
        contrast = scene.species.contrast * options.sensitivity if scene and scene.is_fit else 0
        if floor == _LEAST_CHANGE or contrast > _CLEAR_OF_NOISE * floor:
            break
    return scene


def _scene(
    stack: list[Image], views: list[Image], floor: float, options: BackgroundOptions, channel: int, blur: int
) -> Scene | None:
    darkest, median, lightest = views
    spots = find_spots(darkest, median, lightest, 2.5 * floor)
    text = text_mask(stack, spots)
    if text.any():
        darkest, lightest, *stack = (np.where(text, median, each) for each in (darkest, lightest, *stack))
    spots = [spot for spot in spots if not text[spot.window(0, 0)].any()]
    image = without_stirring_fish(median, stack, spots, 2 * floor)

    # Before the fish are known, plants are what sways both ways over a patch of some size.
    unrest = _unrest(stack, median, Cut(floor, True, True), max(median.shape) / 15)
    few, raised = stack[:: max(len(stack) // _TRIED, 1)], np.maximum(text, unrest)
    if (best := Survey(few, image, floor, raised, options).best_cut()) is None:
        return None
    if np.median(best[1].elongations) < _ROUND:  # food or bubbles may outweigh a fish that only stirs
        bare = without_stirring_fish(median, stack, spots, 2 * floor, insist=True)
        other = Survey(few, bare, floor, raised, options).best_cut()
        if other and other[1].typical(other[1].elongations) > SLENDER:
            image, best = bare, other
    cut, found = best
    length = species_of(found)[0].length
    unrest = _unrest(stack, median, cut, length)
    if cut.darker != cut.lighter:
        image = without_resting_fish(image, lightest if cut.darker else darkest, unrest, cut, length)
    raised = np.maximum(text, unrest)
    cut = cut._replace(threshold=max(cut.threshold / options.sensitivity, 0.6 * floor))
    survey = Survey(stack, image, floor, raised, options)
    if (refound := survey.find(cut)) is None:
        return None
    species, singles = species_of(refound)
    background = survey.background(cut)
    if (image := without_still_fish(background, stack, singles, species)) is not background.image:
        background = Survey(stack, image, floor, raised, options).background(cut)
    species = species._replace(contrast=species.contrast / max(options.sensitivity, 1))
    light = image.copy()
    likely = [scored(blobs.copy(), species, True) for blobs in refound.by_sample()]
    unexplained = refound.changed - [fish_area(blobs, species) for blobs in likely]
    clutter = max(float(np.quantile(unexplained, 0.1)), 0.0)
    is_fit = suits_subtraction(likely, cv2.subtract(lightest, darkest) > cut.threshold)
    mirrors = find_mirrors(likely, species) if is_fit else np.empty((0, 3))
    camera = Camera(light).relying_on(stack)
    return Scene(background, species, channel, blur, light, camera, mirrors, clutter, is_fit)


def _noise(stack: list[Image], median: Image) -> float:
    """The standard deviation of the empty tank, in grey levels."""
    step = 1 + median.size // 100_000
    changes = (cv2.absdiff(sample[::step], median[::step]) for sample in stack)
    counts = np.sum([cv2.calcHist([each], [0], None, [256], [0, 256]).ravel() for each in changes], 0, float)
    below = (counts.cumsum() - counts) / counts.sum()
    return float(np.interp(0.5, below, np.arange(256) - 0.5) / 0.6745)


def _unrest(stack: list[Image], median: Image, cut: Cut, length: float) -> Image:
    """The margin for plants and ripples, which often make a wide patch less fish-like than its median."""
    step, often = max(1, round(length / 9)), len(stack) // 5
    usual, *views = (picture[::step, ::step] for picture in (median, *stack))
    ranks = [len(stack) - 1 - often] * cut.darker + [often] * cut.lighter
    spread = reduce(cv2.min, [cv2.absdiff(view, usual) for view in ranked(views, *ranks)])
    unrest = cv2.dilate(cv2.medianBlur(spread, 9), np.ones((3, 3)))
    return np.asarray(
        cv2.resize(cv2.convertScaleAbs(unrest, alpha=_NOISE_MARGIN), median.shape[::-1]), np.uint8
    )
