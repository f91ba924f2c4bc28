"""Find the walls, the floor or the surface that mirror the fish, and the images in them."""

import math
from collections.abc import Sequence

import numpy as np

from fishtrack.kernels.jit import entry, loop
from fishtrack.kernels.records import Floats, Image, Record, Records
from fishtrack_backends.background.bodies import Species

_MOST_MIRRORS = 6
_MOST_TRIALS = 600
_MOST_FITTED = 12
_LEAST_SAMPLES = 4  # that show an image in a mirror, for it to be one
_LEAST_PLACES = 3  # squares of a fish's length
_LEAST_SHARE = 0.6  # of the blobs behind a mirror, that must be images
_FURTHEST = 8.0  # fish lengths between a fish and its image, for the pair to suggest a mirror
_FADE = 0.125  # a frame, of the belief that a body is an image
_FAINTER = 0.92  # of a fish's contrast


def find_mirrors(samples: Sequence[Records], species: Species) -> Floats:
    """Rows of x, y of the unit vector that points into a mirror, and the mirror's distance along it.

    A mirror is a line behind which there is nearly nothing but copies of the fish in front.
    """
    blobs, sizes = np.concatenate(samples, dtype=samples[0].dtype), [len(each) for each in samples]
    sample, starts = np.repeat(np.arange(len(samples)), sizes), np.cumsum([0, *sizes])
    mirrors: list[Floats] = []
    trials, is_free = _suggested(blobs, starts, species.length), np.ones(len(blobs), bool)
    sources = originals(blobs, starts, trials, species.length)
    for _ in range(2):  # one pair gives only a rough line, so the best are fitted to all their pairs
        best = np.argsort(-(sources >= 0).sum(axis=1), kind="stable")[:_MOST_FITTED]
        fitted = np.array([_fitted(trials[each], blobs, sources[each]) for each in best]).reshape(-1, 3)
        trials = np.vstack([trials, fitted])
        sources = np.vstack([sources, originals(blobs, starts, fitted, species.length)])
    (depths, is_astride), is_image = _depths(blobs, trials), sources >= 0
    is_behind = (depths > 0) & (is_image | ~is_astride)
    is_likely = (is_image & is_behind).sum(axis=1) > _LEAST_SHARE * is_behind.sum(axis=1)
    merits = 2 * (is_image & is_behind).sum(axis=1) - is_behind.sum(axis=1) + is_image.sum(axis=1)
    for trial in sorted(np.flatnonzero(is_likely), key=lambda each: -merits[each]):
        images = np.flatnonzero(is_image[trial] & is_free)
        needed = _LEAST_SAMPLES + len(blobs) // 300  # a crowd has more pairs that fit by chance
        if len(set(sample[images])) < needed or 2 * len(images) < is_image[trial].sum():
            continue
        image, fish = blobs[images], blobs[sources[trial, images]]
        is_fainter = np.median(image["contrast"] / fish["contrast"]) < _FAINTER
        # An image as strong as its fish is known by being the one of the two that is never seen alone.
        # Images also come and go, as a fish that swims beside another does not.
        numbers = np.bincount(sample[images], minlength=len(samples))
        is_one_sided = len(images) > 0.9 * is_behind[trial].sum() and numbers.var() > numbers.mean() / 4
        is_shown = _places_shown(blobs, sources[trial], trials[trial], species.length) >= _LEAST_PLACES
        if is_shown and (is_fainter or is_one_sided) and len(mirrors) < _MOST_MIRRORS:
            mirrors.append(trials[trial])
            is_free[images] = is_free[sources[trial, images]] = False
    return np.array(mirrors).reshape(-1, 3)


def _depths(blobs: Records, mirrors: Floats) -> tuple[Floats, Records]:
    """How far behind each mirror each blob is, and whether it lies across it, as a fish and its image may."""
    right, down, distance = mirrors.T[..., None]
    depths = right * blobs["x"] + down * blobs["y"] - distance
    cos, sin = np.cos(blobs["angle"]), np.sin(blobs["angle"])
    spread = np.hypot(
        blobs["major"] * (right * cos + down * sin), blobs["minor"] * (down * cos - right * sin)
    )
    return depths, abs(depths) < spread


def _places_shown(blobs: Records, sources: np.ndarray, mirror: Floats, length: float) -> float:
    """The places at which a mirror has images, times the share of the fish near it that have one.

    Two fish that swim side by side for a while look like a fish and its image, but no other fish has one.
    """
    images, (depths, is_astride) = blobs[sources >= 0], _depths(blobs, mirror)
    is_in_front = (depths < 0) & (~is_astride | np.isin(np.arange(len(blobs)), sources))
    near = np.flatnonzero(is_in_front & (-depths < np.quantile(depths[sources >= 0], 0.8)))
    places = {*zip(images["x"] // length, images["y"] // length, strict=True)}
    return len(places) * np.count_nonzero(np.isin(near, sources)) / max(len(near), 1)


def _suggested(blobs: Records, starts: np.ndarray, length: float) -> Floats:
    """The lines midway between two blobs of a sample that are turned like a fish and its image."""
    lines = [np.empty((0, 3))]
    for each in np.split(blobs, starts[1:-1]):
        places = each["x"] + 1j * each["y"]
        apart = places - places[:, None]
        twist = np.sin(each["angle"] + each["angle"][:, None] - 2 * np.angle(apart))
        fish, image = np.nonzero((apart != 0) & (abs(apart) < _FURTHEST * length) & (abs(twist) < 0.4))
        normal, middle = apart[fish, image] / abs(apart[fish, image]), (places[fish] + places[image]) / 2
        lines.append(np.column_stack([normal.real, normal.imag, (middle * normal.conj()).real]))
    trials = np.vstack(lines)
    # A mirror is at the edge of where the fish are, so the lines with the least behind them come first.
    few = blobs[:: 1 + len(blobs) // 100]
    behind = (trials[:, :1] * few["x"] + trials[:, 1:2] * few["y"] > trials[:, 2:]).mean(axis=1)
    return trials[np.argsort(behind)[: min(_MOST_TRIALS, (behind < 0.6).sum())]]


def _fitted(line: Floats, blobs: Records, sources: np.ndarray) -> Floats:
    """The line that passes closest to the middles of these pairs, and most nearly square to them."""
    if (sources < 0).all():
        return line
    places = np.column_stack([blobs["x"], blobs["y"]])
    images, fish = places[sources >= 0], places[sources[sources >= 0]]
    middles, halves = (images + fish) / 2, (images - fish) / 2
    spread = middles - middles.mean(axis=0)
    normal = np.linalg.eigh(spread.T @ spread - halves.T @ halves)[1][:, 0]
    normal *= np.sign(normal @ line[:2])
    return np.append(normal, middles.mean(axis=0) @ normal)


@entry
def originals(blobs: Records, starts: np.ndarray, mirrors: Floats, length: float) -> np.ndarray:
    """For each mirror and blob, the blob of the same sample that it is the image of, or -1."""
    sources = np.full((len(mirrors), len(blobs)), -1)
    for index, mirror in enumerate(mirrors):
        for sample in range(len(starts) - 1):
            first, stop = starts[sample], starts[sample + 1]
            for image in range(first, stop):
                source = _original(blobs[first:stop], blobs[image], mirror, length)
                sources[index, image] = first + source if source >= 0 else -1
    return sources


@entry
def erase_images(frame: Image, empty: Image, boxes: Floats, mirrors: Floats, species: Species) -> None:
    """Put the empty tank back where the mirrors show these boxes, so that an image joins no blob."""
    for mirror in mirrors:
        right, down, distance = mirror[0], mirror[1], mirror[2]
        for box in boxes:
            x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
            depth, across, high = distance - x * right - y * down, box[2] - x, box[3] - y
            if depth + across * abs(right) + high * abs(down) < 2 * species.minor:  # none of it is in front
                continue
            slack = _slack(abs(depth), 4 * species.major)
            across, high = across + slack, high + slack
            image_x, image_y, reach = x + 2 * depth * right, y + 2 * depth * down, math.hypot(across, high)
            for row in range(max(int(image_y - reach), 0), min(int(image_y + reach) + 1, len(frame))):
                for column in range(
                    max(int(image_x - reach), 0), min(int(image_x + reach) + 1, frame.shape[1])
                ):
                    behind = (column + 0.5) * right + (row + 0.5) * down - distance
                    dx, dy = column + 0.5 - 2 * behind * right - x, row + 0.5 - 2 * behind * down - y
                    if behind > 0 and abs(dx) < across and abs(dy) < high:
                        frame[row, column] = empty[row, column]


@entry
def mark_images(bodies: Records, mirrors: Floats, length: float) -> int:
    """Keep a body's `mirrored` over 0 while it mimics a fish, and a few frames after. Returns how many are.

    One that appears behind a mirror is at first taken for the image of a fish that is hidden.
    """
    images = 0
    for body in bodies:
        is_image = (body.age == 1 or body.mirrored > 0) and _mimics_a_fish(bodies, body, length)
        body.mirrored = min(max(body.mirrored + (_FADE if is_image else -_FADE), 0.0), 1.0)
        for mirror in mirrors:
            if body.age == 1 and body.x * mirror[0] + body.y * mirror[1] > mirror[2]:
                body.mirrored = 1.0
        images += body.mirrored > 0
    return images


@loop
def _mimics_a_fish(bodies: Records, image: Record, length: float) -> bool:
    """Whether a body is the fainter twin of an older one, mirrored in the line midway between them.

    This finds the images in a wall that is curved, or that the fish seldom visit.
    """
    for fish in bodies:
        dx, dy = image.x - fish.x, image.y - fish.y
        apart = math.hypot(dx, dy)
        is_twin = image.contrast < _FAINTER * fish.contrast and image.area < 1.3 * fish.area
        if is_twin and fish.age > image.age and not image.guessed and 0 < apart < _FURTHEST / 2 * length:
            step_x, step_y = fish.x - fish.last_x, fish.y - fish.last_y
            twice = 2 * (step_x * dx + step_y * dy) / apart**2
            slip = math.hypot(
                image.x - image.last_x - step_x + twice * dx, image.y - image.last_y - step_y + twice * dy
            )
            is_in_step = image.age == 1 or slip < 0.4 * math.hypot(step_x, step_y) + 0.03 * length + 0.5
            if (
                is_in_step
                and _is_turned_alike(fish, image, math.atan2(dy, dx), 0.4)
                and _is_outermost(bodies, image, dx, dy)
            ):
                return True
    return False


@loop
def _is_outermost(bodies: Records, image: Record, dx: float, dy: float) -> bool:
    """Whether no fish is behind the mirror that would show an image so far from its fish."""
    for other in bodies:
        is_behind = (other.x - image.x + dx / 2) * dx + (other.y - image.y + dy / 2) * dy > 0
        if is_behind and other.age > image.age and not other.mirrored:
            return False
    return True


@loop
def _is_turned_alike(fish: Record, image: Record, normal: float, most_twist: float) -> bool:
    is_round = min(fish.major / fish.minor, image.major / image.minor) < 2
    return is_round or abs(math.sin(fish.angle + image.angle - 2 * normal)) < most_twist


@loop
def _slack(depth: float, length: float) -> float:
    """The pixels by which perspective may put an image out of place, so far behind its mirror."""
    return 0.3 * length + 0.15 * depth


@loop
def _original(others: Records, image: Record, mirror: Floats, length: float) -> int:
    """Which of these blobs the mirror shows at the place of `image`, or -1."""
    depth = image.x * mirror[0] + image.y * mirror[1] - mirror[2]
    slack = _slack(depth, length)
    if depth < -slack / 2:
        return -1
    for index, fish in enumerate(others):
        dx, dy = image.x - fish.x, image.y - fish.y
        across, along = dx * mirror[0] + dy * mirror[1], dy * mirror[0] - dx * mirror[1]
        is_placed = across > fish.minor and abs(along) < slack and abs(across - 2 * depth) < slack
        if (
            is_placed
            and image.area < 2.5 * fish.area
            and _is_turned_alike(fish, image, math.atan2(mirror[1], mirror[0]), 0.6)
        ):
            return index
    return -1
