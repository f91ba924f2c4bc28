"""The `fishtrack` command. Each command imports its work only when it runs, so that `--help` is quick."""

import atexit
import gc
import signal
import sys
from io import TextIOWrapper

from fishtrack.errors import FishtrackError, explains_missing_desktop, needs_extra


def main() -> None:
    """Run a command. Whatever the user can put right ends as one line and a non-zero exit status."""
    # Being told to stop then unwinds as Ctrl-C does, and removes unfinished files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # The libraries make many objects that all stay, and searching them for garbage slows both start and end.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):  # a name that cannot be printed must not fail a finished run
        sys.stdout.reconfigure(errors="replace")
    try:
        with needs_extra("cpu"):
            from fishtrack.cli.app import app
        with explains_missing_desktop():
            app(prog_name="fishtrack")
    except KeyboardInterrupt:  # before Typer is there to catch it
        sys.exit(128 + signal.SIGINT)
    except FishtrackError as error:
        sys.exit(f"fishtrack: {error}")
    except MemoryError:
        sys.exit("fishtrack: out of memory. A long recording needs less with --no-refine or --every.")
    except OSError as error:
        sys.exit(f"fishtrack: {error.strerror or error}" + (f": {error.filename}" if error.filename else ""))
