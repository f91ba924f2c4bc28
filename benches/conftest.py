"""After pytest-benchmark's table, print the time for one frame, and each ratio beside its target."""

import os

import pytest

for threads in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
    os.environ[threads] = "1"


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    runs = [(run.extra_info, run.stats.min) for run in config._benchmarksession.benchmarks if run.stats]
    times = {(info["tracker"], info["fish"]): 1e6 * best / info["frames"] for info, best in runs}
    terminalreporter.section("microseconds for one update, in the best round")
    for info, _ in sorted(runs, key=lambda run: (run[0]["tracker"], run[0]["fish"])):
        name, fish, targets = info["tracker"], info["fish"], info["targets"]
        line = f"{name:42}{fish:6} fish {times[name, fish]:10.1f}"
        if baseline := times.get((targets.get("baseline"), fish)):
            ratio = baseline / times[name, fish]
            verdict = "met" if ratio >= targets[fish] else "MISSED"
            line += f"  {ratio:6.1f} x {targets['baseline']}, target {targets[fish]}: {verdict}"
        terminalreporter.write_line(line)
