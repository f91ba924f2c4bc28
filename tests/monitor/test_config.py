import datetime
import shutil
from pathlib import Path

import pytest

from fishtrack.errors import InputError
from fishtrack.monitor import Watch, read_config
from tests.monitor.parts import PASSWORD, Colours

ADDRESS = f"rtsp://viewer:{PASSWORD}@127.0.0.1:8554/live"
CAMERA = f'[cameras.a]\nsource = "{ADDRESS}"\n'


def read(folder, text, encoding="utf-8"):
    (folder / "tanks.toml").write_bytes(text.encode(encoding))
    return read_config(folder / "tanks.toml")


def test_the_croaker_example_is_valid(tmp_path):
    example = shutil.copy(Path(__file__).parents[2] / "examples" / "croaker-ponds.toml", tmp_path)
    (tmp_path / "croaker.onnx").touch()
    config = read_config(example)
    assert [camera.too_many for camera in config.cameras.values()] == [5] * 6
    assert (config.folder, config.detector.model) == (str(tmp_path / "ponds"), str(tmp_path / "croaker.onnx"))

    class TurnedOver(Colours):
        classes = ("turned over",)

    watch = Watch(config, TurnedOver())
    watch.close()


def test_a_camera_overrules_the_defaults(tmp_path):
    config = read(tmp_path, f"[defaults]\ncount = 5\nsustain = 9\n{CAMERA}count = 7\n[cameras.b]\nsource = 0")
    assert [(camera.count, camera.sustain) for camera in config.cameras.values()] == [(7, 9), (5, 9)]
    assert PASSWORD not in repr(config)


@pytest.mark.parametrize("daily", ['"8:30"', '" 08:30 "', "08:30:00"])
def test_a_file_as_notepad_saves_it(tmp_path, daily):
    text = f'[alerts]\nnotify = "json://127.0.0.1"\ndaily = {daily}\n'
    text += '[cameras."Étang"]\nsource = " RTSP://127.0.0.1/A "'
    config = read(tmp_path, text.replace("\n", "\r\n"), "utf-8-sig")
    assert (config.alerts.daily, len(config.alerts.notify)) == (datetime.time(8, 30), 1)
    assert config.cameras["Étang"].source.get_secret_value() == "rtsp://127.0.0.1/A"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cameras: Field required"),
        (CAMERA + "cuont = 3", "cameras.a.cuont: there is no such key. Did you mean count?"),
        (CAMERA + "keep_days = 3", "cameras.a.keep_days: .* above the first table"),
        (CAMERA + "count = 0", "cameras.a.count: this must be greater"),
        (CAMERA + 'count = "8"', "cameras.a.count: .* without quotes"),
        (CAMERA + "count =\xa08", "line 3.*no-break spaces"),
        (CAMERA + "sustain = nan", "cameras.a.sustain"),
        (CAMERA + "roi = [9, 9, 1, 1]", "cameras.a: roi: A region"),
        (CAMERA + 'method = "fsh"', "cameras.a: There is no method 'fsh'"),
        (CAMERA + 'ignore = "motionles"', "cameras.a: ignore: .*Did you mean 'motionless'"),
        (CAMERA + 'states = {x = "dead"}', "cameras.a: states: There is no class 'x'"),
        (CAMERA + "[defaults]\ncount = true", "defaults.count"),
        (CAMERA + '[detector]\nmodel = "gone.onnx"', "detector.model: there is no such file"),
        (CAMERA + '[alerts]\ndaily = "8pm"', "alerts.daily: give a time on the 24-hour clock"),
        (CAMERA + f'[alerts]\nnotify = ["nosuch://{PASSWORD}"]', r"alerts.notify\[1\]: Apprise cannot"),
        (CAMERA + f'[alerts]\nheartbeat = "{PASSWORD}"', "alerts.heartbeat"),
        (CAMERA.replace("@", "#1@"), "cameras.a.source: .*%23"),
        (CAMERA.replace("//", "/"), "cameras.a.source: this is no video file"),
        (CAMERA.replace("rtsp", "rstp"), "cameras.a.source: the address must start with rtsp://"),
        (CAMERA.replace('"', ""), "not valid TOML.*line 2"),
        (f'[[cameras]]\nsource = "{ADDRESS}"', r"cameras: this must be a table, such as \[cameras.NAME\]"),
        ('[cameras.a]\nsource = "C:\\Users\\me.mp4"', "single quotes"),
        ('[cameras.a]\nsource = "tanks.toml"', "cameras.a.source: .*tanks.toml"),
    ],
)
def test_an_error_names_the_key_and_never_the_password(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as raised:
        Watch(read(tmp_path, text), Colours())
    assert PASSWORD not in str(raised.value)


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read(tmp_path, CAMERA, "utf-16")
