"""The record: one SQLite file, which others may read while it is written."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from fishtrack.errors import InputError
from fishtrack.health.counts import UsualCount
from fishtrack.monitor.events import Event
from fishtrack.monitor.image_quality import Light
from fishtrack.monitor.still_fish import Template

FILE_NAME = "watch.sqlite"
VERSION = 1
_APPLICATION = int.from_bytes(b"fish")

_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {VERSION};
CREATE TABLE events (
    id TEXT PRIMARY KEY, time REAL NOT NULL, camera TEXT NOT NULL, kind TEXT NOT NULL, level INTEGER NOT NULL,
    is_alert INTEGER NOT NULL, title TEXT NOT NULL, detail TEXT NOT NULL, snapshot BLOB
);
CREATE INDEX events_by_time ON events (time);
CREATE TABLE outbox (
    event TEXT NOT NULL REFERENCES events ON DELETE CASCADE, target TEXT NOT NULL, PRIMARY KEY (event, target)
);
CREATE TABLE episodes (camera TEXT, kind TEXT, level INTEGER NOT NULL, PRIMARY KEY (camera, kind));
CREATE TABLE minutes (
    time REAL NOT NULL, camera TEXT NOT NULL, watched REAL, dark REAL, frozen REAL, offline REAL,
    frames INTEGER, tracked INTEGER, fish REAL, unwell INTEGER, delay REAL
);
CREATE INDEX minutes_by_time ON minutes (time);
CREATE TABLE cameras (
    camera TEXT PRIMARY KEY, time REAL NOT NULL, brightness REAL, colour REAL, snapshot BLOB
);
COMMIT;
"""
# A record may lack these, and a reader need not know them, so they leave the version as it is.
_OPTIONAL_TABLES = (
    "runs (start REAL PRIMARY KEY, time REAL NOT NULL, is_fast INTEGER NOT NULL)",
    "tanks (camera TEXT PRIMARY KEY, time REAL NOT NULL, kinds TEXT, doubts TEXT, fish REAL, seconds REAL)",
    "views (camera TEXT PRIMARY KEY, settings TEXT NOT NULL)",
    "still_fish (camera TEXT NOT NULL, x REAL, y REAL, length REAL, picture BLOB)",
)
_TIMED_TABLES = ("events", "minutes", "cameras", "runs", "tanks")

Statement = tuple[str, Sequence[Any]]


class Minute(NamedTuple):
    """A row of `minutes`, which docs/watch.md describes."""

    time: float
    camera: str
    watched: float
    dark: float
    frozen: float
    offline: float
    frames: int
    tracked: int
    fish: float | None
    unwell: int
    delay: float | None


@dataclass
class Memory:
    """What an earlier run left: levels by camera and kind, (target, alert) to send, and the rest by camera.

    `until` is the time of the newest row.
    """

    levels: dict[str, dict[str, int]] = field(default_factory=dict)
    light: dict[str, Light] = field(default_factory=dict)
    usual: dict[str, UsualCount] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)  # with which the usual number was learnt
    templates: dict[str, list[Template]] = field(default_factory=dict)
    unsent: list[tuple[str, Event]] = field(default_factory=list)
    until: float | None = None


def open_for_writing(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, check_same_thread=False)
    try:
        is_new = not database.execute("SELECT 1 FROM sqlite_master").fetchone()
        if is_new:
            database.execute("PRAGMA auto_vacuum = FULL")  # so that what is dropped frees the disk
        else:
            _check_version(database, path)
        for pragma in (
            "journal_mode = WAL",
            "synchronous = FULL",
            "foreign_keys = ON",
            "wal_autocheckpoint = 256",
        ):
            database.execute(f"PRAGMA {pragma}")
        if is_new:
            database.executescript(_SCHEMA)
        add_optional_tables(database)
    except BaseException:
        database.close()
        raise
    return database


def add_optional_tables(database: sqlite3.Connection, schema: str = "main") -> None:
    """Create those that the record lacks. A reader can have them as empty ones, in the schema "temp"."""
    present = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    for table in _OPTIONAL_TABLES:
        if table.split()[0] not in present:
            database.execute(f"CREATE TABLE {schema}.{table}")


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """The record as it stands at one instant. The writer never waits for this."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.execute("BEGIN")
            _check_version(database, path)
            yield database
    except sqlite3.Error as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _check_version(database: sqlite3.Connection, path: Path) -> None:
    application, version = database.execute(
        "SELECT * FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != _APPLICATION:
        raise InputError(f"{path} is not a record of fishtrack watch")
    if version != VERSION:
        raise InputError(f"{path} has format {version}, and this fishtrack reads {VERSION}: upgrade it")


def recall(database: sqlite3.Connection) -> Memory:
    memory = Memory()
    for camera, kind, level in database.execute("SELECT camera, kind, level FROM episodes"):
        memory.levels.setdefault(camera, {})[kind] = level
    for camera, *light in database.execute(
        "SELECT camera, brightness, colour FROM cameras WHERE colour NOTNULL"
    ):
        memory.light[camera] = Light(*light)
    for camera, *usual in database.execute("SELECT camera, fish, seconds FROM tanks"):
        memory.usual[camera] = UsualCount(*usual)
    memory.settings = dict(database.execute("SELECT camera, settings FROM views").fetchall())
    for camera, *template in database.execute("SELECT camera, x, y, length, picture FROM still_fish"):
        memory.templates.setdefault(camera, []).append(Template(*template))
    times = " UNION ALL ".join(f"SELECT max(time) AS time FROM {table}" for table in _TIMED_TABLES)
    (memory.until,) = database.execute(f"SELECT max(time) FROM ({times})").fetchone()
    rows = database.execute("SELECT target, events.* FROM outbox JOIN events ON id = event ORDER BY time")
    columns = [column[0] for column in rows.description[1:]]
    memory.unsent = [(target, Event(**dict(zip(columns, row, strict=True)))) for target, *row in rows]
    return memory


def add_event(event: Event, targets: Iterable[str]) -> list[Statement]:
    """To be run as one transaction: an episode is never remembered without the alert that it owes."""
    statements = [_insert("events", asdict(event))]
    if event.camera:
        statements.append(
            _insert("episodes", {"camera": event.camera, "kind": event.kind, "level": event.level})
        )
    return statements + [add_to_outbox(event, target) for target in targets]


def add_to_outbox(event: Event, target: str) -> Statement:
    return _insert("outbox", {"event": event.id, "target": target})


def take_from_outbox(event: Event, target: str) -> Statement:
    return "DELETE FROM outbox WHERE event = ? AND target = ?", (event.id, target)


def add_minute(minute: Minute) -> Statement:
    return _insert("minutes", minute._asdict())


def set_view(camera: str, time: float, light: Light | None, snapshot: bytes | None) -> Statement:
    known = light._asdict() if light else {}
    return _insert("cameras", {"camera": camera, "time": time, "snapshot": snapshot, **known})


def set_run(start: float, time: float, *, is_fast: bool) -> Statement:
    return _insert("runs", {"start": start, "time": time, "is_fast": is_fast})


def set_settings(camera: str, settings: str) -> Statement:
    return _insert("views", {"camera": camera, "settings": settings})


def set_tank(
    camera: str, time: float, kinds: Iterable[str], doubts: Iterable[str], usual: UsualCount
) -> Statement:
    texts = {"kinds": "\n".join(kinds), "doubts": "\n".join(doubts)}
    return _insert("tanks", {"camera": camera, "time": time, **texts, **usual._asdict()})


def set_still_fish(camera: str, templates: Iterable[Template]) -> list[Statement]:
    rows = [_insert("still_fish", {"camera": camera, **template._asdict()}) for template in templates]
    return [("DELETE FROM still_fish WHERE camera = ?", (camera,)), *rows]


def keep_only_episodes(kept: Mapping[str, Iterable[str]], memory: Memory) -> list[Statement]:
    """Nothing would ever end the episodes of a camera or a kind that has left the config."""
    return [
        ("DELETE FROM episodes WHERE camera = ? AND kind = ?", (camera, kind))
        for camera, levels in memory.levels.items()
        for kind in levels.keys() - set(kept.get(camera, ()))
    ]


def drop_before(time: float) -> list[Statement]:
    return [(f"DELETE FROM {table} WHERE time < ?", (time,)) for table in _TIMED_TABLES]


def _insert(table: str, row: Mapping[str, Any]) -> Statement:
    return f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()]
