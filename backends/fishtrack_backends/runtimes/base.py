"""What a runtime does. It knows nothing of families."""

from collections.abc import Callable
from typing import Any, Protocol

from numpy.typing import NDArray

Session = Callable[[NDArray[Any]], list[NDArray[Any]]]  # input to outputs; threads may share one


class Runtime(Protocol):
    name: str
    device: str

    def compile(self, model: Any, *, threads: int, workers: int) -> Session:
        """Compile for `workers` calls at a time, which share `threads` cores between them."""
