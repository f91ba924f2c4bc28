"""The compile policy, in one place. Nothing compiles until it is first called."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# No fast-math: the input checks rely on NaN, and results must not depend on the processor.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_IS_OFF = numba.config.DISABLE_JIT  # type: ignore[attr-defined]
_ANY_IMAGE = numba.types.Array(numba.uint8, 3, "A", readonly=True)
_ANY_ROWS = numba.types.Array(numba.float64, 2, "A", readonly=True)
_IMPORT = re.compile(r"\nfrom (fishtrack[\w.]*) import (\([^)]*|.*)")

# Any other release is used only through its public interface, which gives the same results more slowly.
_TESTED_RELEASES = ("0.68.",)
HAS_SHORTCUTS = numba.__version__.startswith(_TESTED_RELEASES) and not _IS_OFF
if HAS_SHORTCUTS:
    from fishtrack.kernels import shortcuts


def kernel(function: Function) -> Function:
    """Compile a function for other kernels to call. It stays plain Python when Python calls it."""
    return _callee(function, counts_references=True)


def loop(function: Function) -> Function:
    """A `kernel` that makes no array, and so need not count references. Do not call a `kernel` from it."""
    return _callee(function, counts_references=False, forceinline=True)


def _callee(function: Function, counts_references: bool, **options: Any) -> Function:
    if HAS_SHORTCUTS:
        return cast(Function, shortcuts.Callee(function, counts_references, **_OPTIONS, **options))
    return register_jitable(**_OPTIONS, **options)(function)


def entry(function: Function, **options: Any) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk.

    Call it with one set of argument types only. Numba numbers the cache files of a function's
    signatures, and processes that start cold together can give two signatures one number.
    """
    if _IS_OFF:
        return function
    # Numba watches only the function's own file. The cache is named after __qualname__, so
    # this makes an edit to a callee in another file count too.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    return cast(Function, _cached(function, **options))


def _cached(function: Callable[..., Any], *signatures: Any, **options: Any) -> Any:
    compile_it = partial(numba.njit, *signatures, **_OPTIONS, **options)
    with suppress(RuntimeError):  # no writable folder at all: compile in each process
        return shortcuts.cached(compile_it()(function)) if HAS_SHORTCUTS else compile_it(cache=True)(function)
    return compile_it()(function)


class Direct:
    """An `entry` whose `call` skips Numba's look-up of the arguments' types, a third of a small frame's time.

    Nothing checks the types after the first call, so the caller must be sure of them. With `any_rows`, the
    first is a table of floats with any strides, and may be read-only.
    """

    def __init__(self, function: Callable[..., Any], *, any_rows: bool = False) -> None:
        self._function, self._first = function, (_ANY_ROWS,) * any_rows
        self.compiled: Any = entry(function)
        self.call: Callable[..., Any] = function if _IS_OFF else self._first_call

    def _first_call(self, *arguments: Any) -> Any:
        types = (*self._first, *map(_type_of, arguments[len(self._first) :]))
        self.call = (
            shortcuts.unchecked(self.compiled, types) if HAS_SHORTCUTS else _cached(self._function, types)
        )
        return self.call(*arguments)


def _type_of(argument: Any) -> Any:
    """Numba's type for it, but one for all images, whatever their strides and whether or not writable."""
    is_image = getattr(argument, "ndim", 0) == 3 and argument.dtype == "uint8"
    return _ANY_IMAGE if is_image else numba.typeof(argument)  # type: ignore[no-untyped-call]


@cache
def _source_digest(module: str) -> str:
    """A hash of a module's source, and that of all that it imports from this project, however indirectly."""
    digests: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in digests and (file := getattr(sys.modules.get(name), "__file__", None)):
            digests[name], imported = _read(file)
            waiting += imported
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()[:12]


@cache
def _read(file: str) -> tuple[str, list[str]]:
    """A source file's hash, and the names that it imports, of which some are modules."""
    source, imported = Path(file).read_text(encoding="utf-8"), []
    for origin, names in _IMPORT.findall("\n" + source):
        imported += [origin, *(f"{origin}.{member}" for member in re.findall(r"\w+", names))]
    return hashlib.sha256(source.encode()).hexdigest(), imported
