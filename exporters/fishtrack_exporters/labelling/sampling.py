"""Chooses varied frames from all over a source."""

from collections.abc import Iterator
from itertools import groupby

import cv2
import numpy as np
from numpy.typing import NDArray

from fishtrack_exporters.datasets.records import Image
from fishtrack_exporters.labelling.sources import Burst, Source

_CANDIDATES = 3  # bursts from which each one is chosen
_THUMBNAIL = (48, 32)
_LEAST_RANGE = 12  # grey levels; a picture with less is blank, as when the lights are off


def varied_bursts(source: Source, frames: int) -> Iterator[tuple[float, Burst]]:
    """About `frames` frames: from each stretch of the source, the burst that is least like those before it.

    Each comes with its place in the source, from 0 to 1.
    """
    count = max(1, frames // source.burst)
    chosen: list[NDArray[np.float32]] = []
    seen = set()

    def novelty(candidate: tuple[float, Burst]) -> float:
        thumbnail = _thumbnail(candidate[1][0].image)
        return min((float(np.square(thumbnail - other).mean()) for other in chosen), default=0)

    def is_of_use(candidate: tuple[float, Burst]) -> bool:
        """Not blank, and no repeat, as from a frozen camera or a second seek to one key frame."""
        image = candidate[1][0].image
        is_new = (digest := hash(image.tobytes())) not in seen
        seen.add(digest)
        grey = cv2.blur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (3, 3))
        return is_new and int(np.ptp(grey)) >= _LEAST_RANGE

    candidates = filter(is_of_use, source.bursts(count * _CANDIDATES))
    for _, stretch in groupby(candidates, lambda candidate: int(candidate[0] * count + 1e-9)):
        place, burst = max(stretch, key=novelty)
        chosen.append(_thumbnail(burst[0].image))
        yield place, burst


def _thumbnail(image: Image) -> NDArray[np.float32]:
    return cv2.resize(image, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32)
