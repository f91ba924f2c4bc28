"""Pictures of a straight fish that faces right, for the painter to bend and place."""

import colorsys

import cv2
import numpy as np
from numpy.typing import NDArray

from fishtrack.simulate import bodies

Image = NDArray[np.float32]

SKIN_SIZE = (1.1, 0.4)  # in body lengths
_DRAWN_AT = 160  # pixels a body length
_GOLDEN_RATIO = 0.618034  # steps of it round the hue circle keep any number of colours apart


def mottle(shape: tuple[int, ...], grain: float, rng: np.random.Generator) -> Image:
    """Smooth noise of about unit variance, with features `grain` pixels across."""
    coarse = rng.standard_normal([int(extent / grain) + 2 for extent in shape], np.float32)
    return np.asarray(cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def skin(look: int, state: int, length: float, seed: int) -> Image:
    """BGR from 0 to 255 multiplied by opacity, then opacity, for a fish of `length` pixels."""
    rng = np.random.default_rng([seed, 2, look])
    width, height = (round(extent * _DRAWN_AT) for extent in SKIN_SIZE)
    along, across = np.meshgrid(*((np.arange(n) - (n - 1) / 2) / _DRAWN_AT for n in (width, height)))
    half_width = np.interp(along, bodies.STATIONS, bodies.HALF_WIDTHS, left=0, right=0)
    opacity = cv2.GaussianBlur((np.abs(across) < half_width).astype(np.float32), (0, 0), 1.0)

    hue = look * _GOLDEN_RATIO + 0.04 + seed / 7
    tail = np.clip((-0.14 - along) / 0.1, 0, 1)
    colour = _mix(_bgr(hue, 0.85, 0.62), _bgr(hue + rng.uniform(-0.1, 0.1), 0.95, 0.8), tail)
    patches = np.clip(3 * (mottle(along.shape, 16, rng) - 0.7), 0, 0.85)
    colour = _mix(colour, _bgr(hue + rng.uniform(0.2, 0.8), 0.8, 0.55), patches)
    colour = _mix(colour, _bgr(hue, 0.5, 0.12), tail * np.clip(2 * (mottle(along.shape, 5, rng) - 0.8), 0, 1))
    colour = _mix(colour, _bgr(0.12, 0.45, 0.36), np.clip((along - 0.24) / 0.2, 0, 0.8))

    if state == bodies.ROTTEN_TAIL:
        eaten = -0.42 - along + 0.035 * mottle(along.shape, 6, rng)
        colour = _mix(colour, _bgr(0.0, 0.8, 0.45), np.clip((eaten + 0.13) / 0.03, 0, 1))
        colour = _mix(colour, _bgr(0.1, 0.1, 0.95), np.clip((eaten + 0.08) / 0.03, 0, 1))
        opacity = opacity * np.clip(0.5 - eaten / 0.02, 0, 1)
    elif state == bodies.DEAD:
        colour = _mix(colour, _bgr(0.55, 0.06, 0.5), np.full(along.shape, 0.7))
    elif state == bodies.TURNED_OVER:
        belly = np.clip(2.5 * (1 - np.hypot((along - 0.15) / 0.3, across / 0.08)), 0, 1)
        colour = _mix(colour, _bgr(0.12, 0.15, 0.95), belly)

    roundness = np.sqrt(np.clip(1 - (across / (half_width + 0.005)) ** 2, 0, 1))
    fin_rays = 0.88 + 0.12 * np.cos(40 * np.arctan2(across, -0.1 - along))
    colour *= ((1 - tail) * (0.45 + 0.6 * roundness) + tail * fin_rays)[..., None]
    colour[np.hypot(along - 0.4, np.abs(across) - 0.048) < 0.02] = 15  # the eyes
    opacity = opacity * (1 - 0.1 * tail)
    drawn = np.dstack([colour * opacity[..., None], opacity]).astype(np.float32)
    size = [max(2, round(extent * length)) for extent in SKIN_SIZE]
    return np.asarray(cv2.resize(drawn, size, interpolation=cv2.INTER_AREA), np.float32)


def _bgr(hue: float, saturation: float, value: float) -> NDArray[np.float64]:
    return 255 * np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value)[::-1])


def _mix(
    under: NDArray[np.float64], over: NDArray[np.float64], share: NDArray[np.floating]
) -> NDArray[np.float64]:
    return under + (over - under) * share[..., None]
