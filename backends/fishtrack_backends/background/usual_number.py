"""The number of fish that are usually in view, and whether the water is calm enough for it to change."""

from collections import deque
from statistics import median_high

_REMEMBERED = 256  # frames over which the number is taken
_RENEW_EVERY = 16  # frames
_SETTLING = 12  # frames for which the water still counts as rough, at most
_LONGEST_SPLASH = 512  # frames of rough water, after which the number of fish may have changed


class UsualNumber:
    """In each frame, call `settle` before the fish are counted, and `note` after."""

    def __init__(self) -> None:
        self._numbers: deque[int] = deque(maxlen=_REMEMBERED)
        self._median = self._frames = self._settling = self._rough_for = 0

    @property
    def fish(self) -> int:
        """0 if it is not known."""
        return self._median if self._rough_for < _LONGEST_SPLASH else 0

    def settle(self, is_calm: bool) -> bool:
        """Whether the water has settled. The last of a hand, as it leaves, is as small as a fish."""
        self._settling = max(self._settling - 1, 0) if is_calm else min(self._settling + 1, _SETTLING)
        self._rough_for = self._rough_for + 1 if self._settling else 0
        return not self._settling

    def note(self, fish: int, are_apart: bool) -> None:
        """Only a frame with settled water and no fish that touch shows their number."""
        self._frames += 1
        if are_apart and not self._settling:
            self._numbers.append(fish)
        if self._numbers and self._frames % _RENEW_EVERY == 0:
            self._median = median_high(self._numbers)
