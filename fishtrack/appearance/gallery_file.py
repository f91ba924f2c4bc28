"""The gallery file: JSON, with each named fish's template."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fishtrack.appearance import descriptors, histograms
from fishtrack.appearance.histogram_check import MAX_VIEWS
from fishtrack.common.staging import replace_file
from fishtrack.errors import InputError
from fishtrack.kernels.records import Floats

FORMAT, VERSION = "fishtrack gallery", 2


class SavedFish(NamedTuple):
    """A `template`; or from version 1, `histograms` and a `limit` on their distance."""

    template: Floats | None
    histograms: Floats = np.empty((0, histograms.LENGTH))
    limit: float = 0.0


class SavedGallery(NamedTuple):
    """Fish by name, and the median BGR of the frames that any histograms are from (0 if too dark to tell).

    `noise` is the covariance of a fish's snippets round its template.
    """

    fish: dict[str, SavedFish]
    light: Floats = np.zeros(3)
    noise: Floats | None = None


def write_gallery(path: str | os.PathLike[str], gallery: SavedGallery) -> None:
    fish = [
        {"name": name, "limit": each.limit, "histograms": each.histograms.tolist()}
        if each.template is None
        else {"name": name, "template": each.template.astype(float).round(5).tolist()}
        for name, each in gallery.fish.items()
    ]
    content = {"format": FORMAT, "version": VERSION, "light": gallery.light.tolist(), "fish": fish}
    if gallery.noise is not None:
        content["noise"] = gallery.noise[np.tril_indices(descriptors.LENGTH)].round(8).tolist()
    replace_file(Path(path).expanduser(), json.dumps(content).encode())


def read_gallery(path: str | os.PathLike[str]) -> SavedGallery:
    try:
        content = json.loads(Path(path).expanduser().read_bytes())
        if content["format"] != FORMAT:
            raise ValueError(f"its format is {content['format']!r}")
        if content["version"] <= VERSION:
            return _gallery_of(content)
    except OSError as error:
        raise InputError(f"Cannot read the gallery {path}: {error.strerror}") from None
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a fishtrack gallery, or is damaged: {cause}") from None
    raise InputError(f"{path} is a gallery of version {content['version']}: it needs a newer fishtrack")


def _gallery_of(content: dict[str, Any]) -> SavedGallery:
    names = [fish["name"] for fish in content["fish"]]
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise ValueError("a fish's name is empty, or is not text")
    if len(set(names)) < len(names):
        raise ValueError("two fish have the same name")
    light = np.array(content["light"], float).reshape(3)
    if not ((light >= 0) & (light <= 255)).all():
        raise ValueError("its light is not three levels from 0 to 255")
    noise = _noise_of(content["noise"]) if "noise" in content else None
    return SavedGallery(dict(zip(names, map(_fish_of, content["fish"]), strict=True)), light, noise)


def _noise_of(triangle: list[float]) -> Floats:
    noise, lower = np.zeros((descriptors.LENGTH,) * 2), np.tril_indices(descriptors.LENGTH)
    if len(triangle) == len(lower[0]):
        noise[lower] = noise.T[lower] = triangle
    if not (np.abs(noise) < 1e6).all() or np.linalg.eigvalsh(noise)[0] <= 0:
        raise ValueError("its noise is not the lower triangle of a covariance")
    return noise


def _fish_of(fish: dict[str, Any]) -> SavedFish:
    if "histograms" not in fish:
        template = np.array(fish["template"], float)
        if template.shape != (descriptors.LENGTH,) or not (np.abs(template) < 1e3).all():
            raise ValueError(f"the template of {fish['name']} is not {descriptors.LENGTH} small numbers")
        return SavedFish(template.astype(np.float32))
    views = np.array(fish["histograms"], float).reshape(-1, histograms.LENGTH)
    if not (0 < len(views) <= MAX_VIEWS and (views >= 0).all() and np.allclose(views.sum(1), 1)):
        raise ValueError(f"{fish['name']} does not have 1 to {MAX_VIEWS} histograms that each add up to 1")
    return SavedFish(None, views, float(fish["limit"]))
