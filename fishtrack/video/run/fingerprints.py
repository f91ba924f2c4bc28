"""Digests that tell recordings apart without reading them whole, and that survive a copy."""

import hashlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from fishtrack.formats import find_sequence_info
from fishtrack.video.images import list_images

_BLOCK, _PAGE = 2**16, 2**12  # bytes
_MOST_BLOCKS = 128  # of one file
_FOLDER_BYTES, _LEAST_FILES, _MOST_FILES = 2**25, 8, 512


def identify(path: Path) -> dict[str, str]:
    """What a record keeps of a file or folder."""
    return {"path": str(path.absolute()), "fingerprint": _fingerprint(path), "contents": _contents(path)}


def is_unchanged(known: dict[str, Any], path: Path) -> bool:
    """Whether `path` holds what `identify` saw. The first release kept no digest of the contents."""
    return known.get("fingerprint") == _fingerprint(path) and (
        "contents" not in known or known["contents"] == _contents(path)
    )


def images_of(folder: Path) -> list[Path]:
    places = (folder / find_sequence_info(folder).image_folder, folder)
    return [file for place in places if place.is_dir() for file in list_images(place)]


def _fingerprint(path: Path) -> str:
    """Of a folder's sizes, or of a file's size and three blocks."""
    if path.is_dir():
        return _digest(iter([str([file.stat().st_size for file in images_of(path)]).encode()]))
    size = path.stat().st_size
    return _digest(_blocks(path, [0, size // 2, max(size - _BLOCK, 0)]))


def _contents(path: Path) -> str:
    """Of bytes from all over, and from every frame: uncompressed ones all have one size."""
    files = images_of(path) if path.is_dir() else [path]
    middles = (block for file in files for block in _blocks(file, [file.stat().st_size // 2], _PAGE))
    digests = [_digest(middles).encode()] if len(files) > _LEAST_FILES else []
    if digests:
        count = np.clip(_FOLDER_BYTES // max(files[0].stat().st_size, 1), _LEAST_FILES, _MOST_FILES)
        files = [files[place] for place in _spread(len(files), count)]
    blocks = (
        block
        for file in files
        for block in _blocks(
            file, [_BLOCK * place for place in _spread(file.stat().st_size // _BLOCK + 1, _MOST_BLOCKS)]
        )
    )
    return _digest(chain(digests, blocks))


def _spread(length: int, count: int) -> list[int]:
    count = min(count, length)
    return [place * (length - 1) // max(count - 1, 1) for place in range(count)]


def _blocks(path: Path, starts: list[int], size: int = _BLOCK) -> Iterator[bytes]:
    with path.open("rb") as file:
        for start in starts:
            file.seek(start)
            yield b"%d" % start + file.read(size)


def _digest(blocks: Iterator[bytes]) -> str:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()[:16]
