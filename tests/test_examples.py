import runpy
from pathlib import Path

import numpy as np
import pytest

from fishtrack import Tracker
from tests.outside import snippet

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_track_boxes(capsys):
    runpy.run_path(str(EXAMPLES / "track_boxes.py"))
    assert "Refined: ids [1, 2, 3, 4, 5]" in capsys.readouterr().out


def test_names_and_health(capsys):
    runpy.run_path(str(EXAMPLES / "names_and_health.py"))
    last = dict(line.split(": ") for line in capsys.readouterr().out.splitlines()[-4:])
    assert set(last) == {"Nemo", "Bob", "A fish with no name"}


def test_the_guides_loop(capsys):
    video = [np.zeros((60, 80, 3), np.uint8)] * 3
    exec(snippet("guide.md", "BYTETracker"), {"video": video, "detector": lambda _: [[10, 20, 50, 40, 0.9]]})
    rows = np.loadtxt(capsys.readouterr().out.splitlines())
    assert rows == pytest.approx(np.tile([1, 10, 20, 50, 40], (3, 1)))


def test_the_docs_lines_for_yolox():
    names = {"np": np, "tracker": Tracker("bytetrack"), "img_size": (640, 640), "img_info": (720, 1280)}
    names["output"] = np.array([[10, 20, 50, 40, 0.9, 0.8, 0]])
    exec(snippet("api.md", "img_size"), names)
    assert names["tlwh"] == pytest.approx(np.array([[20, 40, 80, 40]]))
    assert names["tracks"].score == pytest.approx([0.72])
