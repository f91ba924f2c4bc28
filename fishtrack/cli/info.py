"""`fishtrack info`: what can run here, and what a model file is."""

from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated

import typer


def info(
    model: Annotated[Path | None, typer.Argument(help="An .onnx or OpenVINO .xml file to describe.")] = None,
) -> None:
    """Show the installed runtimes and devices, and a model's family, input size and classes."""
    from fishtrack import __version__
    from fishtrack.detectors import ENTRY_POINT_GROUP, load_detector
    from fishtrack_backends.inventory import runtimes

    backends = ", ".join(sorted(entry_points(group=ENTRY_POINT_GROUP).names))
    _show([("fishtrack", __version__), ("Backends", backends), *runtimes()])
    if model is not None:
        detector = load_detector(model)
        typer.echo()
        _show([("Model", str(model)), *getattr(detector, "details", [])])
        _show([("Classes", ", ".join(getattr(detector, "classes", ())) or "not stated")])
        _show([("Runs as", getattr(detector, "description", "not stated"))])


def _show(facts: list[tuple[str, str]]) -> None:
    for name, value in facts:
        typer.echo(f"{name:<14}{value}")
