"""`fishtrack review`."""

import webbrowser
from pathlib import Path
from threading import Thread
from typing import Annotated

from typer import Argument, Option, echo

from fishtrack.cli.options import Model, option


def review(
    source: Annotated[Path, Argument(metavar="VIDEO|DIR", help="A recording, or a folder of its results.")],
    setup: Annotated[Path | None, option("FILE", "The setup file to write. By default, NAME.toml.")] = None,
    output: Annotated[
        Path | None, option("DIR", "The folder for the run. By default, NAME-results.", "--output", "-o")
    ] = None,
    model: Model = None,
    fps: Annotated[float | None, option("F", "As for `fishtrack track`.")] = None,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any that is free.")] = 0,
    browser: Annotated[bool, Option("--open/--no-open", help="Open the page in a browser.")] = True,
) -> None:
    """Draw a recording's setup, or check and correct a run's ids, in a browser."""
    from fishtrack.review import open_review

    server = open_review(source, setup=setup, output=output, model=model, fps=fps, port=port)
    echo(f"Until Ctrl-C, the page is at {server.url}")
    if browser:  # a browser in the terminal would wait for the server
        Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()
    try:
        server.serve()
    finally:
        if folder := server.unreported:
            echo(f"The corrections are saved. To bring the report up to date: fishtrack report {folder}")
        if batch := server.stale_batch:
            echo(f"The tables in {batch} lack the corrections until the same fishtrack batch is run again.")
