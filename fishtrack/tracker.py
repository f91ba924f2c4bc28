"""The tracker: validation, then one call into a kernel."""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from threading import Lock
from typing import Any, Self

from fishtrack.detections import as_array
from fishtrack.errors import InputError
from fishtrack.kernels.records import Image
from fishtrack.methods import METHODS
from fishtrack.options import check_choice, check_number
from fishtrack.tracks import Tracks


class Tracker:
    """Gives each fish an id that it keeps from frame to frame."""

    def __init__(
        self,
        method: str = "fish",
        *,
        fps: float = 30.0,
        count: int | None = None,
        classes: Sequence[str] | None = None,
        states: Mapping[str, str] | None = None,
        preset: str | None = None,
        **options: Any,
    ) -> None:
        check_choice("method", method, METHODS)
        check_number("fps", fps, 1e-6, 1e6)
        if count is not None:
            check_number("count", count, 1, 1e6, whole=True)
        kind = METHODS[method]
        if preset is not None:
            check_choice(f"{method} preset", preset, kind.PRESETS)
            options = {**kind.PRESETS[preset], **options}
        self.method, self.fps, self.count = method, float(fps), count
        self.options = kind.OPTIONS.from_keywords(method, options)
        self.uses_frames = False
        self._lock = Lock()
        self.reset()

    def reset(self) -> None:
        self._method = METHODS[self.method](self.options, self.fps, self.count)
        self._time = math.nan

    @property
    def skipped(self) -> int:
        return int(self._method.scene.skipped)

    def update(self, dets: Any, frame: Image | None = None, *, time: float | None = None) -> Tracks:
        dets = as_array(dets)
        with self._lock:
            elapsed = 1 / self.fps
            if time is None:
                time = self._time + elapsed if self._time == self._time else 0.0
            elif time < self._time:
                raise InputError("time runs backwards")
            elif self._time == self._time:
                elapsed = time - self._time
            while (rows := self._method.step(dets, elapsed)) is None:
                self._method.recover(dets)
            self._time = time
        return Tracks(rows)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return deepcopy({name: value for name, value in vars(self).items() if name != "_lock"})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())

    def copy(self) -> Self:
        return deepcopy(self)
