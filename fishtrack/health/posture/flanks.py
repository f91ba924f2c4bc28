"""From above: how unlike a swimming fish's back a body looks. A flank is broader, and it or a belly paler.

A fish that looks like any of the tank's swimmers is normal, so an odd individual and a swap of ids are.
"""

import numpy as np

from fishtrack.common.id_table import IdTable
from fishtrack.kernels.records import Floats, Integers, Records, record

ODD = 3.5  # the oddness of a fish that shows its flank or belly
_MOST_OF_A_CUE = 2.8  # a shadow or a second fish broadens a body, and depth fades it: neither is odd alone
_LEAST_SPREAD = 0.1  # of a cue, which is the logarithm of a ratio
_SETTLED = 6  # samples that make a fish's first template
_MEMORY = 200  # samples, over which a template and the spreads follow a slow change
_ABSENT_KEPT = 50
_MOST_TEMPLATES = 200

# A build is the logs of the width, of the width over the length, of the BGR, and of that over the water's.
_WIDTHS, _COLOUR, _CONTRAST = slice(0, 2), slice(2, 5), slice(5, 8)
_FISH = record(id=np.int64, last_seen=float, samples=np.int64, template=(float, (8,)))


def builds_of(samples: Records) -> Floats:
    widths = np.log([samples["width"], samples["width"] / samples["length"]]).T
    return np.hstack((widths, samples["colour"], samples["colour"] - samples["water"]))


def oddness(builds: Floats, templates: Floats, spreads: Floats | float = _LEAST_SPREAD) -> Floats:
    """Each build's distance to the nearest of the templates, in spreads."""
    broader, faded, recoloured = np.moveaxis(_cues(builds[:, None], templates) / spreads, -1, 0)
    capped = np.clip([broader, faded], 0, _MOST_OF_A_CUE)
    return np.sqrt((capped**2).sum(axis=0) + recoloured**2).min(axis=1, initial=np.inf)


def _cues(builds: Floats, templates: Floats) -> Floats:
    """By how much a body is broader, has faded towards the water's colour, and has another colour besides."""
    change, contrast = builds - templates, templates[..., _CONTRAST]
    # A fish that comes nearer is only wider, and one that dives only shorter.
    broader = change[..., _WIDTHS].min(axis=-1)
    # A patch of light changes only the colour, and a patch of the bed only the contrast.
    colours = np.stack((change[..., _COLOUR], change[..., _CONTRAST]))
    strength = np.maximum((contrast**2).mean(axis=-1), 1e-9)
    lost = (-(colours * contrast).mean(axis=-1) / strength).clip(-1, 1)
    rest = colours + lost[..., None] * contrast
    rest -= rest.mean(axis=-1, keepdims=True).clip(None, 0)  # no flank is darker than its back
    paler = -(lost * np.sqrt(strength)) * np.sign(contrast.mean(axis=-1))
    recoloured = np.sqrt((rest**2).mean(axis=-1))
    return np.stack((broader, paler.min(axis=0), recoloured.min(axis=0)), axis=-1)


class Backs:
    """A template of each fish as it looked when it first swam, which follows only slow changes."""

    def __init__(self) -> None:
        self._table = IdTable(_FISH, _ABSENT_KEPT)
        self._spreads, self._measured = np.zeros(3), 0

    @property
    def is_learnt(self) -> bool:
        return bool((self._table.records["samples"] >= _SETTLED).any())

    def judge(self, ids: Integers, samples: Records, time: float) -> Floats:
        """The oddness of clean bodies of fish that have moved, or 0 for one that has no template yet."""
        places, builds = self._table.places(ids), builds_of(samples)
        fish, odd = self._table.records, np.zeros(len(ids))
        is_known, own = fish["samples"][places] >= _SETTLED, fish["template"][places]
        spreads, cues = np.maximum(self._spreads, _LEAST_SPREAD), _cues(builds, own)
        doubtful = np.flatnonzero(is_known & (np.linalg.norm(cues / spreads, axis=1) >= ODD))
        if len(doubtful):
            others = fish["template"][fish["samples"] >= _SETTLED][:_MOST_TEMPLATES]
            odd[doubtful] = [oddness(builds[[k]], np.vstack((own[k], others)), spreads)[0] for k in doubtful]
        if len(usual := np.abs(cues[is_known & (odd < ODD)])):
            self._measured = min(self._measured + 1, _MEMORY)
            self._spreads += (np.sqrt(np.pi / 2) * usual.mean(axis=0) - self._spreads) / self._measured
        fish["last_seen"][places] = time
        fish["samples"][places] += 1
        # Once it is settled, a template must not chase a fish that takes a few seconds to roll over.
        rates = np.where(is_known, (odd < ODD) / _MEMORY, 1 / fish["samples"][places])
        fish["template"][places] += rates[:, None] * (builds - own)
        return odd
