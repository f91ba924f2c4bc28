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
        for other, least in targets.items():
            if fish in least and (other, fish) in times:
                ratio = times[other, fish] / times[name, fish]
                verdict = "met" if ratio >= least[fish] else "MISSED"
                line += f"  {ratio:6.1f} x {other}, target {least[fish]}: {verdict}"
        terminalreporter.write_line(line)
