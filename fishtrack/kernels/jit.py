"""The compile policy, in one place. Nothing compiles until it is first called."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# No fast-math: the input checks rely on NaN, and results must not depend on the processor.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_FOLDERS_WITH_KERNELS = ("kernels", "methods", "identity", "health")


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, **_OPTIONS))


def loop(function: Function) -> Function:
    """Compile a function like `kernel`, if it makes no array: then it need not count references."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS))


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


@cache
def _source_digest() -> str:
    package = Path(__file__).parents[1]
    files = sorted(file for folder in _FOLDERS_WITH_KERNELS for file in (package / folder).glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
