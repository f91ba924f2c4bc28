"""The watch itself: the cameras take turns at one detector, and what comes of it is saved and sent."""

import datetime
import json
import logging
import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Event as Flag
from threading import Thread

from pydantic import SecretStr

from fishtrack.common.display import as_clock
from fishtrack.detectors import Detector
from fishtrack.monitor import database
from fishtrack.monitor.camera import Camera
from fishtrack.monitor.camera_worker import CameraWorker
from fishtrack.monitor.clocks import RecordingClock, SystemClock
from fishtrack.monitor.config import CameraConfig, Config, blaming
from fishtrack.monitor.database_writer import DatabaseWriter
from fishtrack.monitor.events import STORAGE, CameraStatus, Event, daily_message
from fishtrack.monitor.image_quality import VIEW_STATES
from fishtrack.monitor.notifier import Notifier, beat, targets_of
from fishtrack.monitor.recording import Recording, open_video, start_of
from fishtrack.video.decoding import VideoFile
from fishtrack.video.run.settings import DetectorSettings

MINUTE = 60.0
_IDLE = 0.25  # seconds between turns when no camera has anything
_LONGEST_DAY = datetime.timedelta(hours=25)
_LAST_DELIVERIES = 5.0  # seconds for each target, at the end
_QUIET_STORAGE = 6 * 3600.0  # seconds between alerts, since a nearly full disk fails on and off

_log = logging.getLogger(__name__)


class Watch:
    """Checks a config, loads its model, and opens its record. Then call `run`, once.

    Args:
        detector: any callable from a BGR frame to boxes, in place of the config's. All cameras share it.
        fast: play the sources, which must be videos, as fast as every frame can be tracked.
    """

    def __init__(self, config: Config, detector: Detector | None = None, *, fast: bool = False) -> None:
        self._config, self._shared = config, detector
        self._videos: dict[str, VideoFile] = {}
        for name, camera in config.cameras.items() if fast else ():
            with blaming(f"cameras.{name}.source"):
                self._videos[name] = open_video(camera.source.get_secret_value())
        self._news, self._stopping = Flag(), Flag()
        self._decoder = ThreadPoolExecutor(1, "decoder")
        self._storage_alerted = -_QUIET_STORAGE
        targets = targets_of(config.alerts.notify)
        with blaming("detector"):
            self._load()
        self._writer = DatabaseWriter(Path(config.folder), self._on_storage_trouble)
        try:
            until = self._writer.memory.until
            starts = [max(start_of(video), until or 0) for video in self._videos.values()]
            self._clock = RecordingClock(min(starts)) if fast else SystemClock(until)
            self._minute = self._started = self._clock.unix()
            self._workers = [self._worker(name, camera) for name, camera in config.cameras.items()]
        except BaseException:
            self._writer.close()
            raise
        self._notifiers = {target.name: Notifier(target, self._on_sent) for target in targets}
        self._counted = {worker.name: 0 for _, worker in self._workers}
        self._day: defaultdict[str, dict[str, float]] = defaultdict(lambda: dict.fromkeys(VIEW_STATES, 0.0))

    def run(self) -> None:
        """Watch until `stop` is called, or until every source is a file that has ended."""
        try:
            self._begin()
            self._keep_watch()
            if self._videos:
                verdict = self._verdict()
                _log.info("%s. %s", verdict.title, verdict.detail)
        finally:
            self._close_minute().result()  # so that an alert about the disk is not too late
            self.close()

    def stop(self) -> None:
        """May be called from any thread."""
        self._stopping.set()

    def close(self) -> None:
        """Let go of the cameras and the record. `run` ends with this."""
        for camera, _ in self._workers:
            camera.stop()
        self._decoder.shutdown()
        for name, notifier in self._notifiers.items():
            if left := notifier.stop(_LAST_DELIVERIES):
                _log.warning("%s has %d unsent, which the next start will send", name, left)
        self._writer.close()

    def _worker(self, name: str, config: CameraConfig) -> tuple[Camera | Recording, CameraWorker]:
        with blaming(f"cameras.{name}.source"):
            camera, memory = self._open(name, config.source.get_secret_value()), self._writer.memory
        is_same_view = memory.settings.get(name, self._settings_of(name)) == self._settings_of(name)
        usual = memory.usual.get(name) if is_same_view else None
        learnt = memory.light.get(name), usual, memory.templates.get(name, ())
        with blaming(f"cameras.{name}"):
            return camera, CameraWorker(name, config, self._load, memory.levels.get(name), *learnt)

    def _settings_of(self, name: str) -> str:
        """Those that decide how many of a camera's fish are seen."""
        model = Path(self._config.detector.model or "background").name
        return json.dumps({"model": model, "roi": self._config.cameras[name].roi})

    def _open(self, name: str, source: str) -> Camera | Recording:
        if isinstance(self._clock, RecordingClock):
            return Recording(self._videos[name], self._clock)
        if (camera := Camera(source, self._news)).is_file:
            VideoFile(Path(source), fps=1)
        return camera

    def _load(self) -> Detector:
        # It is not told the count, or it would split a fish in two to make up for a missing one.
        detector = self._shared or DetectorSettings(**self._config.detector.model_dump()).load(None)
        if not hasattr(detector, "calibrate"):  # one that learns its scene cannot be shared
            self._shared = detector
        return detector

    def _begin(self) -> None:
        writer, memory = self._writer, self._writer.memory
        kinds = {worker.name: worker.levels for _, worker in self._workers}
        writer.write(*database.keep_only_episodes(kinds, memory), *self._expired())
        self._resend(memory.unsent)
        memory.unsent.clear()
        for _, worker in self._workers:
            worker.warm_up()
            _log.info("%s: watching for: %s", worker.name, ", ".join(worker.watched_for))
        _log.info("the record is %s", writer.path)
        if not self._notifiers and not self._videos:
            _log.warning("nobody will be told: without an address to notify, alerts go only to this log")
        for camera, _ in self._workers:
            camera.start()

    def _resend(self, unsent: list[tuple[str, Event]]) -> None:
        """An alert whose target has left the config goes to all that there are now."""
        owed = {(target, event.id) for target, event in unsent}
        for target, event in unsent:
            if event.time < self._oldest_kept():
                continue
            if target in self._notifiers:
                self._notifiers[target].post(event)
            elif self._notifiers:
                heirs = [name for name in self._notifiers if (name, event.id) not in owed]
                owed.update((name, event.id) for name in heirs)
                moves = [database.add_to_outbox(event, name) for name in heirs]
                saved = self._writer.write(database.take_from_outbox(event, target), *moves)
                for name in heirs:
                    self._notifiers[name].post(event, saved)

    def _keep_watch(self) -> None:
        self._minute = self._started = self._clock.unix()
        daily, beaten, heartbeat = self._next_daily(), -MINUTE, self._config.alerts.heartbeat
        while not self._stopping.is_set() and not all(camera.has_ended for camera, _ in self._workers):
            self._wait()
            self._take_turns()
            if (now := self._clock.unix()) // MINUTE != self._minute // MINUTE:
                self._close_minute()
            if daily and (left := daily - datetime.datetime.fromtimestamp(now)) <= datetime.timedelta():
                daily = self._next_daily()
                self._announce(self._verdict())
            elif daily and left > _LONGEST_DAY:  # the clock was put back
                daily = self._next_daily()
            if heartbeat and time.monotonic() - beaten >= MINUTE and self._is_working():
                beaten = time.monotonic()
                Thread(target=_beat, args=[heartbeat], name="heartbeat", daemon=True).start()

    def _wait(self) -> None:
        """For the next frame of any camera."""
        if isinstance(clock := self._clock, RecordingClock):
            due = min(camera.due for camera, _ in self._workers if isinstance(camera, Recording))
            clock.played = max(min(due, clock.played + _IDLE), clock.played)
        else:
            self._news.wait(_IDLE)
            self._news.clear()

    def _take_turns(self) -> None:
        """A frame is taken only when the detector is free. Meanwhile the next camera's decoder catches up."""
        workers = [post for post in self._workers if not post[0].has_ended]
        for (camera, worker), (following, _) in zip(workers, workers[1:] + workers[:1], strict=True):
            if (frame := camera.take()) is not None:
                self._decoder.submit(following.catch_up)
            for event in worker.see(frame, self._clock.steady, camera.trouble):
                self._announce(event, *database.set_still_fish(worker.name, worker.templates))

    def _is_working(self) -> bool:
        """Whether trouble with the fish would be seen, and told."""
        is_seeing = not all(worker.is_blind for _, worker in self._workers)
        return is_seeing and not any(notifier.failures for notifier in self._notifiers.values())

    def _announce(self, event: Event, *with_it: database.Statement) -> None:
        place = f"At {as_clock(self._clock.steady())} of the recording." if self._videos else ""
        event = replace(event, time=self._clock.unix(), detail=f"{event.detail} {place}".strip())
        _log.log(logging.WARNING if event.is_alert else logging.INFO, "%s. %s", event.title, event.detail)
        notifiers = self._notifiers if event.is_alert else {}
        saved = self._writer.write(*database.add_event(event, notifiers), *with_it)
        for notifier in notifiers.values():
            notifier.post(event, saved)

    def _close_minute(self) -> Future[None]:
        start, self._minute = self._minute // MINUTE * MINUTE, self._clock.unix()
        rows, views = [database.set_run(self._started, self._minute, is_fast=bool(self._videos))], []
        for camera, worker in self._workers:
            received = camera.received
            minute = worker.close_minute(start, received - self._counted[worker.name])
            self._counted[worker.name] = received
            for view_state in VIEW_STATES:
                self._day[worker.name][view_state] += getattr(minute, view_state)
            rows.append(database.add_minute(minute))
            rows.append(
                database.set_tank(worker.name, self._minute, worker.watched_for, worker.doubts, worker.usual)
            )
            rows.append(database.set_settings(worker.name, self._settings_of(worker.name)))
            if minute.frames and not self._writer.trouble:  # pictures would pile up in memory
                views.append(database.set_view(worker.name, self._minute, worker.light, worker.snapshot()))
                views += database.set_still_fish(worker.name, worker.templates)
        return self._writer.write(*self._expired(), *rows, *views)

    def _oldest_kept(self) -> float:
        return self._clock.proven() - self._config.keep_days * 86400

    def _expired(self) -> list[database.Statement]:
        return database.drop_before(self._oldest_kept())

    def _next_daily(self) -> datetime.datetime | None:
        if (hour := self._config.alerts.daily) is None:
            return None
        now = datetime.datetime.fromtimestamp(self._clock.unix())
        today = datetime.datetime.combine(now, hour)
        return today if today > now else today + datetime.timedelta(days=1)

    def _verdict(self) -> Event:
        """How things are, and how the cameras have fared since the last verdict."""
        self._close_minute()
        cameras = [
            CameraStatus(worker.name, worker.levels, self._day.pop(worker.name), worker.doubts)
            for _, worker in self._workers
        ]
        return daily_message(cameras, is_recording=not self._writer.trouble)

    def _on_sent(self, event: Event, target: str) -> None:
        self._writer.write(database.take_from_outbox(event, target))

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
