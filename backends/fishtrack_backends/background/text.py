"""Find a clock or a counter that is burnt into the picture, so that its digits are not taken for fish."""

from collections.abc import Sequence

import numpy as np

from fishtrack.kernels.records import Image
from fishtrack_backends.background.spots import Spot, marks

_LEAST_GLYPHS = 3
_HEIGHTS = (6, 1 / 6)  # of a glyph: the least in pixels, and the most as a share of the frame
_WIDEST_GAP = 1.6  # heights of a glyph: room for a colon or a space
_SAMPLES = 3
_MOST_SPOTS = 48

Box = tuple[int, int, int, int]


def text_mask(stack: Sequence[Image], spots: Sequence[Spot]) -> Image:
    """255 over each line of text in which something changes, with the digits that have yet to change."""
    mask = np.zeros_like(stack[0])
    samples = [stack[index] for index in np.linspace(0, len(stack) - 1, _SAMPLES + 2, dtype=int)[1:-1]]
    for spot in spots[:_MOST_SPOTS]:
        is_new = not mask[spot.window(0, 0)].all()
        if is_new and _HEIGHTS[0] <= spot.y2 - spot.y1 <= _HEIGHTS[1] * len(mask):
            for darker in (True, False):
                if line := _lasting_line(samples, spot, darker):
                    x1, y1, x2, y2 = line
                    pad = 2 + (y2 - y1) // 6  # pixels, for an outline and the ringing of compression
                    mask[Spot(min(x1, spot.x1), y1, max(x2, spot.x2), y2, 0).window(3 * pad, pad)] = 255
    return mask


def _lasting_line(samples: Sequence[Image], spot: Spot, darker: bool) -> Box | None:
    """The line through a spot, if most samples have it at one height. Fish line up only by chance."""
    lines: list[Box] = []
    for tried, sample in enumerate(samples):
        if tried - len(lines) > len(samples) // 2:
            return None
        lines += filter(None, [_line(sample, spot, darker)])
    if len(lines) <= len(samples) // 2 or np.ptp(lines, axis=0)[1::2].max() > 2 + (spot.y2 - spot.y1) / 10:
        return None
    return (*np.min(lines, axis=0)[:2].tolist(), *np.max(lines, axis=0)[2:].tolist())


def _line(sample: Image, spot: Spot, darker: bool) -> Box | None:
    """The box of a row of marks through the spot that share their top and their bottom."""
    rows, _ = spot.window(0, spot.y2 - spot.y1)
    x, y, width, height, _ = marks(sample[rows], spot.level, darker)[1][1:].T
    is_glyph = (y > 0) & (y + height < len(sample[rows])) | (rows.start == 0) | (rows.stop >= len(sample))
    is_glyph &= (height >= max(_HEIGHTS[0], (spot.y2 - spot.y1) / 2)) & (width < 2 * height)
    y = y + rows.start
    changing = is_glyph & (x < spot.x2) & (x + width > spot.x1) & (y < spot.y2) & (y + height > spot.y1)
    if not changing.any():
        return None
    own = int(np.argmax(height * changing))
    top, bottom, slack = y[own], y[own] + height[own], 1 + height[own] // 10
    level = np.flatnonzero(is_glyph & (abs(y - top) <= slack) & (abs(y + height - bottom) <= slack))
    level = level[np.argsort(x[level])]
    gaps = x[level][1:] - (x + width)[level][:-1]
    words = np.split(level, 1 + np.flatnonzero(gaps > _WIDEST_GAP * height[own]))
    line = next(word for word in words if own in word)
    return (x[line[0]], top, (x + width)[line].max(), bottom) if len(line) >= _LEAST_GLYPHS else None
