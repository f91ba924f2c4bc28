"""The watch itself: the cameras take turns at one detector, and what comes of it is saved and sent."""

import datetime
import logging
import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from threading import Event as Flag
from threading import Thread

from pydantic import SecretStr

from fishtrack.detectors import Detector
from fishtrack.monitor import database
from fishtrack.monitor.camera import Camera
from fishtrack.monitor.config import CameraConfig, Config, blaming
from fishtrack.monitor.delivery import Courier, beat, targets_of
from fishtrack.monitor.events import CAMERA_KINDS, STORAGE, Event, daily_message
from fishtrack.monitor.journal import Journal
from fishtrack.monitor.sight import SIGHTS
from fishtrack.monitor.station import Station
from fishtrack.video.decoding import VideoFile
from fishtrack.video.run.settings import DetectorSettings

MINUTE = 60.0
_IDLE = 0.25  # seconds between turns when no camera has anything
_LAST_DELIVERIES = 5.0  # seconds for each target, at the end
_QUIET_STORAGE = 6 * 3600.0  # seconds between alerts, since a nearly full disk fails on and off

_log = logging.getLogger(__name__)


class Watch:
    """Checks a config, loads its model, and opens its record. Then call `run`, once.

    Args:
        detector: any callable from a BGR frame to boxes, in place of the config's. All cameras share it.
    """

    def __init__(self, config: Config, detector: Detector | None = None) -> None:
        self._config, self._shared = config, detector
        self._news, self._stopping = Flag(), Flag()
        self._decoder = ThreadPoolExecutor(1, "decoder")
        self._minute, self._storage_alerted = time.time(), -_QUIET_STORAGE
        targets = targets_of(config.alerts.notify)
        with blaming("detector"):
            self._load()
        self._journal = Journal(Path(config.folder), self._on_storage_trouble)
        try:
            self._posts = [self._post(name, camera) for name, camera in config.cameras.items()]
        except BaseException:
            self._journal.close()
            raise
        self._couriers = {target.name: Courier(target, self._on_sent) for target in targets}
        self._counted = {station.name: 0 for _, station in self._posts}
        self._day: defaultdict[str, dict[str, float]] = defaultdict(lambda: dict.fromkeys(SIGHTS, 0.0))

    def run(self) -> None:
        """Watch until `stop` is called, or until every source is a file that has ended."""
        try:
            self._begin()
            self._keep_watch()
        finally:
            self._close_minute().result()  # so that an alert about the disk is not too late
            self.close()

    def stop(self) -> None:
        """May be called from any thread."""
        self._stopping.set()

    def close(self) -> None:
        """Let go of the cameras and the record. `run` ends with this."""
        for camera, _ in self._posts:
            camera.stop()
        self._decoder.shutdown()
        for name, courier in self._couriers.items():
            if left := courier.stop(_LAST_DELIVERIES):
                _log.warning("%s has %d unsent, which the next start will send", name, left)
        self._journal.close()

    def _post(self, name: str, config: CameraConfig) -> tuple[Camera, Station]:
        camera, memory = Camera(config.source.get_secret_value(), self._news), self._journal.memory
        if camera.is_file:
            with blaming(f"cameras.{name}.source"):
                VideoFile(Path(config.source.get_secret_value()), fps=1)
        with blaming(f"cameras.{name}"):
            return camera, Station(name, config, self._load, memory.levels.get(name), memory.light.get(name))

    def _load(self) -> Detector:
        # It is not told the count, or it would split a fish in two to make up for a missing one.
        detector = self._shared or DetectorSettings(**self._config.detector.model_dump()).load(None)
        if not hasattr(detector, "calibrate"):  # one that learns its scene cannot be shared
            self._shared = detector
        return detector

    def _begin(self) -> None:
        journal, memory = self._journal, self._journal.memory
        kinds = {station.name: station.levels for _, station in self._posts}
        journal.write(*database.keep_only_episodes(kinds, memory), *self._expired())
        self._resend(memory.unsent)
        memory.unsent.clear()
        for _, station in self._posts:
            station.rehearse()
            fish_kinds = [kind for kind in station.levels if kind not in CAMERA_KINDS]
            _log.info("%s: watching for: %s", station.name, ", ".join([*fish_kinds, "camera trouble"]))
        _log.info("the record is %s", journal.path)
        if not self._couriers:
            _log.warning("nobody will be told: without an address to notify, alerts go only to this log")
        for camera, _ in self._posts:
            camera.start()

    def _resend(self, unsent: list[tuple[str, Event]]) -> None:
        """An alert whose target has left the config goes to all that there are now."""
        owed = {(target, event.id) for target, event in unsent}
        for target, event in unsent:
            if event.time < self._oldest_kept():
                continue
            if target in self._couriers:
                self._couriers[target].post(event)
            elif self._couriers:
                heirs = [name for name in self._couriers if (name, event.id) not in owed]
                owed.update((name, event.id) for name in heirs)
                moves = [database.add_to_outbox(event, name) for name in heirs]
                saved = self._journal.write(database.take_from_outbox(event, target), *moves)
                for name in heirs:
                    self._couriers[name].post(event, saved)

    def _keep_watch(self) -> None:
        self._minute = time.time()
        daily, beaten, heartbeat = self._next_daily(), -MINUTE, self._config.alerts.heartbeat
        while not self._stopping.is_set() and not all(camera.has_ended for camera, _ in self._posts):
            self._news.wait(_IDLE)
            self._news.clear()
            self._take_turns()
            if time.time() // MINUTE != self._minute // MINUTE:
                self._close_minute()
            if daily and datetime.datetime.now() >= daily:
                daily = self._next_daily()
                self._send_daily()
            if heartbeat and time.monotonic() - beaten >= MINUTE and self._is_working():
                beaten = time.monotonic()
                Thread(target=_beat, args=[heartbeat], name="heartbeat", daemon=True).start()

    def _take_turns(self) -> None:
        """A frame is taken only when the detector is free. Meanwhile the next camera's decoder catches up."""
        posts = [post for post in self._posts if not post[0].has_ended]
        for (camera, station), (following, _) in zip(posts, posts[1:] + posts[:1], strict=True):
            if (frame := camera.take()) is not None:
                self._decoder.submit(following.catch_up)
            for event in station.see(frame, time.monotonic, camera.trouble):
                self._announce(event)

    def _is_working(self) -> bool:
        """Whether trouble with the fish would be seen, and told."""
        is_seeing = not all(station.is_blind for _, station in self._posts)
        return is_seeing and not any(courier.failures for courier in self._couriers.values())

    def _announce(self, event: Event) -> None:
        _log.log(logging.WARNING if event.is_alert else logging.INFO, "%s. %s", event.title, event.detail)
        couriers = self._couriers if event.is_alert else {}
        saved = self._journal.write(*database.add_event(event, couriers))
        for courier in couriers.values():
            courier.post(event, saved)

    def _close_minute(self) -> Future[None]:
        start, self._minute = self._minute // MINUTE * MINUTE, time.time()
        rows, views = [], []
        for camera, station in self._posts:
            received = camera.received
            minute = station.close_minute(start, received - self._counted[station.name])
            self._counted[station.name] = received
            for sight in SIGHTS:
                self._day[station.name][sight] += getattr(minute, sight)
            rows.append(database.add_minute(minute))
            if minute.frames and not self._journal.trouble:  # pictures would pile up in memory
                views.append(database.set_view(station.name, self._minute, station.light, station.snapshot()))
        return self._journal.write(*self._expired(), *rows, *views)

    def _oldest_kept(self) -> float:
        return time.time() - self._config.keep_days * 86400

    def _expired(self) -> list[database.Statement]:
        return database.drop_before(self._oldest_kept())

    def _next_daily(self) -> datetime.datetime | None:
        if (hour := self._config.alerts.daily) is None:
            return None
        now = datetime.datetime.now()
        today = datetime.datetime.combine(now, hour)
        return today if today > now else today + datetime.timedelta(days=1)

    def _send_daily(self) -> None:
        self._close_minute()
        cameras = [(station.name, station.levels, self._day.pop(station.name)) for _, station in self._posts]
        self._announce(daily_message(cameras, is_recording=not self._journal.trouble))

    def _on_sent(self, event: Event, target: str) -> None:
        self._journal.write(database.take_from_outbox(event, target))

    def _on_storage_trouble(self, trouble: str) -> None:
        if time.monotonic() - self._storage_alerted >= _QUIET_STORAGE:
            self._storage_alerted = time.monotonic()
            detail = (
                f"Fishtrack {trouble}. Alerts continue, and the record catches up when it can be written."
            )
            self._announce(Event(kind=STORAGE, level=1, title="The record is not being saved", detail=detail))


def _beat(url: SecretStr) -> None:
    if failure := beat(url):
        _log.warning("the heartbeat failed: %s", failure)
