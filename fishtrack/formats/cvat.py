"""CVAT for video 1.1: tracks go out to be corrected, and come back."""

import math
import re
import zlib
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from html import escape
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser
from zipfile import BadZipFile, ZipFile

import numpy as np

from fishtrack.common.columns import TrackTable
from fishtrack.errors import InputError
from fishtrack.formats.classes import number_classes
from fishtrack.formats.mot import MOST_FRAMES
from fishtrack.formats.tracks_csv import as_state
from fishtrack.health.states import DEAD, HEALTHY, ROTTEN_TAIL, TURNED_OVER
from fishtrack.tracks import UNKNOWN

SUFFIXES = (".xml", ".zip")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CHUNK = 2**15  # bytes
# What a run of boxes has in common.
_Label = tuple[int, int, str, str, str]
_LABEL = np.dtype([("track", int), ("id", int), ("class_name", object), ("state", object), ("name", object)])


def write_cvat(path: str | Path, tracks: TrackTable, length: int = 0) -> None:
    """Write one CVAT track for each id. `length` is the recording's number of frames.

    CVAT renumbers tracks, so the id also travels as the attribute `fish`. A filled box is `occluded`.
    """
    length, every = max(length, tracks.length), int(np.gcd.reduce(tracks.frame)) or 1
    by_id = np.argsort(tracks.id, kind="stable")
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        file.write(
            _head(length, [*dict.fromkeys([UNKNOWN, HEALTHY, ROTTEN_TAIL, TURNED_OVER, DEAD, *tracks.state])])
        )
        for rows in filter(len, np.split(by_id, np.flatnonzero(np.diff(tracks.id[by_id])) + 1)):
            file.writelines(_track(tracks[rows], every, length))
        file.write("</annotations>\n")


def _head(length: int, states: list[str]) -> str:
    attributes = "".join(
        f"<attribute><name>{name}</name><mutable>{name == 'state'}</mutable><input_type>{kind}</input_type>"
        f"<default_value>{_text(values[0])}</default_value><values>{_text(chr(10).join(values))}</values></attribute>"
        for name, kind, values in (
            ("fish", "text", [""]),
            ("name", "text", [""]),
            ("state", "select", states),
        )
    )
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n'
        f"<meta><task><size>{length}</size><mode>interpolation</mode><start_frame>0</start_frame>"
        f"<stop_frame>{max(length - 1, 0)}</stop_frame>\n"
        f"<labels><label><name>fish</name><attributes>{attributes}</attributes></label></labels></task></meta>\n"
    )


def _track(own: TrackTable, every: int, length: int) -> Iterator[str]:
    yield f'<track id="{own.id[0]}" label="fish" source="auto">\n'
    name = next(filter(None, own.name[::-1]), "")
    fixed = f'<attribute name="fish">{own.id[0]}</attribute><attribute name="name">{_text(name)}</attribute>'
    frames = own.frame.tolist()
    rows = zip(
        frames, [*frames[1:], math.inf], own.xyxy.tolist(), own.filled.tolist(), own.state, strict=True
    )
    for frame, following, (x1, y1, x2, y2), filled, state in rows:
        rest = (
            f'keyframe="1" occluded="{filled:d}" xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}" z_order="0">'
            f'{fixed}<attribute name="state">{_text(state)}</attribute></box>\n'
        )
        yield f'<box frame="{frame}" outside="0" {rest}'
        if following > frame + every and frame + 1 < length:  # or CVAT would draw the fish through the gap
            yield f'<box frame="{frame + 1}" outside="1" {rest}'
    yield "</track>\n"


@lru_cache(maxsize=1024)
def _text(text: str) -> str:
    return escape(_NOT_IN_XML.sub("\ufffd", text))


def read_cvat(path: str | Path, fps: float = 30.0) -> TrackTable:
    """Read the boxes of a "CVAT for video" export: the .zip, or the .xml in it.

    A track's id is its `fish` attribute. Tracks that have none get the next free ids. Every score is 1.
    CVAT has no clock, so times come from `fps`.
    """
    boxes = _Boxes(path)
    with _opened(Path(path)) as file:
        for element, children in _in_pieces(file, path):
            if element.tag == "image":
                raise InputError(
                    f'{path} has no tracks: export it as "CVAT for video", not "CVAT for images"'
                )
            if element.tag == "track":
                boxes.add(element, children)
    tracks = boxes.as_table(fps)
    tracks.refuse_repeats(f"{path} (where the id is a track's fish attribute)")
    return tracks


def _in_pieces(file: IO[bytes], path: str | Path) -> Iterator[tuple[Element, list[Element]]]:
    """Each element under the root, again and again with the next of its children, which are then dropped.

    `iterparse` is slower, since it stops at every element, and it holds a whole track.
    """
    builder = TreeBuilder()
    holder, parser = builder.start("holder", {}), XMLParser(target=builder)
    while True:
        if chunk := file.read(_CHUNK):
            parser.feed(chunk)
        else:
            parser.close()
        for root in holder:
            if root.tag != "annotations":
                raise InputError(f"{path} is not a CVAT file: it holds <{root.tag}>, not <annotations>")
            for element in root:
                is_open = chunk and element is root[-1]
                whole = slice(-1 if is_open else None)
                yield element, element[whole]
                del element[whole]
            del root[:-1]
        if not chunk:
            return


class _Boxes:
    """Gathers the boxes of one track after another."""

    def __init__(self, path: str | Path) -> None:
        self._path = path
        self._numbers = array("d")  # for each box: its frame, corners, whether it is filled, and its label
        self._labels: list[_Label] = []
        self._track: Element | None = None
        self._tracks = 0
        self._said: dict[str | None, str | None] = {}  # an attribute holds until a later box changes it

    def add(self, track: Element, boxes: list[Element]) -> None:
        if boxes and track is not self._track:
            if all(box.tag != "box" for box in boxes):
                raise InputError(
                    f"{self._path}, track {track.get('id')}: only boxes can be read, not a {boxes[0].tag}"
                )
            self._track, self._tracks, self._said = track, self._tracks + 1, {}
        said, labelled = self._said, None
        numbers: list[float] = []
        for box in (box for box in boxes if box.tag == "box"):
            for item in box:
                said[item.get("name")] = item.text
            if box.get("outside") == "1":
                continue
            try:
                if said != labelled:
                    labelled = said.copy()
                    self._labels.append(self._label(track))
                frame, corners = int(box.attrib["frame"]), _upright(box)
                if not (0 <= frame <= MOST_FRAMES and math.isfinite(sum(corners))):
                    raise ValueError
            except (KeyError, ValueError):
                raise InputError(
                    f"{self._path}, track {track.get('id')}, frame {box.get('frame')}: a box needs numbers "
                    f"for frame, xtl, ytl, xbr and ybr, and its fish attribute ({said.get('fish') or ''!r}) "
                    "must be a whole number or empty"
                ) from None
            numbers += frame, *corners, box.get("occluded") == "1", len(self._labels) - 1
        self._numbers.fromlist(numbers)

    def _label(self, track: Element) -> _Label:
        fish, state, name = ((self._said.get(key) or "").strip() for key in ("fish", "state", "name"))
        if not -1 <= (number := int(fish or -1)) < 2**53:
            raise ValueError
        return self._tracks, number, track.get("label", ""), as_state(state), name

    def as_table(self, fps: float) -> TrackTable:
        numbers, labels = np.array(self._numbers).reshape(-1, 7), np.array(self._labels, _LABEL)
        ids, lacks_id = labels["id"], labels["id"] < 0
        ids[lacks_id] = ids.max(initial=0) + 1 + np.unique(labels["track"][lacks_id], return_inverse=True)[1]
        numbers = numbers[np.lexsort((ids[numbers[:, 6].astype(np.int64)], numbers[:, 0]))]
        frames, label = numbers[:, 0].astype(np.int64), numbers[:, 6].astype(np.int64)
        return TrackTable(
            **{name: labels[name][label] for name in ("id", "class_name", "state", "name")},
            frame=frames,
            time=frames / fps,
            xyxy=numbers[:, 1:5].copy(),
            score=np.ones(len(frames)),
            class_id=number_classes(labels["class_name"])[0][label],
            filled=numbers[:, 5] > 0,
        )


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        if path.suffix.lower() != ".zip":
            with path.open("rb") as file:
                yield file
        else:
            with ZipFile(path) as archive:
                if "annotations.xml" not in archive.namelist():
                    raise InputError(f"{path} is not a CVAT export: it has no annotations.xml")
                with archive.open("annotations.xml") as member:
                    yield member
    except (OSError, ParseError, BadZipFile, zlib.error, LookupError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _upright(box: Element) -> tuple[float, float, float, float]:
    """The corners of a box, or of the upright box round one that was rotated."""
    given = box.attrib
    x1, y1, x2, y2 = float(given["xtl"]), float(given["ytl"]), float(given["xbr"]), float(given["ybr"])
    if "rotation" not in given or not (angle := math.radians(float(given["rotation"]))):
        return x1, y1, x2, y2
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    wider = ((x2 - x1) * (cos - 1) + (y2 - y1) * sin) / 2
    taller = ((y2 - y1) * (cos - 1) + (x2 - x1) * sin) / 2
    return x1 - wider, y1 - taller, x2 + wider, y2 + taller
