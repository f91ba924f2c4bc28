"""Everything that decides how a training run comes out, and the papers' settings as presets."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from fishtrack.errors import InputError

COARSEST_STRIDE = 32


class Width(NamedTuple):
    channels: float  # share of YOLOX-L's
    depthwise: bool = False


# Whether each has the croaker paper's CA-CSP blocks, and its level at stride 4.
YOLOX_PARTS = {
    "yolox": (False, False),
    "attention-yolox": (True, False),
    "stride4-yolox": (False, True),
    "improved-yolox": (True, True),
}
NETWORKS = (*YOLOX_PARTS, "faster-rcnn")
WIDTHS = {"pico": Width(0.125), "nano": Width(0.25, depthwise=True), "tiny": Width(0.375), "s": Width(0.5)}


@dataclass(frozen=True)
class Recipe:
    """How to train.

    Attributes:
        width: Of a YOLOX network.
        size: Pixels along an image's longer side, as the network sees it.
        crop: Train on windows of at most this many pixels a side, so that a large `size` costs no more.
        steps, epochs: How long to train. One of them is set.
        minutes: A time budget. The whole schedule is squeezed into it if the steps would take longer.
        final_rate: The learning rate at the end, as a share of `learning_rate`.
        mosaic: The share of training pictures that are put together from four images.
        dye: Give the fish random colours where an image is repeated for the sake of a rare class.
        from_above: The camera looks down, so pictures may be turned any way up.
        weights: A checkpoint to start from, or "random". By default VGG16 starts from ImageNet's.
    """

    network: str = "yolox"
    width: str = "nano"
    size: int = 416
    steps: int | None = 3000
    epochs: int | None = None
    minutes: float | None = None
    batch: int = 8
    optimiser: str = "adamw"
    learning_rate: float = 0.004
    final_rate: float = 0.02
    momentum: float = 0.9
    decay: float = 0.05
    mosaic: float = 0.5
    dye: bool = False
    from_above: bool = False
    seed: int = 0
    weights: str | None = None
    crop: int | None = None

    def __post_init__(self) -> None:
        for name, choices in (("network", NETWORKS), ("width", WIDTHS), ("optimiser", ("adamw", "sgd"))):
            if getattr(self, name) not in choices:
                raise InputError(f"The {name} is one of {', '.join(choices)}, not {getattr(self, name)!r}.")
        for name in ("steps", "epochs", "minutes", "batch", "learning_rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be above 0, not {value}.")
        if (self.steps is None) == (self.epochs is None):
            raise InputError("Give either steps or epochs.")
        for name in ("size", "crop"):
            if (side := getattr(self, name)) is not None and (
                side % COARSEST_STRIDE or not 64 <= side <= 4096
            ):
                raise InputError(f"{name} must be a multiple of 32 from 64 to 4096, not {side}.")
        if not 0 <= self.mosaic <= 1:
            raise InputError(f"mosaic is a share from 0 to 1, not {self.mosaic}.")
        if self.seed < 0:
            raise InputError(f"seed must be 0 or more, not {self.seed}.")

    def total_steps(self, images: int) -> int:
        return self.steps or math.ceil((self.epochs or 0) * images / self.batch)


_PAPERS = Recipe(size=640, optimiser="sgd", decay=0.0005)
PRESETS = {
    "quick": Recipe(),
    "footage": Recipe(network="stride4-yolox", width="pico", crop=192, steps=8000, minutes=6),
    "croaker": replace(
        _PAPERS,
        network="improved-yolox",
        width="s",
        steps=None,
        epochs=600,
        learning_rate=0.01,
        final_rate=0.05,
        momentum=0.937,
        mosaic=1.0,
    ),
    "guppy": replace(
        _PAPERS,
        network="faster-rcnn",
        steps=None,
        epochs=20,
        batch=2,
        learning_rate=0.001,
        final_rate=0.1,
        mosaic=0.0,
        dye=True,
    ),
}


def choose_recipe(preset: str | None = None, **changes: Any) -> Recipe:
    """A preset, with those `changes` that are not None. Faster R-CNN's default preset is its paper's."""
    changes = {name: value for name, value in changes.items() if value is not None}
    preset = preset or ("guppy" if changes.get("network") == "faster-rcnn" else "quick")
    if preset not in PRESETS:
        raise InputError(f"The preset is one of {', '.join(PRESETS)}, not {preset!r}.")
    if "steps" in changes or "epochs" in changes:
        changes = {"steps": None, "epochs": None, "minutes": None, **changes}
    return replace(PRESETS[preset], **changes)
