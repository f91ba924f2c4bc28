"""The report of a watch: what is wrong now, and how each camera has fared."""

import datetime
import sqlite3
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fishtrack.common.staging import replace_file
from fishtrack.health.episodes import MISSING, TOO_MANY
from fishtrack.health.signs import MOTIONLESS
from fishtrack.monitor.database import FILE_NAME, add_optional_tables, reading
from fishtrack.monitor.events import CAMERA_KINDS, NOT_JUDGED, NOT_WELL, WELL, CameraStatus, as_date, headline
from fishtrack.monitor.image_quality import VIEW_STATES
from fishtrack.report.charts import bands, curve
from fishtrack.report.page import Notice, render, tone_of

PAGE = "report.html"
_MOST_BINS, _MOST_EVENTS, _MOST_SNAPSHOTS = 720, 300, 12
_MOST_GAPS, _TICKS = 5, 4
_LEAST_GAP = 120.0  # seconds with no summary that are downtime, and not a restart
_STALE = 150.0  # seconds without a summary, after which the watch is not running
_TONES = {MOTIONLESS: "sign", MISSING: "sign", TOO_MANY: "grave"} | dict.fromkeys(CAMERA_KINDS, "ill")
_VIEW_STATE_TONES = dict(zip(VIEW_STATES, ("well", "plain", "sign", "grave"), strict=True))

_OPEN_EPISODES = """
SELECT episodes.camera, episodes.kind, episodes.level, max(time), detail, snapshot
FROM episodes LEFT JOIN events
ON (events.camera, events.kind) = (episodes.camera, episodes.kind) AND (is_alert OR snapshot NOTNULL)
WHERE episodes.level GROUP BY 1, 2 ORDER BY 4 DESC
"""
_BINS = """
SELECT camera, CAST((time - ?) / ? AS INTEGER), sum(watched), sum(dark), sum(frozen), sum(offline),
    sum(tracked), sum(fish * tracked) / sum(tracked), max(iif(tracked, unwell, NULL)), max(delay)
FROM minutes GROUP BY 1, 2
"""
_GAPS = """
SELECT before, time FROM (SELECT lag(time) OVER (ORDER BY time) + 60 AS before, time FROM minutes)
WHERE time - before >= ? ORDER BY time - before DESC
"""
_SECONDS = "watched + dark + frozen + offline"


class Span(NamedTuple):
    """The record's first and last moment in Unix seconds. `is_fast` if it ends with a video's."""

    start: float
    end: float
    is_fast: bool


def has_record(folder: Path) -> bool:
    return (folder.expanduser() / FILE_NAME).is_file()


def write_page(folder: Path) -> Path:
    """Write the folder's report.html from its record, which may be in use."""
    folder = folder.expanduser()
    with reading(folder / FILE_NAME) as database:
        add_optional_tables(database, "temp")
        span = _span(database)
        is_stale = span is not None and not span.is_fast and time.time() - span.end > 60 + _STALE
        cameras, notices = _cameras(database, span) if span else [], _open_episodes(database)
        page = render(
            "watch.html",
            title=folder.resolve().name,
            written=as_date(time.time()),
            span=span and (as_date(span.start), as_date(span.end), span.end - span.start),
            is_stale=is_stale,
            verdict=_verdict(cameras, bool(notices), is_stale),
            downtime=span and _downtime(database, span),
            notices=notices,
            cameras=cameras,
            view_states=_VIEW_STATE_TONES,
            **_history(database),
        )
    replace_file(folder / PAGE, page.encode())
    return folder / PAGE


def _span(database: sqlite3.Connection) -> Span | None:
    first, last = database.execute("SELECT min(time), max(time) FROM minutes").fetchone()
    if first is None:
        return None
    start, end, is_fast = database.execute(
        "SELECT (SELECT min(start) FROM runs), max(time), is_fast FROM runs"
    ).fetchone()
    # Where no run holds the first or the last minute, only the seconds in that minute are known.
    if start is None or not first <= start < first + 60:
        start = first if first == last else first + 60 - min(_seconds_run(database, first, first), 60)
    if end is None or end < last:
        end, is_fast = last + min(_seconds_run(database, last, last), 60), False
    return Span(start, max(end, start), bool(is_fast))


def _seconds_run(database: sqlite3.Connection, first: float, last: float) -> float:
    """For how long the watch ran in these minutes."""
    (seconds,) = database.execute(
        "SELECT total(seconds) FROM (SELECT max(seconds) AS seconds FROM "
        f"(SELECT time, total({_SECONDS}) AS seconds FROM minutes WHERE time BETWEEN ? AND ? "
        "GROUP BY time, camera) GROUP BY time)",
        [first, last],
    ).fetchone()
    return float(seconds)


def _downtime(database: sqlite3.Connection, span: Span) -> dict[str, Any] | None:
    """For how long the watch was not running, and its longest gaps."""
    if not (gaps := database.execute(_GAPS, [_LEAST_GAP]).fetchall()):
        return None
    seconds = span.end - span.start - _seconds_run(database, span.start - 60, span.end)
    return {
        "seconds": max(seconds, sum(end - start for start, end in gaps)),
        "gaps": [(as_date(start), as_date(end)) for start, end in sorted(gaps[:_MOST_GAPS])],
        "more": max(len(gaps) - _MOST_GAPS, 0),
    }


def _verdict(cameras: list[dict[str, Any]], has_episodes: bool, is_stale: bool) -> tuple[str, str]:
    """Its words and its tone."""
    if has_episodes:
        return NOT_WELL, "grave"
    cameras = [camera for camera in cameras if camera["is_current"]]
    doubted = [camera for camera in cameras if camera["status"].unjudged]
    if is_stale or len(doubted) == len(cameras):
        return "Could not be judged", "sign"
    return (NOT_JUDGED, "sign") if doubted else (WELL, "well")


def _tone(kind: str) -> str:
    return _TONES.get(kind) or tone_of(kind)


def _open_episodes(database: sqlite3.Connection) -> list[Notice]:
    """Each with its latest alert, unless that has passed the retention limit."""
    return [
        Notice(
            f"{camera}: {headline(kind, level)}",
            detail or "",
            _tone(kind),
            snapshot,
            as_date(when) if when else "",
        )
        for camera, kind, level, when, detail, snapshot in database.execute(_OPEN_EPISODES)
    ]


def _history(database: sqlite3.Connection) -> dict[str, Any]:
    events = database.execute(
        "SELECT time, title, detail, is_alert, id IN (SELECT event FROM outbox) FROM events "
        "ORDER BY time DESC LIMIT ?",
        [_MOST_EVENTS],
    )
    pictured = database.execute(
        "SELECT title, time, snapshot FROM events WHERE snapshot NOTNULL ORDER BY time DESC LIMIT ?",
        [_MOST_SNAPSHOTS],
    )
    total, alerts, unsent = database.execute(
        "SELECT count(*), count(*) FILTER (WHERE is_alert AND camera != ''), "
        "(SELECT count(DISTINCT event) FROM outbox) FROM events"
    ).fetchone()
    return {
        "events": [(as_date(when), *rest) for when, *rest in events],
        "snapshots": [(title, as_date(when), snapshot) for title, when, snapshot in pictured],
        "total": total,
        "alerts": alerts,
        "unsent": unsent,
    }


def _time_axis(start: float, seconds: float) -> list[str]:
    """Labels at even steps, from the left edge of the charts to the right."""
    form = "%H:%M:%S" if seconds < 600 else "%H:%M" if seconds < 86400 else "%d %b %H:%M"
    times = np.linspace(start, start + seconds, _TICKS).tolist()
    return [datetime.datetime.fromtimestamp(when).strftime(form) for when in times]


def _statuses(database: sqlite3.Connection) -> dict[str, tuple[CameraStatus, list[str]]]:
    """How each camera stood at the end of the record, after its last day, and what it was watched for."""
    tanks = {camera: rest for camera, *rest in database.execute("SELECT camera, kinds, doubts FROM tanks")}
    statuses = {}
    for camera, *seconds in database.execute(
        f"SELECT camera, {', '.join(f'total({state} * is_late)' for state in VIEW_STATES)} FROM "
        "(SELECT *, time > (SELECT max(time) FROM minutes) - 86400 AS is_late FROM minutes) GROUP BY camera"
    ).fetchall():
        kinds, doubts = tanks.get(camera, ("", "the record does not say whether the fish swam"))
        levels = dict(database.execute("SELECT kind, level FROM episodes WHERE camera = ?", [camera]))
        status = CameraStatus(
            camera, levels, dict(zip(VIEW_STATES, seconds, strict=True)), doubts.splitlines()
        )
        statuses[camera] = status, kinds.splitlines()
    return statuses


def _cameras(database: sqlite3.Connection, span: Span) -> list[dict[str, Any]]:
    start, last = database.execute("SELECT min(time), max(time) FROM minutes").fetchone()
    minutes = round((last - start) / 60) + 1
    minutes_a_bin = -(-minutes // _MOST_BINS)
    bins = -(-minutes // minutes_a_bin)
    tables: dict[str, Any] = {}
    for camera, place, *values in database.execute(_BINS, [start, 60 * minutes_a_bin]):
        if camera not in tables:
            tables[camera] = np.full((bins, len(values)), np.nan)
        tables[camera][place] = values
    views = {camera: view for camera, *view in database.execute("SELECT camera, time, snapshot FROM cameras")}

    cameras, statuses = [], _statuses(database)
    for camera, table in tables.items():
        seconds = np.nan_to_num(table[:, : len(VIEW_STATES)])
        tracked, fish, unwell, delay = table.T[len(VIEW_STATES) :]
        view_states = np.where(seconds.any(axis=1), seconds.argmax(axis=1), -1)
        watched, (seen_at, snapshot) = seconds[:, 0].sum(), views.get(camera, (0, None))
        cameras.append(
            {
                "name": camera,
                "snapshot": snapshot,
                "seen_at": as_date(seen_at),
                "status": statuses[camera][0],
                "is_current": not np.isnan(table[-1, 0]),  # else it has left the config
                "kinds": statuses[camera][1],
                "seconds": watched,
                "watched": watched / (max(span.end - span.start, seconds.sum()) or np.nan),
                "axis": _time_axis(start, 60 * minutes_a_bin * bins),
                "fps": np.nansum(tracked) / (watched or np.nan),
                "delay": np.fmax.reduce(delay),
                "bins": bins,
                "bands": bands(view_states, list(_VIEW_STATE_TONES.values())),
                "curves": {"Fish in view": curve(fish), "Fish unwell": curve(unwell)},
            }
        )
    return cameras
