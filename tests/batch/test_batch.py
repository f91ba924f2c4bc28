"""Real worker processes, and a real Dask cluster on loopback."""

import csv
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import cv2
import pytest

from fishtrack.batch import as_table, track_folder
from fishtrack.batch.finding import find_recordings
from fishtrack.errors import FishtrackError, InputError
from fishtrack.simulate import Tank
from fishtrack.video.demo import film
from fishtrack.video.run.fingerprints import identify, is_unchanged
from tests.video.clips import encode, picture

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
QUICK = {"method": "bytetrack"}


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    path = tmp_path_factory.mktemp("film") / "tank.mp4"
    film(Tank(3, seconds=3, size=(320, 240), seed=1), path)
    return path.read_bytes()


@pytest.fixture
def clips(footage, tmp_path):
    for name in ("=a.mp4", "b.MP4", "day 2/b.mp4"):
        (tmp_path / "clips" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "clips" / name).write_bytes(footage)
    return tmp_path / "clips"


def statuses(outcomes):
    return {outcome.recording: outcome.status for outcome in outcomes}


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_what_counts_as_a_recording(tmp_path):
    for name in (
        "a.mp4",
        "A.avi",
        "v1.2.mov",
        "._a.mp4",
        "notes.txt",
        ".trash/x.mp4",
        "out/x/y.mp4",
        "old/run.json",
        "old/annotated.mp4",
        "seq/seqinfo.ini",
        "pics/1.png",
        "pics/2.png",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = {"a.mp4", "A.avi", "v1.2", "seq"}
    assert find_recordings(tmp_path, tmp_path / "out", with_images=False).keys() == found
    assert find_recordings(tmp_path, tmp_path / "out", with_images=True).keys() == found | {"pics"}
    with pytest.raises(InputError, match="holds no videos"):
        find_recordings(tmp_path / "pics", tmp_path / "out", with_images=False)


@posix_only
def test_linked_folders_and_any_video_count_and_the_rest_is_named(tmp_path, caplog):
    top, disk = tmp_path / "top", tmp_path / "disk"
    for folder in (top, disk):
        folder.mkdir()
    encode(disk / "a.mp4")
    encode(top / "b.mp4")
    encode(top / "b.gif", codec="gif", layout="rgb8")
    encode(top / "logo.gif", [picture(0)], codec="gif", layout="rgb8")
    encode(top / "c.m2t", codec="mpeg2video")
    encode(top / "d.mjpg", codec="mjpeg", layout="yuvj420p")
    (top / "e.dav").write_bytes((top / "b.mp4").read_bytes())
    (top / "b.LRV").write_bytes((top / "b.mp4").read_bytes())
    (top / "notes.nfo").write_text("Fed at noon.\n" * 999)
    cv2.imwritemulti(str(top / "stack.tif"), [picture(0), picture(1)])
    for name, target in {"linked": disk, "twice": disk, "loop": tmp_path, "gone": tmp_path / "x"}.items():
        (top / name).symlink_to(target)
    found = find_recordings(top, top / "out", with_images=False)
    assert found.keys() == {"linked/a", "b", "b.gif", "c", "d", "e", "stack"}
    named = {name for text in caplog.messages for name in text.split(":")[0].replace(",", "").split()[2:]}
    assert named == {"logo.gif", "b.LRV", "notes.nfo", "twice", "loop", "gone"}


def test_frames_of_the_same_size_but_other_footage_are_not_skipped(tmp_path):
    def save(start):
        for index in range(20):
            cv2.imwrite(str(tmp_path / "in" / "a" / f"{index}.bmp"), picture(start + index))

    def again():
        return track_folder(tmp_path / "in", tmp_path / "out", workers=1, fps=25, count=3)[0]

    (tmp_path / "in" / "a").mkdir(parents=True)
    save(0)
    first = again()
    assert first.status == "done" and first.note
    save(0)
    assert again() == first._replace(status="skipped")
    save(1)
    assert "the recording has changed" in again().note


def test_one_other_frame_in_a_long_folder_is_noticed(tmp_path):
    for index in range(600):
        cv2.imwrite(str(tmp_path / f"{index}.bmp"), picture(0))
    known = identify(tmp_path)
    cv2.imwrite(str(tmp_path / "599.bmp"), picture(0))
    assert is_unchanged(known, tmp_path)
    cv2.imwrite(str(tmp_path / "6.bmp"), picture(0) + 1)
    assert not is_unchanged(known, tmp_path)


def test_a_bad_file_stops_nothing_and_only_whole_results_are_skipped(clips, footage):
    out = clips / "results"
    (clips / "bad.mp4").write_text("no video")
    first = track_folder(clips, out, workers=2, **QUICK)
    assert statuses(first) == {"=a": "done", "b": "done", "bad": "failed", "day 2/b": "done"}
    assert "not a video" in as_table(first) and as_table(first).endswith("3 done, 0 skipped, 1 failed.")
    with (out / "batch-summary.csv").open() as file:
        assert list(csv.reader(file))[1][:3] == ["'=a", "done", "90"]

    written = (out / "=a" / "tracks.csv").stat().st_mtime_ns
    (out / "b" / "run.json").unlink()
    (out / "b" / ".unfinished-x").mkdir()
    (out / "day 2" / "b" / "tracks.csv").write_text("frame,time")
    (clips / "bad.mp4").write_bytes(footage)
    second = track_folder(clips, out, workers=1, **QUICK)
    assert statuses(second) == {"=a": "skipped", "b": "done", "bad": "done", "day 2/b": "failed"}
    assert second[0][2:] == first[0][2:] and "cut short" in second[3].note
    assert (out / "=a" / "tracks.csv").stat().st_mtime_ns == written and not list(out.glob("b/.*"))

    (clips / "b.MP4").write_bytes(footage[:-9])
    notes = [outcome.note for outcome in track_folder(clips, out, workers=1, every=2, **QUICK)]
    assert "setting of every" in notes[0] and "recording has changed" in notes[1]


def test_saved_detections_are_tracked_again_as_a_batch(clips, tmp_path):
    track_folder(clips, tmp_path / "one", workers=1, every=2, **QUICK)
    for status in ("done", "skipped"):
        again = track_folder(tmp_path / "one", tmp_path / "two", workers=1, **QUICK)
        assert statuses(again) == dict.fromkeys(["=a", "b", "day 2/b"], status)


def test_other_peoples_files_are_kept_and_a_sequence_is_skipped_once_done(clips):
    (clips / "b").mkdir()
    (clips / "b" / "trajectories.npy").write_text("from another program")
    (clips / "seq" / "det").mkdir(parents=True)
    (clips / "seq" / "det" / "det.txt").write_text("1,-1,0,0,9,9,0.9\n")
    (clips / "seq" / "seqinfo.ini").write_text("[Sequence]\nframeRate=10\n")
    for status in ("done", "skipped"):
        found = statuses(track_folder(clips, clips, workers=1, **QUICK))
        assert found == {"=a": status, "b": "failed", "day 2/b": status, "seq": status}
    assert (clips / "b" / "trajectories.npy").read_text() == "from another program"


def test_a_wrong_option_is_refused_before_any_work(clips, tmp_path):
    with pytest.raises(FishtrackError, match="Did you mean 'bytetrack'"):
        track_folder(clips, tmp_path / "out", method="bytetrak")
    assert not (tmp_path / "out").exists()


@posix_only
def test_a_local_worker_that_is_killed_is_replaced(clips, tmp_path):
    before, killed = set(multiprocessing.active_children()), []

    def kill_when_busy():
        wait_for(lambda: any(tmp_path.glob("out/*/.unfinished-*")))
        killed.extend(set(multiprocessing.active_children()) - before)
        os.kill(killed[0].pid, signal.SIGKILL)

    threading.Thread(target=kill_when_busy, daemon=True).start()
    outcomes = track_folder(clips, tmp_path / "out", workers=1, **QUICK)
    assert killed and set(statuses(outcomes).values()) == {"done"}


@posix_only
def test_a_stopped_batch_leaves_nothing_half_written_and_can_go_on(clips, tmp_path):
    command = [
        sys.executable,
        "-m",
        "fishtrack.cli",
        "batch",
        clips,
        "-o",
        tmp_path / "out",
        "--method=bytetrack",
        "--workers=1",
    ]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    wait_for(lambda: any(tmp_path.glob("out/*/.unfinished-*")))
    process.terminate()
    assert "Traceback" not in process.communicate()[1] and process.returncode == 128 + signal.SIGTERM
    assert not any(tmp_path.glob("out/**/.unfinished-*"))
    assert "0 failed" in subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="looks for the worker in /proc")
def test_ctrl_c_while_a_worker_starts_shows_no_traceback(clips, tmp_path):
    setup = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{setup}; from fishtrack.cli import main; main()", "batch", clips]
    process = subprocess.Popen(
        [*command, "-o", tmp_path / "out", "--workers=1"], stderr=subprocess.PIPE, start_new_session=True
    )

    def is_worker_importing():
        lists = Path(f"/proc/{process.pid}/task").glob("*/children")
        with suppress(OSError):  # a thread has ended
            children = [pid for file in lists for pid in file.read_text().split()]
            return any("numpy" in Path(f"/proc/{pid}/maps").read_text() for pid in children)

    wait_for(is_worker_importing)
    os.killpg(process.pid, signal.SIGINT)
    assert b"Traceback" not in process.communicate()[1] and process.returncode == 128 + signal.SIGINT


@posix_only
def test_a_dask_cluster_finishes_when_one_of_two_workers_is_killed(clips, tmp_path):
    distributed = pytest.importorskip("distributed")
    (clips / "bad.mp4").write_text("no video")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=0, **loopback) as cluster, distributed.Client(cluster) as client:
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            cluster.scheduler_address,
            "--nthreads=1",
            "--no-nanny",
            "--no-dashboard",
            "--host=127.0.0.1",
            "--dashboard-address=127.0.0.1:0",
        ]
        workers = [subprocess.Popen([*command, f"--local-directory={tmp_path}"]) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            pids, killed = client.run(os.getpid), []

            def kill_a_busy_worker():
                wait_for(lambda: any(tmp_path.glob("out/**/.unfinished-*/tracks.csv")))
                killed.append(next(pids[worker] for worker, jobs in client.processing().items() if jobs))
                os.kill(killed[0], signal.SIGKILL)

            threading.Thread(target=kill_a_busy_worker, daemon=True).start()
            outcomes = track_folder(clips, tmp_path / "out", scheduler=cluster.scheduler_address, **QUICK)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert len(killed) == 1
    assert statuses(outcomes) == {"=a": "done", "b": "done", "bad": "failed", "day 2/b": "done"}
    assert len({path.read_bytes() for path in tmp_path.glob("out/**/tracks.csv")}) == 1
    assert not any(tmp_path.glob("out/**/.unfinished-*"))
