"""On a first run, compile the tracker on another core, while this one compiles the detector."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from fishtrack.common.progress import on_first_compile
from fishtrack.kernels.jit import HAS_SHORTCUTS

# It tracks two fish for a moment, which leaves their kernels in the cache.
_SCRIPT = """
import gc, sys
gc.set_threshold(100_000)
sys.path[:] = sys.argv[2:]
from fishtrack import track_sequence
dets = [[[4 * t, 10, 4 * t + 40, 30, 0.9], [300 - 4 * t, 20, 340 - 4 * t, 40, 0.9]] for t in range(60)]
track_sequence(dets[:20] + [[]] * 5 + dets[25:], sys.argv[1], refine=True)
"""


@contextmanager
def compiling_ahead(method: str) -> Iterator[None]:
    """If anything has to be compiled in this block, start a process that compiles what tracking will need.

    A kernel that the process is working on is waited for, and one that it never reaches is compiled here.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with ExitStack() as stack:

        def start() -> None:
            command = [sys.executable, "-P", "-c", _SCRIPT, method, *sys.path]
            silent = subprocess.DEVNULL
            with suppress(OSError):
                helper = subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent)
                stack.enter_context(helper)
                stack.callback(helper.kill)

        if cores > 1 and HAS_SHORTCUTS:
            stack.enter_context(on_first_compile(start))
        yield
