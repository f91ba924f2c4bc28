"""What happened, in words for the keeper."""

import datetime
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fishtrack.common.display import as_span
from fishtrack.health.episodes import MISSING, TOO_MANY, Change
from fishtrack.health.signs import MOTIONLESS, OFF_BALANCE
from fishtrack.health.states import is_disease
from fishtrack.monitor.config import TankConfig
from fishtrack.monitor.image_quality import DARK, FROZEN, OFFLINE, WATCHED

FAULT, UNFIT, STORAGE, DAILY, TEST = "fault", "needs a model", "storage", "daily", "test"
CAMERA_KINDS = (OFFLINE, FROZEN, DARK, FAULT, UNFIT)
WELL, NOT_WELL, NOT_JUDGED = "All is well", "Not all is well", "Not all could be judged"
NEVER_IN_SIGHT = "the fish were never in sight"
LONGEST_NIGHT = 18 * 3600.0

_MOST_NAMED = 10
_HEADLINES = {
    OFFLINE: "the camera is offline",
    FROZEN: "nothing moves in the picture",
    DARK: "it has been dark for too long",
    FAULT: "the pictures cannot be analysed",
    UNFIT: "this view needs a model",
    TOO_MANY: "too many fish are unwell",
    MISSING: "{count} fish cannot be found",
    MOTIONLESS: "{count} fish {have} stopped moving",
}
_ENDINGS = {
    OFFLINE: "the camera is back",
    FROZEN: "the picture moves again",
    DARK: "the light is back",
    FAULT: "the pictures are analysed again",
    UNFIT: "the fish can be told from the tank again",
    TOO_MANY: "fewer fish are unwell",
    MISSING: "no fish is missing any more",
}


@dataclass(frozen=True, kw_only=True)
class Event:
    """`level` is what the episode of this camera and kind stands at from now on. Only alerts are sent."""

    camera: str = ""
    kind: str
    level: int = 0
    is_alert: bool = True
    title: str
    detail: str = ""
    snapshot: bytes | None = field(default=None, repr=False)
    time: float = field(default_factory=time.time)
    id: str = field(default_factory=lambda: secrets.token_hex(8))  # not the database's, which may be full

    @property
    def body(self) -> str:
        """It repeats the title, which some services drop, and gives the time, since delivery may be late."""
        return "\n".join(filter(None, [f"{self.title}.", self.detail, as_date(self.time)]))


def as_date(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def headline(kind: str, count: int) -> str:
    """What a kind of episode that concerns `count` fish is called."""
    have, look = ("has", "looks") if count == 1 else ("have", "look")
    if not count:
        return _ENDINGS.get(kind, f"no fish is seen as {kind} any more")
    if kind in _HEADLINES:
        return _HEADLINES[kind].format(count=count, have=have)
    if is_disease(kind) and kind not in ("diseased", OFF_BALANCE):
        return f"{count} fish {have} signs of {kind}"
    return f"{count} fish {look} {kind}"


def fish_detail(change: Change, names: Mapping[int, str], config: TankConfig, usual: float) -> str:
    """What was seen, and of which fish."""
    fish = [names.get(fish) or f"id {fish}" for fish in change.ids[:_MOST_NAMED]]
    who = f"Fish: {', '.join(fish)}{', ...' if len(change.ids) > _MOST_NAMED else '.'}" if fish else ""
    expected = config.count or f"the usual {usual:.0f}"
    how = {
        TOO_MANY: f"There are {change.count}, and the limit is {config.too_many}.",
        MISSING: f"Fewer than {expected} were seen for {as_span(config.missing_after)}.",
        OFF_BALANCE: f"Belly-up, on end or on its side for {as_span(config.sustain)}.",
        MOTIONLESS: f"Not seen to swim for {as_span(config.motionless_after)}.",
    }
    return f"{how.get(change.kind, '')} {who}".strip()


def camera_detail(kind: str, cause: str, config: TankConfig, has_picture: bool) -> str:
    if kind == FROZEN:
        span = as_span(config.frozen_after)
        return f"For {span}, either the camera has been frozen or no fish has moved at all."
    if kind == UNFIT:
        return "Without one, the fish cannot be told from plants or ripples, and are not judged."
    if kind == DARK:
        return f"The fish have been out of sight for {as_span(LONGEST_NIGHT)}. Has a lamp failed?"
    last = " The snapshot is the last picture that came." if kind == OFFLINE and has_picture else ""
    return f"The fish are not being watched. The cause: {cause.rstrip('.')}.{last}"


class CameraStatus(NamedTuple):
    """Its episodes' `levels`, its `seconds` in each view state, and why its fish cannot be called well."""

    name: str
    levels: Mapping[str, int]
    seconds: Mapping[str, float]
    doubts: Sequence[str] = ()

    @property
    def concerns(self) -> list[str]:
        return [headline(kind, level) for kind, level in self.levels.items() if level]

    @property
    def unjudged(self) -> Sequence[str]:
        if not (watched := self.seconds.get(WATCHED, 0)):
            return [NEVER_IN_SIGHT]
        is_brief = watched < self.seconds.get(OFFLINE, 0)
        return [*self.doubts, *["the camera was offline for longer than it was watched"] * is_brief]

    @property
    def finding(self) -> str:
        unjudged = [reason for reason in self.unjudged if reason not in self.concerns]
        doubt = [f"could not be judged, as {' and '.join(unjudged)}"] if unjudged else []
        return f"{self.name}: {'; '.join(self.concerns + doubt) or 'nothing wrong'}"


def daily_message(cameras: Sequence[CameraStatus], *, is_recording: bool) -> Event:
    """The cameras' `seconds` are those since the last message."""
    lines = [] if is_recording else ["The record cannot be written."]
    for camera in cameras:
        spans = ", ".join(f"{state} {as_span(span)}" for state, span in camera.seconds.items() if span >= 1)
        lines.append(camera.finding + (f" ({spans})." if spans else "."))
    if not is_recording or any(camera.concerns or NEVER_IN_SIGHT in camera.unjudged for camera in cameras):
        title = NOT_WELL
    else:
        title = NOT_JUDGED if any(camera.unjudged for camera in cameras) else WELL
    return Event(kind=DAILY, level=title != WELL, title=title, detail="\n".join(lines))
