"""Take out of the background the fish that are in most samples: those that rest, stir or never move."""

import math
from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from fishtrack.kernels.records import Floats, Image, Records
from fishtrack_backends.background.blobs import Background
from fishtrack_backends.background.bodies import Species
from fishtrack_backends.background.spots import Spot, marks
from fishtrack_backends.background.survey import Cut

_LEAST_SHARE = 0.3  # of all that changes, for bodies that stir to be the fish
_MOST_SPOTS = 96
_LARGEST_SPOT = 16  # times a body's area; what changes over more than that is not the body's doing
_LENGTH = 28  # pixels; longer fish are compared at this size
_MOST_EXAMPLES = 48
_MOST_CANDIDATES = 400
_TURNS = 24
_LEAST_LIKENESS = 0.9  # correlation with the template
_ROUGH_LIKENESS = 0.68  # the same, before its pose is fitted
# A pose is x and y in pixels, the heading in radians, the bend, and the logarithm of the size.
_POSE_STEPS = np.array([1.0, 1.0, 0.12, 0.15, 0.08])
_POSE_LIMITS = np.array([np.inf, np.inf, np.inf, 0.6, 0.25])

Plane = NDArray[np.float32]


def without_resting_fish(image: Image, clearest: Image, unrest: Image, cut: Cut, length: float) -> Image:
    """Erase the fish that rested for most samples, with the rare view of what is under them."""
    step = max(1, round(length / 9))
    bed = cv2.resize(cv2.medianBlur(np.ascontiguousarray(image[::step, ::step]), 19), image.shape[::-1])
    cleared = (cv2.max if cut.darker else cv2.min)(clearest, image)
    threshold = cv2.LUT(clearest, (cut.threshold * cut.shade).clip(0, 255).astype(np.uint8))
    rested = (cv2.absdiff(cleared, image) > threshold) & (unrest < threshold)
    rested &= cv2.absdiff(image, bed) > cv2.absdiff(cleared, bed)  # else a glint or a shadow came by
    return np.asarray(
        cv2.copyTo(cleared, cv2.dilate(rested.view(np.uint8), np.ones((5, 5))), image.copy()), np.uint8
    )


def without_stirring_fish(
    median: Image, stack: Sequence[Image], spots: Sequence[Spot], least_change: float, *, insist: bool = False
) -> Image:
    """Erase the fish-shaped bodies that these spots lie on, if much of what changes does so round them.

    Only slivers of a fish that freezes differ from the median, so they cannot say what a fish is like.
    With `insist`, they are erased however much else changes.
    """
    image, around = median.copy(), np.zeros_like(median)
    for spot, darker in product(spots[:_MOST_SPOTS], (True, False)):
        reach = max(2 * max(spot.x2 - spot.x1, spot.y2 - spot.y1), max(median.shape) // 10)
        window = spot.window(reach, reach)
        if not around[spot.window(0, 0)].all():
            view = median[window] if darker else 255 - median[window]
            bed = _bed(view, 3 * reach // 2)
            if (body := _body_at(view, bed, spot.within(window), least_change)) is not None:
                np.copyto(image[window], bed if darker else 255 - bed, where=body > 0)
                around[window] |= body
                around[spot.window(0, 0)] = 1
    if not around.any():
        return median
    if insist:
        return image
    shares, change = [], np.empty_like(median)
    for sample in stack[::3]:
        cv2.threshold(cv2.absdiff(sample, median, change), least_change, 0, cv2.THRESH_TOZERO, change)
        if total := cv2.norm(change, cv2.NORM_L2SQR):
            shares.append(cv2.norm(change, cv2.NORM_L2SQR, around) / total)
    return image if shares and np.median(shares) > _LEAST_SHARE else median


def _bed(view: Image, length: int) -> Image:
    """A view without the dark marks that are shorter than this both ways. Walls, floors and grids stay."""
    return np.minimum(_closed_downwards(view, length), _closed_downwards(view.T.copy(), length).T)


def _closed_downwards(view: Image, length: int) -> Image:
    """The morphological closing by a vertical line, by doubling, which is much quicker for a long one."""
    # Carried on past its edges, or the water between a light mark and an edge would be a dark mark.
    rows = np.pad(view, ((length - 1, length - 1), (0, 0)), mode="edge")
    for extreme in (np.maximum, np.minimum):
        covered = 1
        while covered < length:
            step = min(covered, length - covered)
            rows, covered = extreme(rows[:-step], rows[step:]), covered + step
    return rows


def _body_at(view: Image, bed: Image, spot: tuple[slice, slice], least_change: float) -> Image | None:
    """A mask of the dark mark that a spot lies on, with its blurred edge, if it is shaped like a fish."""
    relief = cv2.subtract(bed, view)
    if relief[spot].max() < least_change:
        return None
    absorbed = cv2.divide(relief, cv2.max(bed, np.ones_like(bed)), scale=255)  # the same in light and shade
    labels, stats = marks(np.asarray(absorbed, np.uint8), 0.45 * absorbed[spot].max(), darker=False)
    under = labels[spot]
    label = np.bincount(under[under > 0]).argmax()
    x, y, width, height, area = stats[label]
    if area < 12 or min(x, y) == 0 or x + width == labels.shape[1] or y + height == len(labels):
        return None
    body = (labels == label).view(np.uint8)
    if under.size > _LARGEST_SPOT * area:
        return None
    moments = cv2.moments(body)
    spread = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]) / area
    minor, major = np.sqrt(np.linalg.eigvalsh(spread) + 1 / 12)
    if not (2 < major / minor < 14 and area > 0.6 * 4 * math.pi * major * minor):
        return None
    wider = np.asarray(cv2.dilate(body, np.ones((2 * round(minor + 1) + 1,) * 2)), np.uint8)
    # Water between two walls is a mark too, but most of what is round it is like itself.
    stands_out = np.quantile(view[wider > body], 0.4) - np.median(view[body > 0])
    return wider if stands_out > np.median(relief[body > 0]) / 2 and wider.mean() < 0.4 else None


def without_still_fish(
    background: Background, stack: Sequence[Image], singles: Sequence[Records], species: Species
) -> Image:
    """Erase whatever looks just like the fish that swim. `singles` has those of each sample."""
    image, scale = background.image, min(_LENGTH / species.length, 1.0)
    template = _Template(background, stack, singles, species, scale)
    small = np.asarray(cv2.resize(image, None, None, scale, scale, cv2.INTER_AREA), np.uint8)
    bodies = np.zeros_like(image)
    for sign in [-1] * background.darker + [1] * background.lighter:
        # What stands out from the bed and is not much wider than a fish, as it would in full light.
        wide = np.ones((2 * round(4 * species.minor * scale) + 3,) * 2, np.uint8)
        bed = cv2.morphologyEx(small, cv2.MORPH_CLOSE if sign < 0 else cv2.MORPH_OPEN, wide)
        relief = cv2.absdiff(small, bed) / cv2.LUT(bed, background.shade.astype(np.float32))
        for pose in template.matches(relief.astype(np.float32)):
            x, y = template.points(pose[None])
            outline = np.stack([x, y], axis=-1)[0, template.is_body]
            for x, y in ((outline + 0.5) / scale).astype(int).tolist():
                cv2.circle(bodies, (x, y), math.ceil(1.5 / scale), 1, cv2.FILLED)
    return _erased(image, bodies) if bodies.any() else image


def _erased(image: Image, mask: Image) -> Image:
    result = image.copy()
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        window = Spot(x, y, x + width, y + height, 0).window(4, 4)
        result[window] = cv2.inpaint(result[window], mask[window], 3, cv2.INPAINT_NS)
    return result


class _Template:
    """The median of the swimming fish's contrast, with their heads one way, and some water round them."""

    def __init__(
        self,
        background: Background,
        stack: Sequence[Image],
        singles: Sequence[Records],
        species: Species,
        scale: float,
    ) -> None:
        self._length, self._blur = species.length * scale, max(1.5 * species.minor * scale, 1.0)
        along, across = math.ceil(0.7 * self._length), math.ceil(4 * species.minor * scale) + 2
        grid = np.mgrid[-across : across + 1, -along : along + 1].astype(np.float32)
        examples = [(sample, blob) for sample, blobs in zip(stack, singles, strict=True) for blob in blobs]
        crops = []
        for sample, blob in examples[:: 1 + len(examples) // _MOST_EXAMPLES]:
            heading, size = (
                blob["angle"] + math.pi * (blob["skew"] < 0),
                blob["major"] / species.major / scale,
            )
            cos, sin = size * math.cos(heading), size * math.sin(heading)
            x = (blob["x"] - 0.5 + grid[1] * cos - grid[0] * sin).astype(np.float32)
            y = (blob["y"] - 0.5 + grid[1] * sin + grid[0] * cos).astype(np.float32)
            change = cv2.absdiff(_sampled(sample, x, y), _sampled(background.image, x, y))
            crops.append(change / background.shade[int(blob["level"])])
        picture = np.median(crops, axis=0).astype(np.float32)
        _, self._peak, _, (x, y) = cv2.minMaxLoc(cv2.GaussianBlur(picture, (0, 0), self._blur))
        # Poses turn about the fish's most marked point, which is where a search starts.
        self._down, self._along = grid[0].ravel() - grid[0, y, x], grid[1].ravel() - grid[1, y, x]
        self.is_body = picture.ravel() > 0.12 * picture.max()
        self._values = picture.ravel() - picture.mean()

    def points(self, poses: Floats) -> tuple[Plane, Plane]:
        """Where the template's pixels fall, for each pose."""
        x, y, heading, bend, size = poses.T.astype(np.float32)[..., None]
        across = self._down + bend * (self._along**2 / np.float32(self._length))
        cos, sin = np.exp(size) * np.cos(heading), np.exp(size) * np.sin(heading)
        return x + self._along * cos - across * sin, y + self._along * sin + across * cos

    def matches(self, relief: Plane) -> list[Floats]:
        """The poses at which a picture of contrast has a fish like this."""
        smooth = cv2.GaussianBlur(relief, (0, 0), self._blur)
        is_peak = smooth == cv2.dilate(smooth, np.ones((2 * round(self._length / 6) + 1,) * 2))
        y, x = np.nonzero(is_peak & (smooth > 0.7 * self._peak) & (smooth < 1.6 * self._peak))
        likeliest = np.argsort(np.abs(np.log(smooth[y, x] / self._peak)))[:_MOST_CANDIDATES]
        poses, found = np.zeros((_TURNS, 5)), []
        poses[:, 2] = np.linspace(0, 2 * math.pi, _TURNS, endpoint=False)
        for place in likeliest:
            poses[:, :2] = x[place], y[place]
            likeness = self._likeness(relief, poses)
            if likeness.max() > _ROUGH_LIKENESS:
                pose, best = self._fitted(relief, poses[likeness.argmax()].copy())
                found += [pose] * (best > _LEAST_LIKENESS)
        return found

    def _fitted(self, relief: Plane, pose: Floats) -> tuple[Floats, float]:
        """Climb to the nearest pose that fits best. Returns it, and its likeness."""
        steps = np.vstack([np.zeros(5), np.diag(_POSE_STEPS), -np.diag(_POSE_STEPS)])
        for _ in range(16):
            trials = np.clip(pose + np.vstack([steps, steps / 2]), -_POSE_LIMITS, _POSE_LIMITS)
            likeness = self._likeness(relief, trials)
            pose = trials[likeness.argmax()]
            if likeness.max() < likeness[0] + 0.001:
                break
        return pose, float(likeness.max())

    def _likeness(self, relief: Plane, poses: Floats) -> Plane:
        seen = _sampled(relief, *self.points(poses))
        seen -= seen.mean(axis=1, keepdims=True)
        norms = np.sqrt(np.einsum("ij,ij->i", seen, seen) * (self._values @ self._values))
        return np.asarray(seen @ self._values / (norms + 1e-6))


def _sampled(image: Image | Plane, x: Plane, y: Plane) -> Plane:
    return np.asarray(cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), np.float32)
