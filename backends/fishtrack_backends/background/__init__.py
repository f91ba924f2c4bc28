"""The default detector. It needs no model and no settings, only a camera that does not move."""

from typing import Any

from fishtrack.errors import InputError, needs_extra

with needs_extra("cpu"):
    from fishtrack_backends.background.camera import MovingCameraError
    from fishtrack_backends.background.detector import BackgroundDetector

__all__ = ["BackgroundDetector", "MovingCameraError", "load"]


def load(
    model: str | None = None,
    *,
    runtime: str = "auto",
    device: str = "auto",
    count: int | None = None,
    **options: Any,
) -> BackgroundDetector:
    """The `background` entry point. `count` is the number of fish in a closed tank."""
    refused = [f"{name}={value!r}" for name, value in options.items()]
    refused += [f"model={model!r}"] if model is not None else []
    refused += [f"runtime={runtime!r}"] if runtime != "auto" else []
    refused += [f"device={device!r}"] if device not in ("auto", "cpu") else []
    if refused:
        raise InputError(
            f"The background detector runs on the CPU and has no settings, so it cannot take "
            f"{', '.join(refused)}. To use a neural network, give its file with --model."
        )
    return BackgroundDetector(count)
