"""The tracker: validation, then one call into a kernel."""

import math
from collections.abc import Mapping
from copy import deepcopy
from numbers import Real
from os import PathLike
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np
from numpy import ndarray

from fishtrack.appearance.frames import Appearance, Seen
from fishtrack.appearance.gallery import Gallery
from fishtrack.appearance.gallery_file import read_gallery
from fishtrack.common.clock import Clock
from fishtrack.common.inputs import FLOAT, ClassNames, as_array, as_image
from fishtrack.common.options import OptionError, check_choice, check_number
from fishtrack.errors import InputError
from fishtrack.health.state_filter import Merged, StateFilter
from fishtrack.health.states import DEAD, TURNED_OVER, states_of
from fishtrack.kernels.records import Floats, Image, Records
from fishtrack.kernels.rows import DET_INDEX, ID
from fishtrack.methods import METHODS
from fishtrack.methods.base import Setting
from fishtrack.tracks import UNKNOWN, Correction, LabelledTracks, Tracks

_new = object.__new__


class TrackedFrame(NamedTuple):
    """One frame as the method saw it: `rows` index into `dets`, which has one box for each fish."""

    time: float
    elapsed: float
    dets: Floats
    rows: Floats
    merged: Merged | None
    seen: Seen | None
    thumbnails: Records | None


class Tracker:
    """Gives each fish an id that it keeps from frame to frame.

    Args:
        method: "fish", "bytetrack" or "guppy".
        fps: Frames a second. It sets the clock unless `update` is given a time.
        count: The number of fish in a closed tank. Ids then run from 1 to `count`, and no further.
        classes: The detector's class names, in order. Names such as "dead" give each fish a `state`.
        states: The health state of each class name that is not understood as it is.
        gallery: A file from `tracker.gallery.save`, whose fish get their names back.
        preset: Named options: "croaker", for bytetrack.
        **options: The fields of `FishOptions`, `ByteTrackOptions` or `GuppyOptions`.
    """

    _time: float
    _clock: Clock
    _is_plain: bool  # whether a call without a frame needs nothing but the method

    def __init__(
        self,
        method: str = "fish",
        *,
        fps: float = 30.0,
        count: int | None = None,
        classes: ClassNames | None = None,
        states: Mapping[str, str] | None = None,
        gallery: str | PathLike[str] | None = None,
        preset: str | None = None,
        **options: Any,
    ) -> None:
        check_choice("method", method, METHODS)
        check_number("fps", fps, 1e-6, 1e6)
        if count is not None:
            check_number("count", count, 1, 1e6, whole=True)
        kind = METHODS[method]
        _refuse_misplaced(method, options)
        if preset is not None:
            check_choice(f"{method} preset", preset, kind.PRESETS)
            options = {**kind.PRESETS[preset], **options}
        if gallery is not None and not options.setdefault("appearance", True):
            raise OptionError("A gallery is matched by appearance, so it cannot go with appearance=False")
        self.method, self.fps, self.count = method, float(fps), count
        self.options = kind.OPTIONS.from_keywords(method, options)
        self._class_states = states_of(classes, states)
        has_states = any(state != UNKNOWN for state in self._class_states)
        still = sum(1 << i for i, state in enumerate(self._class_states[:63]) if state in (DEAD, TURNED_OVER))
        self._setting = Setting(self.fps, count, has_states, still)
        self._saved = None if gallery is None else read_gallery(gallery)
        self._lock = Lock()
        self.reset()

    def update(self, dets: Any, frame: Image | None = None, *, time: float | None = None) -> Tracks:
        """Take in one frame's detections, and return the fish in it.

        Args:
            dets: N rows of x1, y1, x2, y2[, score[, class]], an object with `xyxy` and `confidence`, or None.
                A row with NaN, infinity or no area is skipped, and counted in `skipped`.
            frame: The BGR or grey uint8 image that the boxes are in, for re-identification.
            time: In seconds. By default, 1 / fps after the last frame.

        Raises:
            InputError: The tracker is then as it was before the call.
        """
        # This is the library's hottest path, so the kernel checks what else `as_array` would.
        if type(dets) is not ndarray or dets.dtype is not FLOAT or dets.ndim != 2:
            dets = as_array(dets)
        self._lock.acquire()  # in half the time of a `with`
        try:
            if time is None:
                elapsed, clock = self._frame_time, self._clock
                time = self._time + elapsed
            else:
                time, elapsed, clock = self._read_clock(time)
            if self._is_plain and frame is None:
                if (rows := self._method.step(dets, elapsed, None)) is None:
                    rows = self._method.retry(as_array(dets), elapsed, None)
                tracks = _new(Tracks)
                tracks._table = rows
            else:
                tracks = self._update_fully(as_array(dets), frame, time, elapsed)
            self._time, self._is_started, self._clock = time, True, clock
        finally:
            self._lock.release()
        return tracks

    def label(self, track_id: int, name: str) -> None:
        """Name the fish that has this id. From the next frame on, `tracks.name` carries the name."""
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"A name must be some text, not {name!r}")
        with self._lock:
            last_id = self._method.scene.last_id
            if not (isinstance(track_id, Real) and track_id in range(1, last_id + 1)):
                raise InputError(
                    f"No fish has had the id {track_id!r}: {last_id} ids have been given out so far"
                )
            self._label(int(track_id), name)

    def reset(self) -> None:
        """Forget everything that was tracked. The next fish gets id 1."""
        options, has_states = self.options, self._setting.has_states
        with self._lock:
            self._method = METHODS[self.method](options, self._setting)
            self._appearance = Appearance(options.histogram_rules(), self._saved)
            self._state_filter = (
                StateFilter(self._class_states, options.priority_rule(), options.window)
                if has_states
                else None
            )
            self._frame_time = 1 / self.fps
            self._clock = Clock(self.fps)
            self._time = -self._frame_time  # so that the first frame is at 0
            self._is_started = False
            self._is_plain = not has_states and not self._method.NEEDS_FRAMES

    def copy(self) -> Self:
        return deepcopy(self)

    @property
    def gallery(self) -> Gallery:
        return self._appearance.gallery

    @property
    def skipped(self) -> int:
        """How many rows have been skipped so far, for NaN, infinity or no area."""
        return int(self._method.scene.skipped)

    @property
    def uses_frames(self) -> bool:
        """False if `update` would ignore its frame."""
        return self.options.appearance or self._method.NEEDS_FRAMES

    def _read_clock(self, time: Any) -> tuple[float, float, Clock]:
        """The time, the seconds since the last frame, and the clock to keep if this frame is accepted."""
        if not (isinstance(time, float | Real) and math.isfinite(time)):
            raise InputError(f"time must be a number of seconds, not {time!r}")
        time = float(time)
        if not self._is_started:
            return time, self._frame_time, self._clock
        if time < self._time:
            raise InputError(
                f"Time runs backwards, from {self._time} s to {time} s. For a new video, call reset()."
            )
        clock = self._clock.copy()
        return time, clock.step(time - self._time), clock

    def _update_fully(self, dets: Floats, frame: Image | None, time: float, elapsed: float) -> Tracks:
        """`update`, with the steps around the method that only some callers need."""
        method, gallery = self._method, self.gallery
        if frame is None and method.NEEDS_FRAMES:
            raise InputError(
                f"The {self.method} method compares pictures of the fish: call update(dets, frame)"
            )
        frame = as_image(frame) if frame is not None and self.uses_frames else None
        merged = self._state_filter.merge(dets) if self._state_filter else None
        dets = merged.dets if merged else dets
        if (rows := method.step(dets, elapsed, frame)) is None:
            rows = method.retry(dets, elapsed, frame)

        seen = None
        corrections: tuple[Correction, ...] = ()
        if frame is not None and self.options.appearance:
            seen = self._appearance.see(frame, dets, rows, elapsed)
            rows, old_ids = seen.rows, {new: old for old, new in seen.moves.items()}
            if old_ids:
                method.exchange_ids(seen.moves)
                new_ids = rows[:, ID].astype(np.int64).tolist()
                corrections = tuple(Correction(old_ids[new], new) for new in new_ids if new in old_ids)
        self._remember(
            TrackedFrame(
                time, elapsed, dets, rows, merged, seen, None if frame is None else method.thumbnails
            )
        )

        state = name = None
        if self._state_filter and merged:
            ids, indices = rows[:, ID].astype(np.int64), rows[:, DET_INDEX].astype(np.int64)
            method.scene.skipped += merged.skipped
            state = self._state_filter.states(ids, indices, merged, time, elapsed)
            rows[:, DET_INDEX] = np.append(merged.places, -1)[indices]
        if gallery.names:
            name = np.array([gallery.names.get(track_id, "") for track_id in rows[:, ID].tolist()], str)
            self._is_plain = False
        return LabelledTracks(rows, state, name, corrections)

    def _remember(self, step: TrackedFrame) -> None:
        """For a subclass that keeps the recording."""

    def _label(self, track_id: int, name: str) -> None:
        self._appearance.label(track_id, name)
        self._is_plain = False

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.method!r}, fps={self.fps:g}, count={self.count})"

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return deepcopy({name: value for name, value in vars(self).items() if name != "_lock"})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())


def _refuse_misplaced(method: str, options: Mapping[str, Any]) -> None:
    """Say where an option belongs that is another tracker's, or another method's."""
    if "frame_rate" in options:
        raise OptionError("There is no option 'frame_rate': give it as fps=")
    if method == "bytetrack" and "new_track_thresh" in options:
        raise OptionError("There is no option 'new_track_thresh': a new track needs track_thresh + 0.1")
    for name in options.keys() - METHODS[method].OPTIONS.names():
        if owner := next((other for other, kind in METHODS.items() if name in kind.OPTIONS.names()), None):
            raise OptionError(f"There is no {method} option {name!r}. It belongs to the {owner} method")
