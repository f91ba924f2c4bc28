"""`fishtrack track`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from fishtrack.cli import values
from fishtrack.cli.console import Warnings, progress_bar, show_summary
from fishtrack.cli.options import Output, option, with_tracking_options

_NAME_FORM = "NAME=X,Y[,FRAME]"


@with_tracking_options
def track(
    source: Annotated[
        list[Path],
        Argument(
            metavar="SOURCE...",
            help="A video, a TIFF stack, a folder of images or a detections file. "
            "Several files are the parts of one recording, in order.",
        ),
    ],
    output: Output,
    tracking: dict[str, Any],
    name: Annotated[list[str] | None, option(_NAME_FORM, "Name the fish at this point. Repeatable.")] = None,
    save_gallery: Annotated[Path | None, option("FILE", "Save the fish's appearance and names.")] = None,
) -> None:
    """Follow the fish in a recording, and write DIR/tracks.csv and DIR/report.html."""
    from fishtrack.video import Name, track_video
    from fishtrack.video.run.warning_log import warnings_through_logging
    from fishtrack.video.warm_up import compiling_ahead

    points = {
        fish: values.numbers("--name", _NAME_FORM, point, (2, 3))
        for fish, point in values.pairs("--name", _NAME_FORM, name).items()
    }
    names = [Name(fish, x, y, *map(int, frame)) for fish, (x, y, *frame) in points.items()]
    warnings = Warnings()
    with progress_bar() as progress, warnings_through_logging(), compiling_ahead(tracking["method"]):
        summary = track_video(
            source,
            output,
            save_gallery=save_gallery,
            progress=progress,
            on_warning=warnings.show,
            names=names,
            **tracking,
        )
    show_summary(summary, warnings)
