import os
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
import requests

from fishtrack.errors import InputError
from fishtrack.experiment.setup import read_setup
from fishtrack.review import open_review
from fishtrack.video import open_source, read_corrected_tracks, track_video
from fishtrack.video.frames import Position
from tests.video.clips import encode, find_bright, picture


@pytest.fixture
def web():
    with requests.Session() as session:
        session.trust_env = False  # no proxy
        yield session


def test_only_the_printed_address_is_answered_and_only_with_the_runs_pages(run, serve, web):
    url = serve(run)
    place = urlsplit(url)
    assert place.hostname == "127.0.0.1" and web.get(url + "results/report.html").ok
    edit = {"version": "", "given": {"kind": "delete", "fish": 1}}
    refused = [
        web.get(f"http://{place.netloc}/state"),
        web.get(f"{url[:-2]}/state"),
        web.get(url + "state", headers={"Host": f"example.org:{place.port}"}),
        web.post(url + "edit", json=edit, headers={"Origin": "http://example.org"}),
    ]
    assert [answer.status_code for answer in refused] == [403] * 4
    for path in ("results/run.json", "results/..%2Fa.mp4", "static/..%2Fserver.py"):
        assert web.get(url + path).status_code == 404
    assert not (run / "corrections.json").exists()


def test_a_stale_tab_or_a_bad_edit_changes_nothing(run, serve, web):
    url = serve(run)

    def send(version, **given):
        return web.post(url + "edit", json={"version": version, "given": given})

    version = send("", kind="name", fish=1, name="Nemo").json()["version"]
    assert send("", kind="delete", fish=1).status_code == 409
    assert send(version, kind="name", fish=2, name="Nemo").json() == {
        "error": "fish 1 already has the name Nemo"
    }
    assert "fish: Input should be" in send(version, kind="delete", fish="x").json()["error"]
    assert (
        web.get(url + "state").json()["edits"] == ["named 1 Nemo"] and len(read_corrected_tracks(run)) == 80
    )


@pytest.mark.parametrize(
    ("name", "fps", "is_steady"),
    [
        ("a.mp4", None, False),
        ("a.mkv", 5, False),
        ("a.avi", None, True),
        ("a.ts", None, True),
        ("a.h264", 25, True),
    ],
)
def test_stills_are_exactly_the_tracked_frames(tmp_path, name, fps, is_steady):
    times = None if is_steady else np.random.default_rng(0).choice([0.004, 0.08], 90).cumsum()
    clip = encode(tmp_path / name, [picture(index) for index in range(90)], times=times, options={"g": "16"})
    source = open_source(clip, fps)
    frames = [*source.frames()]
    for wanted in (frames[:3], frames[31:50], frames[47::6], frames[-1:]):
        stills = source.stills([Position(frame.index, frame.time) for frame in wanted])
        assert all((still == frame.image).all() for still, frame in zip(stills, wanted, strict=True))


def test_boxes_lie_on_their_frames_in_a_recording_of_several_parts(tmp_path, serve, web):
    parts = [
        encode(tmp_path / f"{part}.mp4", [picture(25 * part + index) for index in range(25)])
        for part in (0, 1)
    ]
    track_video(parts, tmp_path / "out", find_bright, every=2)
    url = serve(tmp_path / "out")
    for place in (20, 11, 12, 13, 24, 3):
        image = cv2.imdecode(
            np.frombuffer(web.get(f"{url}frames/{place}").content, np.uint8), cv2.IMREAD_COLOR
        )
        (shown,) = web.get(f"{url}boxes/{place}/{place + 1}").json()
        assert find_bright(image)[0][0] == 4 + shown["frame"] == 4 + 2 * place
        assert min(shown["fish"], key=lambda fish: fish["box"][1])["box"][0] == pytest.approx(
            4 + 2 * place, abs=0.9
        )


def test_a_setup_written_by_hand_keeps_its_keys_and_a_copy(original, tmp_path, serve, web):
    file, text = tmp_path / "mine.toml", '# notes\nzones = ["top"]\n[thresholds]\nburst_speed = "9 BL/s"\n'
    file.write_text(text)
    url = serve(original.with_name("a.mp4"), setup=file)
    state = web.get(url + "state").json()
    for outline, status in (([500, 500, 600, 600], 400), ([0, 0, 80, 90], 200)):
        given = state["setup"] | {"arenas": {'é "a".b': {"outline": outline}}}
        assert (
            web.post(url + "save", json={"version": state["version"], "given": given}).status_code == status
        )
    setup = read_setup(file)
    assert (setup.arena_names, setup.zones, setup.thresholds.burst_speed) == (
        ['é "a".b'],
        {"top": "top"},
        "9 BL/s",
    )
    assert (tmp_path / "mine.toml.bak").read_text() == text


def test_what_cannot_be_reviewed_is_named(original):
    with pytest.raises(InputError, match="holds detections"):
        open_review(original / "detections.npz")
    with pytest.raises(InputError, match="tracked already"):
        open_review(original, fps=5)


def test_a_batch_leads_to_one_of_its_runs(run):
    (run.parent / "batch-summary.csv").touch()
    with pytest.raises(InputError, match=r"holds a batch: .* such as .*out$"):
        open_review(run.parent)


@pytest.mark.skipif(os.name == "nt", reason="it sends a signal")
@pytest.mark.parametrize("is_in_batch", [False, True])
def test_the_command_prints_its_address_and_says_what_is_left_to_do(run, web, is_in_batch):
    if is_in_batch:
        (run.parent / "batch-summary.csv").touch()
    command = [sys.executable, "-m", "fishtrack.cli", "review", str(run), "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            assert web.post(url + "edit", json={"given": {"kind": "delete", "fish": 1}}).ok
        finally:
            process.send_signal(signal.SIGTERM)
        said = process.stdout.read()
    assert f"fishtrack report {run}" in said and ("fishtrack batch" in said) == is_in_batch
