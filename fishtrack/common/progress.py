"""How long work tells its caller where it stands."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

# Is called with a stage's name, the work done, and the total if that is known.
Progress = Callable[[str, float, float | None], None]

_COMPILING = "fishtrack: compiling for this machine, which can take a minute. Later runs start at once."


def no_progress(stage: str, done: float, total: float | None) -> None:
    """Show nothing."""


def note_on_compiling() -> AbstractContextManager[None]:
    """Explain the wait, once, if Numba has to compile."""
    return on_first_compile(lambda: print(_COMPILING, file=sys.stderr, flush=True))


@contextmanager
def on_first_compile(action: Callable[[], None]) -> Iterator[None]:
    """Call `action` as Numba starts on the first kernel of this block that is not in its cache."""
    from numba.core import event

    class First(event.Listener):
        has_come = False

        def on_start(self, _: object) -> None:
            if not self.has_come:
                self.has_come = True
                action()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", First()):
        yield
