"""How long work tells its caller where it stands."""

from collections.abc import Callable

# Is called with a stage's name, the work done, and the total if that is known.
Progress = Callable[[str, float, float | None], None]


def no_progress(stage: str, done: float, total: float | None) -> None:
    """Show nothing."""
