"""`fishtrack demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fishtrack.cli.console import progress_bar, show_summary
from fishtrack.cli.options import Overwrite


def demo(
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="DIR",
            help="The folder for the results. By default, a new fishtrack-demo.",
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Film a simulated tank, and track its fish. Needs no files and no network."""
    with progress_bar() as progress:
        from fishtrack.video.demo import run_demo

        summary = run_demo(output, overwrite=overwrite, progress=progress)
    show_summary(summary)
