"""A data set's files, and what has been found wrong with them so far."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

import yaml

from fishtrack.errors import InputError

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp")
_IMAGE_FOLDERS = {"images", "jpegimages"}  # preferred to the masks that may have the same names
_PROBLEMS_SHOWN = 20


class Folder:
    """Every file under a data set's root.

    Attributes:
        description: The content of its YOLO `.yaml` file, if it has one.
        declared_classes: Class names in the order of the data set's own list. The readers fill it.
    """

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"There is no data set at {path}.")
        if path.is_file() and path.suffix.lower() not in (".yaml", ".yml"):
            raise InputError(f"Give the folder that holds the images and labels, not the file {path.name}.")
        self.root = (path.parent if path.is_file() else path).resolve()
        self.notes: list[str] = []
        self.declared_classes: list[str] = []
        self._problems: list[str] = []
        self._files = list(_walk(self.root))
        self.description = self._describe([path] if path.is_file() else self.files(".yaml", ".yml"))
        elsewhere = (self.root / str(self.description.get("path") or ".")).resolve()
        if elsewhere.is_dir() and not self.files(*_IMAGE_SUFFIXES):
            self.root, self._files = elsewhere, list(_walk(elsewhere))
        self.images = self.files(*_IMAGE_SUFFIXES)
        self._by_stem = defaultdict(list)
        for image in self.images:
            self._by_stem[image.stem.casefold()].append(image)

    def files(self, *suffixes: str) -> list[Path]:
        return [file for file in self._files if file.suffix.lower() in suffixes]

    def images_named(self, stem: str) -> list[Path]:
        return self._by_stem.get(stem.casefold(), [])

    def image_for(self, source: Path, name: str) -> Path | None:
        """The image that a label file means by `name`, which may be a path on somebody else's computer."""
        wanted = PureWindowsPath(name.strip())  # takes both kinds of slash
        is_image = wanted.suffix.lower() in _IMAGE_SUFFIXES
        candidates = self.images_named(wanted.stem if is_image else wanted.name)
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        near = source.relative_to(self.root)

        def closeness(image: Path) -> tuple[int, ...]:
            path = image.relative_to(self.root)
            return (
                shared_ending(path, wanted),
                len(set(path.parent.parts) & set(near.parent.parts)),
                len(set(words(path.parent)) & set(words(near))),
                path.parent == near.parent,
                bool(set(words(path.parent)) & _IMAGE_FOLDERS),
            )

        best, second = sorted(candidates, key=closeness, reverse=True)[:2]
        if closeness(best) == closeness(second):
            raise InputError(f"could mean {self.short(best)} or {self.short(second)}. Rename one.")
        return best

    def short(self, path: Path) -> str:
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def note_some(self, what: str, items: Sequence[Path | str]) -> None:
        if items:
            shown = [self.short(item) if isinstance(item, Path) else item for item in items[:3]]
            more = f" and {len(items) - 3} more" if len(items) > 3 else ""
            self.notes.append(f"{what}: {', '.join(shown)}{more}.")

    def problem(self, file: Path, message: str, where: str = "") -> None:
        self._problems.append(f"{self.short(file)}{where}: {message}")

    @contextmanager
    def reading(self, file: Path, where: str = "") -> Iterator[None]:
        """Record a fault and carry on, so that the user hears of all of them at once."""
        try:
            yield
        except UnicodeDecodeError:
            self.problem(file, "is not UTF-8 text. Save it as UTF-8.", where)
        except (InputError, OSError) as error:
            self.problem(file, str(error), where)

    def refuse_problems(self) -> None:
        if problems := list(dict.fromkeys(self._problems)):
            lines = problems[:_PROBLEMS_SHOWN]
            if more := len(problems) - len(lines):
                lines.append(f"and {more} more.")
            raise InputError("\n  ".join([f"Put these right in {self.root}:", *lines]))

    def _describe(self, candidates: Sequence[Path]) -> dict[str, Any]:
        found = {}
        for file in candidates:
            with self.reading(file):
                try:
                    content = yaml.load(read_text(file), yaml.BaseLoader)  # all text: a class may be "no"
                except yaml.YAMLError as error:
                    raise InputError(f"is not valid YAML: {' '.join(str(error).split())}") from None
                if isinstance(content, dict) and "names" in content:
                    found[self.short(file)] = content
        self.refuse_problems()
        descriptions = list(found.values())
        if any(other != descriptions[0] for other in descriptions):
            raise InputError(f"{' and '.join(found)} each describe a data set. Give the one to use.")
        return descriptions[0] if descriptions else {}


def read_text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig")


def read_lines(file: Path) -> list[str]:
    """The lines that are not blank, trimmed."""
    return [line.strip() for line in read_text(file).splitlines() if line.strip()]


def words(path: Path) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", path.as_posix().casefold())


def shared_ending(one: PurePath, other: PurePath) -> int:
    """How many parts two paths have in common, counting from the end."""
    pairs = zip(reversed(one.parts), reversed(other.parts), strict=False)
    return sum(takewhile(bool, (a.casefold() == b.casefold() for a, b in pairs)))


def _walk(root: Path) -> Iterator[Path]:
    """Follows links, as data sets often link to their images, but enters no folder twice."""
    seen = set()
    for parent, folders, files in os.walk(root, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))
