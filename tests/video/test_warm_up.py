"""The second process of a first run."""

import os
import subprocess

import numba
import pytest

from fishtrack.kernels.jit import HAS_SHORTCUTS
from fishtrack.video.warm_up import compiling_ahead

pytestmark = pytest.mark.skipif(not HAS_SHORTCUTS, reason="processes do not wait for each other's kernels")


@pytest.fixture
def started(monkeypatch):
    processes, start = [], subprocess.Popen

    def recorded(*arguments, **options):
        processes.append(start(*arguments, **options))
        return processes[-1]

    monkeypatch.setattr(subprocess, "Popen", recorded)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    return processes


def compile_something():
    numba.njit(lambda: 1)()


def test_one_process_starts_at_the_first_compile_and_its_work_succeeds(started):
    with compiling_ahead("fish"):
        assert not started
        compile_something()
        compile_something()
        assert [process.wait(600) for process in started] == [0]


def test_it_does_not_outlive_a_run_that_fails(started):
    with pytest.raises(KeyboardInterrupt), compiling_ahead("fish"):
        compile_something()
        raise KeyboardInterrupt
    assert started[0].returncode is not None
