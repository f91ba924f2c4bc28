"""The compile policy, in one place. Nothing compiles until it is first called."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# No fast-math: the input checks rely on NaN, and results must not depend on the processor.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_FOLDERS_WITH_KERNELS = ("kernels", "methods", "identity", "health")


def kernel(function: Function) -> Function:
    """Compile a function when a kernel calls it. Called from Python, it runs as plain Python."""
    return cast(Function, register_jitable(_nrt=True, **_OPTIONS)(function))


def loop(function: Function) -> Function:
    """Compile a function like `kernel`, if it makes no array: then it need not count references."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function))


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk.

    Call it with one set of argument types only. Numba numbers the cache files of a function's
    signatures, and processes that start cold together can give two signatures one number.
    """
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    # Numba watches only the function's own file. The cache is named after __qualname__, so
    # this makes an edit to a callee in another file count too.
    function.__qualname__ += f"_{_source_digest()}"
    compiled = numba.njit(function, **_OPTIONS)
    with suppress(RuntimeError):  # no writable folder at all: compile in each process
        compiled.enable_caching()
    return cast(Function, compiled)


def image_entry(function: Function) -> Function:
    """An `entry` whose first argument is an (H, W, C) uint8 image of any strides, writable or not."""
    compiled: Any = entry(function)
    if compiled is function:
        return function
    lock = Lock()

    @wraps(function)
    def call(image: Any, *arguments: Any) -> Any:
        with lock:
            if not compiled.signatures:
                any_image = numba.types.Array(numba.uint8, 3, "A", readonly=True)
                compiled.compile((any_image, *map(numba.typeof, arguments)))
                compiled.disable_compile()
        return compiled(image, *arguments)

    return cast(Function, call)


class Direct:
    """An `entry` whose `call` skips Numba's look-up of the arguments' types, a third of a small frame's time.

    Nothing checks the types after the first call, so the caller must be sure of them.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.compiled: Any = entry(function)
        self.call: Callable[..., Any] = function if self.compiled is function else self._first_call

    def _first_call(self, *arguments: Any) -> Any:
        self.call = self.compiled.compile(tuple(map(numba.typeof, arguments)))
        return self.call(*arguments)


@cache
def _source_digest() -> str:
    package = Path(__file__).parents[1]
    files = sorted(file for folder in _FOLDERS_WITH_KERNELS for file in (package / folder).glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
