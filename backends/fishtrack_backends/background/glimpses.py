"""Look again where a fish of the last frame has gone missing.

A fish that turns end-on is a speck, and a dark one in front of something darker is light. Neither could pass
for a new fish, but one that was there a moment ago needs less proof. One that touches a splash or a hand
is lost in its blob, and shows again where only the most marked pixels count.
"""

import cv2
import numpy as np

from fishtrack.kernels.records import Floats, Image, Record, Records
from fishtrack_backends.background.blobs import Background, find_blobs
from fishtrack_backends.background.bodies import BODY, ESTABLISHED, Species
from fishtrack_backends.background.spots import Spot

_SCORE = 0.6
_REACH = 0.75  # fish lengths from where it was expected
_AREAS = (0.08, 2.0)  # of a typical fish's: the least and the most
_CORE, _LEAST_CORE = 0.8, 0.3  # shares of its contrast that mark its core, and of its area that this has
_LEAST_OUTLINE = 0.5  # with less, the background is out of date there
_LONGEST = 48  # frames on end


def with_glimpses(
    bodies: Records,
    dets: Floats,
    missing: Records,
    frame: Image,
    background: Background,
    species: Species,
    runs: Records,
) -> tuple[Records, Floats]:
    """The bodies and their detections, with those of the `missing` that can still be made out."""
    for body in missing[(missing["credit"] >= ESTABLISHED) & (missing["mirrored"] == 0)]:
        blobs = (_glimpse(body, dets, frame, background, species, runs, strict) for strict in (True, False))
        if (blob := next((each for each in blobs if each is not None), None)) is not None:
            for place, step, last in (("x", "dx", "last_x"), ("y", "dy", "last_y")):
                body[place], body[step] = blob[place], (body[step] + blob[place] - body[last]) / 2
            body["credit"], body["age"] = min(body["credit"], ESTABLISHED + _LONGEST) - 1, body["age"] + 1
            bodies = np.concatenate([bodies, [body]], dtype=BODY)
            dets = np.vstack([dets, [blob["x1"], blob["y1"], blob["x2"], blob["y2"], _SCORE, 0]])
    return bodies, dets


def _glimpse(
    body: Record,
    taken: Floats,
    frame: Image,
    background: Background,
    species: Species,
    runs: Records,
    strict: bool,
) -> Record | None:
    """The most marked patch near a body, outside the `taken` boxes.

    If `strict` it is a fish's core, and else darker or lighter by half the margin.
    """
    x, y, reach = int(body["x"]), int(body["y"]), _REACH * species.length
    if not (0 <= x < frame.shape[1] and 0 <= y < len(frame)):
        return None
    side = round(reach + species.length / 2)
    window = Spot(x, y, x, y, 0).window(side, side)
    left, top = window[1].start, window[0].start
    usual, core = background.margin[window], _CORE * species.contrast
    margin = np.asarray(cv2.convertScaleAbs(usual, beta=core) if strict else usual // 2, np.uint8)
    boxes = (taken[:, :4] - (left, top, left, top)).astype(int)
    for x1, y1, x2, y2 in boxes[((boxes[:, 2:] > 0) & (boxes[:, :2] < 2 * side)).all(axis=1)].tolist():
        margin[Spot(x1, y1, x2, y2, 0).window(1, 1)] = 255
    darker, lighter = background.darker or not strict, background.lighter or not strict
    near = Background(background.image[window].copy(), margin, darker, lighter, background.shade)
    least = species.area * (_LEAST_CORE if strict else _AREAS[0])
    blobs, _ = find_blobs(frame[window].copy(), near, least, species.build, runs, False)
    for name in ("x", "x1", "x2", "y", "y1", "y2"):
        blobs[name] += left if "x" in name else top
    nearness = 1 - np.hypot(blobs["x"] - body["x"], blobs["y"] - body["y"]) / reach
    may_be_it = (blobs["outline"] > _LEAST_OUTLINE) & (blobs["area"] < _AREAS[1] * species.area)
    merits = blobs["area"] * blobs["change"] * nearness * may_be_it
    return blobs[merits.argmax()] if merits.max(initial=0) > 0 else None
