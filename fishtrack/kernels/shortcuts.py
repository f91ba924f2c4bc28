"""All that leans on private parts of Numba, to compile, load and call kernels sooner.

`jit.py` imports this only with a release of Numba that it is tested on.
"""

# mypy: allow-untyped-calls

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, update_wrapper
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime.nrt import rtsys

_LONGEST_WAIT = 120  # seconds for another process's compiler, which may have been suspended


class Callee:
    """Compiled when a kernel calls it, and plain Python when Python does."""

    def __init__(self, function: Callable[..., Any], counts_references: bool, **options: Any) -> None:
        update_wrapper(self, function)
        self._function = function
        options |= {"no_cpython_wrapper": True, "_nrt": counts_references, "pipeline_class": _CalleeCompiler}
        self._compiled: Any = numba.njit(function, **options)
        self._numba_type_ = self._compiled._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)


class _CalleeCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _LinkedOnly(JITCodeLibrary):
    """Code that only runs as part of its caller's, so it is optimised and made machine code only there."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


def cached(compiled: Any) -> Any:
    """Give a compiled function a cache that loads quickly, and that one process at a time fills."""
    compile_now = compiled.compile

    def compile_in_turn(signature: Any) -> Any:
        with global_compiler_lock, _turn(Path(compiled._cache.cache_path, f"{compiled.__qualname__}.lock")):
            return compile_now(signature)

    compiled._cache, compiled.compile = _Cache(compiled.py_func), compile_in_turn
    return compiled


class _QuickToLoad(CompileResultCacheImpl):
    def reduce(self, result: Any) -> Any:
        """Without the callees' empty environments, to load which Numba imports their modules, and SciPy."""
        *parts, environments = super().reduce(result)
        return *parts, [each for each in environments if each.consts]

    def rebuild(self, context: Any, parts: Any) -> Any:
        """The bitcode is parsed only if a new kernel has to be linked to this one."""
        (name, kind, (machine_code, bitcode)), description, *rest = parts
        symbols = llvm.parse_assembly(
            f'define void @"{description.llvm_cpython_wrapper_name}"() {{ret void}}'
        )
        library = name, kind, (machine_code, symbols.as_bitcode())
        result = super().rebuild(context, (library, description, *rest))
        result.library._get_module_for_linking = partial(llvm.parse_bitcode, bitcode)
        return result


class _Cache(FunctionCache):
    _impl_class: Any = _QuickToLoad

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, which takes a third of a second."""
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        """Numba would raise on a full disk, though it has the machine code in memory."""
        with suppress(OSError):
            super().save_overload(signature, result)


@contextmanager
def _turn(lock: Path) -> Iterator[None]:
    """Wait for any process that is compiling the same function. Where files cannot be locked, both do."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            file, deadline = stack.enter_context(lock.open("a")), time.monotonic() + _LONGEST_WAIT
            while time.monotonic() < deadline:
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a forked child may hold it open
                    break
                time.sleep(0.05)
        yield


def unchecked(compiled: Any, types: tuple[Any, ...]) -> Any:
    """The machine code for arguments of these types, which takes them on trust."""
    return compiled.compile(types)
