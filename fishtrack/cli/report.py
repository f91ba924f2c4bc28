"""`fishtrack report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from fishtrack.cli.options import Formats, Outline, Scale, View, arena, formats_in


def report(
    results: Annotated[Path, Argument(metavar="DIR", help="A folder of `fishtrack track` or `watch`.")],
    tracks: Annotated[
        Path | None,
        Option(metavar="FILE", help="Corrected tracks to report on: a CVAT export, or a tracks.csv."),
    ] = None,
    scale: Scale = None,
    view: View = None,
    outline: Outline = None,
    formats: Formats = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the files of --format.")] = False,
) -> None:
    """Write DIR/report.html again, and the tracks in other formats."""
    from fishtrack.monitor import has_record, write_page
    from fishtrack.video import report_again

    if has_record(results) and not (tracks or formats or scale or view or outline):
        echo(f"Wrote {write_page(results)}")
        return
    files = report_again(
        results,
        tracks=tracks,
        formats=formats_in(formats),
        overwrite=overwrite,
        **arena(scale, view, outline),
    )
    echo(f"Wrote {', '.join(map(str, files))}")
