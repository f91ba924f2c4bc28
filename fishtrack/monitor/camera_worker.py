"""The work for one camera: judge each picture, detect and track its fish, and raise events."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from fishtrack.common.inputs import as_rows
from fishtrack.common.options import check_choice
from fishtrack.detectors import Detector, InRegion
from fishtrack.errors import FishtrackError
from fishtrack.health.counts import UsualCount
from fishtrack.health.episodes import (
    MISSING,
    TOO_MANY,
    AlertRules,
    Change,
    Episode,
    Episodes,
    sees_every_fish,
)
from fishtrack.health.signs import MOTIONLESS, OFF_BALANCE
from fishtrack.health.states import DEAD, ROTTEN_TAIL, TURNED_OVER, states_of
from fishtrack.monitor.camera import STALL
from fishtrack.monitor.config import TankConfig, blaming
from fishtrack.monitor.database import Minute
from fishtrack.monitor.events import (
    CAMERA_KINDS,
    FAULT,
    LONGEST_NIGHT,
    UNFIT,
    Event,
    camera_detail,
    fish_detail,
    headline,
)
from fishtrack.monitor.image_quality import DARK, FROZEN, OFFLINE, VIEW_STATES, WATCHED, ImageQuality, Light
from fishtrack.monitor.snapshots import snapshot_of
from fishtrack.monitor.still_fish import StillFish, Template
from fishtrack.monitor.unexplained import has_unexplained_body
from fishtrack.tracks import Tracks
from fishtrack.video.frames import Frame, Image
from fishtrack.video.pipeline import take_step
from fishtrack.video.run.settings import Settings

_LONGEST_TURN = 10.0  # most seconds that one turn counts for, so that a pause of this program is no outage
_UNFIT_AFTER = 20.0  # seconds, in which a detector that is still learning may change its mind
_LOOK_PERIOD = 1.0  # seconds between two searches for the fish that have stopped
_WARM_UP_FRAMES = 33  # frames, for a detector that learns its scene
_EVERYWHERE = (0, 0, math.inf, math.inf)
_NO_TRACKS = Tracks(np.empty((0, 8)))
_KINDS = (
    DEAD,
    TURNED_OVER,
    ROTTEN_TAIL,
    "diseased",
    OFF_BALANCE,
    MOTIONLESS,
    MISSING,
    TOO_MANY,
    FROZEN,
    DARK,
    UNFIT,
)

_log = logging.getLogger(__name__)


@dataclass
class _Tally:
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(VIEW_STATES, 0.0))
    tracked: int = 0
    fish: int = 0
    unwell: int = 0
    delay: float = 0.0


class CameraWorker:
    """Takes a camera's frames, or the lack of them, and returns what the keeper should know.

    Args:
        load: gives a detector, and is called again for each new view.
        levels, light, usual, templates: what an earlier run left.

    Attributes:
        view_state: whether the fish are watched now, or why not.
    """

    def __init__(
        self,
        name: str,
        config: TankConfig,
        load: Callable[[], Detector],
        levels: Mapping[str, int] | None = None,
        light: Light | None = None,
        usual: UsualCount | None = None,
        templates: Iterable[Template] = (),
    ) -> None:
        self.name, self._config, self._load = name, config, load
        self._classes = getattr(load(), "classes", None) or None
        with blaming("states"):
            states = states_of(self._classes, config.states)
        with blaming("ignore"):
            for kind in config.ignore:
                check_choice("kind of alert", kind, dict.fromkeys([*_KINDS, *states]))
        self._settings = Settings(
            method=config.method,
            count=config.count if sees_every_fish(states) else None,
            preset=config.preset,
            states=config.states,
            gallery=config.gallery,
            options=config.options,
            refine=False,
        )
        rules = AlertRules(**{name: getattr(config, name) for name in AlertRules.names()})
        self._fish = Episodes(
            rules,
            states,
            count=config.count,
            ignore=config.ignore,
            levels=levels,
            usual=usual,
            has_pictures=True,
        )
        self._sees_every_fish, self._is_unfit = sees_every_fish(states), False
        self._still_fish = StillFish(templates if (levels or {}).get(MOTIONLESS) else ())
        self._looked_at = -math.inf
        rise_and_fall = {
            OFFLINE: (config.offline_after, 2 * config.offline_after),
            FROZEN: (0, config.clear_after),
            DARK: (LONGEST_NIGHT, config.clear_after),
            FAULT: (0, config.clear_after),
            UNFIT: (_UNFIT_AFTER, config.clear_after),
        }
        self._camera = {
            kind: Episode(rise, fall, (levels or {}).get(kind, 0))
            for kind, (rise, fall) in rise_and_fall.items()
            if kind not in config.ignore
        }
        self._quality = ImageQuality(night_vision=config.night_vision, usual=light)
        self.view_state, self._tally = OFFLINE, _Tally()
        self._first_shape: tuple[int, ...] = ()
        self._image: Image | None = None
        self._tracks = _NO_TRACKS
        self._now: float | None = None
        self._frame_at = -math.inf
        self._new_view(1, 1)

    @property
    def levels(self) -> dict[str, int]:
        """Each kind that is watched for, and what its episode stands at."""
        return {kind: episode.level for kind, episode in (self._fish.by_kind | self._camera).items()}

    @property
    def is_blind(self) -> bool:
        """A night is not blindness, and nor is a short rest of every fish."""
        is_frozen = self.view_state == FROZEN and self._quality.unchanged_for >= self._config.frozen_after
        return is_frozen or self.view_state in (OFFLINE, FAULT)

    @property
    def light(self) -> Light | None:
        return self._quality.usual

    @property
    def watched_for(self) -> list[str]:
        names = {} if self._fish.knows_balance else {OFF_BALANCE: f"{OFF_BALANCE} (still learning)"}
        return [
            *(names.get(kind, kind) for kind in self.levels if kind not in CAMERA_KINDS),
            "camera trouble",
        ]

    @property
    def usual(self) -> UsualCount:
        return self._fish.usual

    @property
    def templates(self) -> list[Template]:
        return self._still_fish.templates if self.levels.get(MOTIONLESS) else []

    @property
    def doubts(self) -> list[str]:
        """Why the fish cannot be called well, even if no episode is open."""
        if self._is_unfit:
            return [headline(UNFIT, 1)]
        if not self._sees_every_fish:
            return ["the model boxes only fish in trouble, so none was seen swimming"]
        if not self._fish.have_swum:
            return ["no fish was seen swimming"]
        doubts = [f"{headline(kind, count)} just now" for kind, count in self._fish.suspected.items()]
        if self._fish.are_fewer and not doubts:
            doubts.append("fewer fish are in view than usual")
        # With a count, a fish that the background has swallowed is missing.
        if not (doubts or self._config.count or self.levels.get(MOTIONLESS)) and has_unexplained_body(
            self._scene
        ):
            doubts.append(
                "something like a fish has lain still since the start (if it is none, give `count`)"
            )
        return doubts + ["the camera shows no usable picture just now"] * self.is_blind

    @property
    def _scene(self) -> Any:
        """What a detector that learns its view has learnt, else None."""
        detector = self._detector
        return getattr(detector.detector if isinstance(detector, InRegion) else detector, "scene", None)

    def warm_up(self) -> None:
        """Track a few drawn frames, so that no real one waits while kernels or the model are compiled."""
        detector, tracker = self._load(), self._settings.tracker(30, self._classes)
        Episodes(AlertRules(), has_pictures=True).update(
            Tracks(np.ones((1, 8))), 0.0, np.zeros((2, 2), np.uint8)
        )
        learns = hasattr(detector, "calibrate")
        if learns and detector is self._load():  # the real frames' detector must not learn this scene
            return
        for index in range(_WARM_UP_FRAMES if learns else 1):
            image = np.full((360, 640, 3), 200, np.uint8)
            for y in (100, 250):
                cv2.ellipse(image, (40 + 17 * index, y), (24, 7), 0, 0, 360, (40, 40, 40), cv2.FILLED)
            dets = as_rows(detector(image))
            take_step(Frame(index, index / 30, image), dets, tracker)

    def see(self, frame: Frame | None, clock: Callable[[], float], trouble: str = "") -> list[Event]:
        """Take a turn. `clock` is the frames' own, and `trouble` says why there might be no frame."""
        changes, before = [], self.view_state
        if frame is not None:
            try:
                changes = self._analyse(frame)
            except Exception as error:  # one camera's pictures must not end the watch over the others
                self.view_state, trouble = (
                    FAULT,
                    str(error) if isinstance(error, FishtrackError) else repr(error),
                )
        now = clock()
        seconds, self._now = 0.0 if self._now is None else min(now - self._now, _LONGEST_TURN), now
        if frame is not None:
            self._frame_at, self._tally.delay = now, max(self._tally.delay, now - frame.time)
        elif now - self._frame_at > STALL:
            self.view_state = OFFLINE
        if self.view_state != before and {self.view_state, before} & {
            OFFLINE,
            DARK,
        }:  # the others can flicker
            _log.info(
                "%s: %s", self.name, f"offline: {trouble}" if self.view_state == OFFLINE else self.view_state
            )
        self._tally.seconds[OFFLINE if self.view_state == FAULT else self.view_state] += seconds
        return [*map(self._fish_event, changes), *self._camera_events(seconds, trouble)]

    def close_minute(self, time: float, frames: int) -> Minute:
        """Sum up the turns since the last call, in which `frames` were received."""
        tally, self._tally = self._tally, _Tally()
        watched, dark, frozen, offline = (round(tally.seconds[view_state], 2) for view_state in VIEW_STATES)
        fish, delay = tally.fish / tally.tracked if tally.tracked else None, round(tally.delay, 3) or None
        return Minute(
            time, self.name, watched, dark, frozen, offline, frames, tally.tracked, fish, tally.unwell, delay
        )

    def snapshot(self, ids: Sequence[int] = ()) -> bytes | None:
        """The latest picture as a JPEG, with these fish marked, or all."""
        return None if self._image is None else snapshot_of(self._image, self._tracks, ids)

    def _analyse(self, frame: Frame) -> list[Change]:
        image, shape = frame.image, frame.image.shape
        self._first_shape = first = self._first_shape or shape
        if self._image is not None and shape != self._image.shape:
            _log.info("%s: the picture is now %dx%d", self.name, shape[1], shape[0])
            self._new_view(shape[1] / first[1], shape[0] / first[0])
        self._image, self._tracks = image, _NO_TRACKS
        detector = self._detector
        self.view_state = self._quality.judge(
            detector.crop(image) if isinstance(detector, InRegion) else image, frame.time
        )
        if self.view_state == DARK:
            self._fish.forget()  # fish that were falling asleep
        if self.view_state != WATCHED:
            return []
        self._tracks = take_step(frame, as_rows(detector(image)), self._tracker).tracks
        self._is_unfit = not getattr(self._scene, "is_fit", not self._is_unfit) and UNFIT in self._camera
        changes, tally = [] if self._is_unfit else self._judge(frame), self._tally
        tally.tracked, tally.fish = tally.tracked + 1, tally.fish + len(self._tracks)
        tally.unwell = max(tally.unwell, self._fish.unwell)
        return changes

    def _judge(self, frame: Frame) -> list[Change]:
        changes, fish = self._fish.update(self._tracks, frame.time, frame.image), self._fish
        # `still` is where the fish were at the latest check, and a motionless one is still there.
        if changes or frame.time - self._looked_at >= _LOOK_PERIOD:
            seconds, self._looked_at = min(frame.time - self._looked_at, _LONGEST_TURN), frame.time
            if self.levels.get(MOTIONLESS):
                boxes = self._still_fish.update(frame.image, fish.still, seconds)
                region = self._detector.region if isinstance(self._detector, InRegion) else _EVERYWHERE
                centres = (boxes[:, :2] + boxes[:, 2:]) / 2
                fish.found_again = boxes[((centres >= region[:2]) & (centres <= region[2:])).all(axis=1)]
            else:
                self._still_fish, fish.found_again = StillFish(), _NO_TRACKS.xyxy
        return changes

    def _new_view(self, across: float, down: float) -> None:
        """Start afresh, with pictures that are so many times the size of the first."""
        self._detector, self._tracker = self._load(), self._settings.tracker(30, self._classes)
        if self._config.roi:
            with blaming("roi"):
                region = np.multiply(self._config.roi, [across, down, across, down])
                self._detector = InRegion(self._detector, region.tolist())
        self._fish.forget()

    def _camera_events(self, seconds: float, trouble: str) -> Iterator[Event]:
        for kind, episode in self._camera.items():
            # A lone fish that often rests stills the picture too, so these seconds do not add up.
            is_brief = kind == FROZEN and not self.is_blind
            if kind == UNFIT and self.view_state != WATCHED:
                continue
            is_so = self._is_unfit if kind == UNFIT else self.view_state == kind and not is_brief
            if step := episode.update(int(is_so), seconds):
                detail = camera_detail(kind, trouble, self._config, self._image is not None)
                yield self._event(Change(kind, episode.level, step > 0), detail)

    def _fish_event(self, change: Change) -> Event:
        names = dict(zip(self._tracks.id.tolist(), self._tracks.name.tolist(), strict=True))
        return self._event(change, fish_detail(change, names, self._config, self.usual.fish))

    def _event(self, change: Change, detail: str) -> Event:
        has_risen = change.is_alert or change.is_told
        return Event(
            camera=self.name,
            kind=change.kind,
            level=change.level,
            is_alert=change.is_alert,
            title=f"{self.name}: {headline(change.kind, change.level)}",
            detail=detail if has_risen else "",
            snapshot=self.snapshot(change.ids) if has_risen else None,
        )
