"""What needs a process of its own: imports, the compile cache, and Numba's switches."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fishtrack
from fishtrack.kernels.jit import HAS_SHORTCUTS

ROOT = Path(__file__).parents[1]


def start(*arguments, cwd=ROOT, **environment):
    environment = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([sys.executable, *arguments], cwd=cwd, env=environment, text=True, **pipes)


def finish(process):
    output, _ = process.communicate(timeout=1200)
    assert process.returncode == 0, output
    return output.strip()


def test_importing_compiles_nothing_and_needs_only_numpy_and_numba():
    script = """
import sys
for name in ("cv2", "scipy", "PIL", "av", "typer", "imagehash"):
    sys.modules[name] = None
from numba.core import event
with event.install_recorder("numba:compile") as compiles:
    from fishtrack import *
    Tracker("fish"), Tracker("bytetrack"), Tracker("guppy")
print(len(compiles.buffer))
"""
    assert finish(start("-c", script)) == "0"


# A small kernel with a callee in another file. It prints its result, and whether it came from the cache.
PROBE = """
import numpy as np
from fishtrack.refine.recorder import keep_frame
from fishtrack.refine.tracklets import LIVE
from fishtrack.kernels.boxes import BOX
boxes = np.zeros(1, BOX)
keep_frame.call(np.array([[0.0, 0, 5, 5]]), np.zeros((0, 8)), boxes, np.zeros(1, LIVE), 0)
print(boxes["score"][0], bool(keep_frame.compiled.stats.cache_hits))
"""


@pytest.fixture
def install(tmp_path):
    package = Path(fishtrack.__file__).parent
    shutil.copytree(package, tmp_path / "fishtrack", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def probe(install, **environment):
    return start("-c", PROBE, cwd=install, NUMBA_CACHE_DIR="", NUMBA_DISABLE_JIT=0, **environment)


def test_cold_starts_at_once_fill_a_cache_that_notices_an_edited_callee(install):
    results = [finish(process) for process in [probe(install) for _ in range(3)]]
    assert {result[:3] for result in results} == {"1.0"}
    if HAS_SHORTCUTS and sys.platform != "win32":
        assert results.count("1.0 False") == 1  # the others waited for it
    assert finish(probe(install)) == "1.0 True"
    callee = install / "fishtrack" / "kernels" / "rows.py"
    callee.write_text(callee.read_text().replace("> 4 else 1.0", "> 4 else 0.25"))
    assert finish(probe(install)) == "0.25 False"


def test_a_new_kernel_can_call_one_that_came_from_the_cache(install):
    (install / "kernels.py").write_text(
        "from fishtrack.kernels.jit import entry\n"
        "@entry\ndef inner(x): return 2 * x\n"
        "@entry\ndef outer(x): return inner(x) + 1\n"
    )
    script = "from kernels import *; print({}(3), len(inner.stats.cache_hits))"
    runs = (start("-c", script.format(name), cwd=install, NUMBA_DISABLE_JIT=0) for name in ("inner", "outer"))
    assert [*map(finish, runs)] == ["6 0", "7 1"]


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache is found through XDG_CACHE_HOME")
def test_a_read_only_install_uses_the_users_cache_or_none(install):
    # A file in the folder's place stops even root from writing there.
    blocked = install / "fishtrack" / "refine" / "__pycache__"
    blocked.touch()
    assert [finish(probe(install, XDG_CACHE_HOME=install / "home")) for _ in range(2)] == [
        "1.0 False",
        "1.0 True",
    ]
    assert finish(probe(install, XDG_CACHE_HOME=blocked)) == "1.0 False"


def test_a_full_disk_costs_only_the_cache(install, disk_with_room):
    with disk_with_room(3000):
        process = probe(install, PYTHONDONTWRITEBYTECODE=1)
    assert finish(process) == "1.0 False"
    assert [finish(probe(install)) for _ in range(2)] == ["1.0 False", "1.0 True"]


def test_an_untested_release_of_numba_is_used_through_its_public_interface(tmp_path):
    script = """
import sys, numba, numpy as np
numba.__version__ = sys.argv[1] or numba.__version__
from fishtrack import Tracker, similarity
tracker = Tracker("bytetrack")
print([tracker.update([[t, 5, t + 20, 15, 0.9], [60 - t, 30, 80 - t, 45, 0.8]]).tolist() for t in range(9)])
picture = np.random.default_rng(0).integers(0, 255, (60, 90, 3), np.uint8)
print(similarity(picture, [5, 5, 40, 30], picture[::-1, ::2], [0, 9, 30, 40]))
print("fishtrack.kernels.shortcuts" in sys.modules)
"""
    usual, later = start("-c", script, ""), start("-c", script, "9.0.0", NUMBA_CACHE_DIR=tmp_path)
    assert finish(later).splitlines() == [*finish(usual).splitlines()[:-1], "False"]


def test_every_method_gives_the_same_tracks_with_the_jit_off():
    script = """
import numpy as np
from fishtrack import track_sequence
frames = np.random.default_rng(0).integers(0, 255, (25, 60, 90, 3), np.uint8)
dets = [[[t, 5, t + 20, 15, 0.9, 0], [60 - t, 30, 80 - t, 45, 0.95, 1]] for t in range(25)]
for method in ("fish", "bytetrack", "guppy"):
    for refine in (False, True):
        last = track_sequence(dets, method, frames=frames, classes=["healthy", "dead"], refine=refine)[-1]
        print(np.round(last, 4).tolist(), last.state)
"""
    plain, compiled = (start("-W", "ignore", "-c", script, NUMBA_DISABLE_JIT=switch) for switch in (1, 0))
    assert finish(plain) == finish(compiled)


@pytest.mark.slow
def test_hard_input_with_bounds_checks_on(tmp_path):
    arguments = "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/hard_input.py"
    assert "6 passed" in finish(start(*arguments, NUMBA_BOUNDSCHECK=1, NUMBA_CACHE_DIR=tmp_path))
