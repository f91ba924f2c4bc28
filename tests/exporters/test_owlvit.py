"""OWL-ViT's loading and export, on a tiny copy with random weights."""

import json
import shutil
import string

import numpy as np
import pytest

pytest.importorskip("transformers")

import torch
import transformers
from typer.testing import CliRunner

from fishtrack import load_detector
from fishtrack.cli.app import app
from fishtrack.errors import FishtrackError, InputError
from fishtrack_exporters.labelling.owlvit_teacher import OwlVitTeacher
from fishtrack_exporters.networks import owlvit

pytestmark = pytest.mark.usefixtures("one_thread")

FRAME = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("owlvit")
    letters = [letter + end for letter in string.ascii_lowercase for end in ("", "</w>")]
    words = ["!", *letters, "<|startoftext|>", "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({word: index for index, word in enumerate(words)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "CLIPTokenizer"}')
    tower = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = {**tower, "vocab_size": len(words), "bos_token_id": len(words) - 2, "eos_token_id": len(words) - 1}
    config = transformers.OwlViTConfig(
        text_config=text, vision_config={**tower, "image_size": 96}, projection_dim=16
    )
    torch.manual_seed(0)
    model = transformers.OwlViTForObjectDetection(config)
    for head in (model.box_head, model.class_head):
        for weight in head.parameters():
            weight.data.normal_(std=0.15)
    model.save_pretrained(folder)
    return folder


def test_the_fixed_question_gives_the_librarys_own_answer(copy):
    tokens = transformers.AutoTokenizer.from_pretrained(copy)("a photo of a fish", return_tensors="pt")
    pixels = torch.randn(1, 3, 96, 96)
    expected = transformers.OwlViTForObjectDetection.from_pretrained(copy)(pixel_values=pixels, **tokens)
    torch.testing.assert_close(
        owlvit.load_owlvit(copy, print)(pixels), (expected.pred_boxes, expected.logits)
    )


@pytest.mark.parametrize(
    ("name", "runtimes"), [("a.onnx", ("onnxruntime", "openvino")), ("a.xml", ("openvino",))]
)
def test_the_export_finds_what_the_teacher_finds(copy, tmp_path, name, runtimes):
    result = CliRunner().invoke(app, ["export", "owlvit", "--owlvit", str(copy), "-o", str(tmp_path / name)])
    assert result.exit_code == 0, result.exception
    frame = FRAME[:54]
    expected = OwlVitTeacher(owlvit.load_owlvit(copy, print), torch.device("cpu"))(frame)
    assert len(expected) > 3
    for runtime in runtimes:
        detector = load_detector(tmp_path / name, runtime=runtime, score=0.05)
        assert (detector.classes, detector.description.split()[0]) == (("fish",), "owlvit")
        np.testing.assert_allclose(detector(frame), expected, atol=0.01)


@pytest.mark.parametrize("missing", ["config.json", "model.safetensors", "vocab.json"])
def test_a_copy_that_lacks_a_file_is_refused(copy, tmp_path, missing):
    (shutil.copytree(copy, tmp_path / "copy") / missing).unlink()
    with pytest.raises(InputError, match=f"copy of google/owlvit-base-patch32: .*{missing}"):
        owlvit.load_owlvit(tmp_path / "copy", print)


def test_the_download_is_announced_first_and_its_failure_explained(monkeypatch):
    said = []

    def offline(name, **options):
        raise OSError(f"no network, after {len(said)} line")

    monkeypatch.setattr(owlvit, "try_to_load_from_cache", lambda *file: None)
    monkeypatch.setattr(owlvit, "snapshot_download", offline)
    with pytest.raises(FishtrackError, match=r"no network, after 1 line.*--owlvit"):
        owlvit.load_owlvit(None, said.append)
    assert "google/owlvit-base-patch32 (about 615 MB" in said[0]
