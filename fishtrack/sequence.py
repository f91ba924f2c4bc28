"""Track a whole recording, and refine the tracks offline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise, repeat
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fishtrack.appearance.gallery import Gallery, Templates
from fishtrack.errors import InputError
from fishtrack.kernels.records import Floats, Image, Integers
from fishtrack.kernels.rows import AHEAD_Y, CENTRE_Y, DET_INDEX, ID
from fishtrack.methods.fish.motion import time_scale, usable_step
from fishtrack.methods.fish.parameters import FITTED
from fishtrack.methods.fish.scene_model import new_model
from fishtrack.refine.linking import Crossing, FrameProgress, link_again, list_crossings
from fishtrack.refine.recorder import Recorder
from fishtrack.refine.reidentification import Appearances, refine_by_appearance
from fishtrack.refine.smoothing import smooth_tracks
from fishtrack.refine.tracklets import Detections
from fishtrack.tracker import TrackedFrame, Tracker
from fishtrack.tracks import RefinedTracks, Tracks

__all__ = ["Crossing", "Recording", "Results", "track_sequence"]

_IN_VIEW = 0.5  # seconds from the end within which a fish counts as in view, for the gallery
_ONE_FISH = 0.85  # the accuracy below which an id may be two fish in turn, and is neither saved nor named


class Results(list[Tracks]):
    """One `Tracks` for each frame.

    Attributes:
        crossings: After refinement, where two ids may be swapped.
        gallery: After refinement, the descriptors and names that go with the refined ids.
        id_accuracy: After refinement with frames, the estimated share of each fish's boxes that have the
            right id. A fish that appearance could not judge is left out.
    """

    crossings: Sequence[Crossing] = ()
    gallery: Gallery | None = None
    id_accuracy: Mapping[int, float] = MappingProxyType({})


class Recording(Tracker):
    """A `Tracker` that remembers its detections, though not its frames, so that it can `refine` them."""

    @classmethod
    def to_refine(cls, *arguments: Any, **options: Any) -> "Recording":
        """For a caller that wants only the refined tracks. It saves time by correcting no live id."""
        recording = cls(*arguments, **options)
        recording._appearance.corrects = False
        return recording

    def reset(self) -> None:
        super().reset()
        self._is_plain = False
        self._recorder = Recorder()
        self._labels: list[tuple[int, int, str]] = []  # a frame, an id in it, and its name

    def refine(self, progress: FrameProgress | None = None) -> Results:
        """Return better tracks for every frame so far. `progress` gets the frames done and the total.

        It relinks and stitches tracklets, drops false positives, re-identifies fish, and smooths boxes.
        """
        with self._lock:
            recorder, limits, bodies = self._recorder, self.options.limits(), self._appearance.bodies
            if not recorder.times:
                return Results()
            frame_time = float(np.median(recorder.steps[1:])) if len(recorder.steps) > 1 else 1 / self.fps
            scale = time_scale(frame_time)
            models = new_model(FITTED, limits, self._setting.still_classes, usable_step(scale * frame_time))
            recorded, live = recorder.detections(scale), recorder.live
            linked = link_again(recorded, live, models, self.count, limits.least_score, progress)
            seen = (
                refine_by_appearance(
                    recorded,
                    linked,
                    recorder.snippets(bodies.open_snippets()),
                    bodies.quick,
                    self.count,
                    models[0].closedness,
                )
                if recorder.has_poses
                else None
            )
            linked = seen.linked if seen else linked
            gallery = self._name_fish(recorded, live["id"], linked.ids, seen)

            columns = (CENTRE_Y if seen else AHEAD_Y) + 1
            rows, starts = smooth_tracks(recorded, linked.links, linked.ids, models, columns)
            if seen:
                recorder.write_poses(rows)
            results = self._split(recorded, rows, starts, gallery.names, models[0].frame_time)
            results.crossings, results.gallery = list_crossings(linked, np.array(recorder.times)), gallery
            if seen:
                results.id_accuracy = seen.accuracy
            return results

    def _remember(self, step: TrackedFrame) -> None:
        time, elapsed, dets, rows, merged, seen, thumbnails = step
        if merged is not None:
            self._recorder.scores += merged.scores.tobytes()
        self._recorder.add(
            time, elapsed, self._method.camera, dets, rows, merged and merged.places, thumbnails, seen
        )

    def _label(self, track_id: int, name: str) -> None:
        super()._label(track_id, name)
        self._labels.append((len(self._recorder.times), self._recorder.uncorrected(track_id), name))

    def _name_fish(
        self, recorded: Detections, live_ids: Integers, ids: Integers, seen: Appearances | None
    ) -> Gallery:
        """The gallery of the refined ids. A live id's name goes to the fish of its latest box."""
        lately = recorded.starts[recorded.times.searchsorted(recorded.times[-1] - _IN_VIEW)]
        in_view = np.unique(ids if self.count else ids[lately:])
        known, templates, whiten = (
            (seen.ids, seen.templates, seen.whiten) if seen else (ids[:0], np.empty((0, 0)), np.empty((0, 0)))
        )
        if seen:
            doubtful = [fish for fish, share in seen.accuracy.items() if share < _ONE_FISH]
            is_one_fish = ~np.isin(known, doubtful if len(doubtful) > 1 else [])  # a swap takes two
            known, templates = known[is_one_fish], templates[is_one_fish]
        gallery = Gallery(partial(Templates, known, templates, in_view[in_view > 0], whiten), self._saved)
        gallery.recognise(known, templates, whiten)
        by_histogram = [
            (len(recorded.times), self._recorder.uncorrected(track_id), name)
            for track_id, name in self.gallery.names.items()
            if name in gallery.saved.fish and gallery.saved.fish[name].template is None
        ]
        for frame, track_id, name in [*by_histogram, *self._labels]:
            stop = recorded.starts[frame]
            found = np.flatnonzero((live_ids[:stop] == track_id) & (ids[:stop] > 0))
            if len(found):
                gallery.label(int(ids[found[-1]]), name)
        return gallery

    def _split(
        self, recorded: Detections, rows: Floats, starts: Integers, names: dict[int, str], frame_time: float
    ) -> Results:
        """Make a `Tracks` of each frame's rows, whose last column is so far a place in `recorded.boxes`."""
        detections = rows[:, DET_INDEX].astype(np.int64)
        rows[:, DET_INDEX] = np.where(detections < 0, -1, recorded.boxes["index"][detections])
        spans = [slice(*span) for span in pairwise(starts.tolist())]
        if self._state_filter is None and not names:
            return Results(Tracks(rows[span]) for span in spans)
        state_names: NDArray[np.str_] | None = None
        states = np.zeros(len(rows), np.uint8)
        if self._state_filter is not None:
            ids, scores = rows[:, ID].astype(np.int64), np.frombuffer(self._recorder.scores)
            state_names, states = self._state_filter.smoothed_states(ids, detections, scores, frame_time)
        return Results(RefinedTracks(rows[span], states[span], state_names, names) for span in spans)


def track_sequence(
    dets_per_frame: Iterable[Any],
    method: str = "fish",
    *,
    fps: float = 30.0,
    count: int | None = None,
    refine: bool = False,
    frames: Iterable[Image] | None = None,
    times: Iterable[float] | None = None,
    **options: Any,
) -> Results:
    """Track a recording, and return one `Tracks` for each frame.

    `frames` and `times`, if given, have one item for each frame. With `refine`, the whole recording is
    used to improve every frame: see `Recording.refine`. The other arguments are `Tracker`'s.
    """
    tracker = (Recording.to_refine if refine else Tracker)(method, fps=fps, count=count, **options)
    extras = {"frames": frames, "times": times}
    streams: dict[str, Iterator[Any]] = {
        name: repeat(None) if given is None else iter(given) for name, given in extras.items()
    }
    results = Results()
    for index, dets in enumerate(dets_per_frame):
        frame, time = next(streams["frames"], _ENDED), next(streams["times"], _ENDED)
        if frame is _ENDED or time is _ENDED:
            raise InputError(
                f"{'frames' if frame is _ENDED else 'times'} ends after {index} items, before dets_per_frame"
            )
        try:
            tracks = tracker.update(dets, frame, time=time)
        except InputError as error:
            raise InputError(f"Frame {index}: {error}") from None
        if not refine:
            results.append(tracks)
    for name, stream in streams.items():
        if next(stream, None) is not None:
            raise InputError(f"{name} has more items than dets_per_frame")
    return tracker.refine() if isinstance(tracker, Recording) else results


_ENDED: Any = object()
