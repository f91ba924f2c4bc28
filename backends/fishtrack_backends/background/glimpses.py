"""Look again, and less strictly, where a fish of the last frame has gone missing.

A fish that turns end-on is a speck, and a dark one in front of something darker is light. Neither could pass
for a new fish, but one that was there a moment ago needs less proof.
"""

import numpy as np

from fishtrack.kernels.records import Floats, Image, Record, Records
from fishtrack_backends.background.blobs import Background, find_blobs
from fishtrack_backends.background.bodies import BODY, ESTABLISHED, Species
from fishtrack_backends.background.spots import Spot

_SCORE = 0.6
_REACH = 0.75  # fish lengths from where it was expected
_AREAS = (0.08, 2.0)  # of a typical fish's: the least and the most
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
        if (blob := _glimpse(body, dets, frame, background, species, runs)) is not None:
            for place, step, last in (("x", "dx", "last_x"), ("y", "dy", "last_y")):
                body[place], body[step] = blob[place], (body[step] + blob[place] - body[last]) / 2
            body["credit"], body["age"] = min(body["credit"], ESTABLISHED + _LONGEST) - 1, body["age"] + 1
            bodies = np.concatenate([bodies, [body]], dtype=BODY)
            dets = np.vstack([dets, [blob["x1"], blob["y1"], blob["x2"], blob["y2"], _SCORE, 0]])
    return bodies, dets


def _glimpse(
    body: Record, taken: Floats, frame: Image, background: Background, species: Species, runs: Records
) -> Record | None:
    """The most marked patch near a body, darker or lighter by half the margin, outside the `taken` boxes."""
    x, y, reach = int(body["x"]), int(body["y"]), _REACH * species.length
    if not (0 <= x < frame.shape[1] and 0 <= y < len(frame)):
        return None
    side = round(reach + species.length / 2)
    window = Spot(x, y, x, y, 0).window(side, side)
    left, top, margin = window[1].start, window[0].start, background.margin[window] // 2
    boxes = (taken[:, :4] - (left, top, left, top)).astype(int)
    for x1, y1, x2, y2 in boxes[((boxes[:, 2:] > 0) & (boxes[:, :2] < 2 * side)).all(axis=1)].tolist():
        margin[Spot(x1, y1, x2, y2, 0).window(1, 1)] = 255
    lenient = Background(background.image[window].copy(), margin, True, True, background.shade)
    blobs, _ = find_blobs(frame[window].copy(), lenient, _AREAS[0] * species.area, species.build, runs, False)
    for name in ("x", "x1", "x2", "y", "y1", "y2"):
        blobs[name] += left if "x" in name else top
    nearness = 1 - np.hypot(blobs["x"] - body["x"], blobs["y"] - body["y"]) / reach
    may_be_it = (blobs["outline"] > _LEAST_OUTLINE) & (blobs["area"] < _AREAS[1] * species.area)
    merits = blobs["area"] * blobs["change"] * nearness * may_be_it
    return blobs[merits.argmax()] if merits.max(initial=0) > 0 else None
