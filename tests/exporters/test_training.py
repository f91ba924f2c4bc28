"""From labelled images to a running model, with both kinds of network."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from typer.testing import CliRunner

from fishtrack import load_detector
from fishtrack.cli.app import app
from fishtrack.errors import FishtrackError, InputError
from fishtrack_exporters import demo_model, export, training
from fishtrack_exporters.checkpoint import Checkpoint
from fishtrack_exporters.datasets import read_dataset, read_image
from fishtrack_exporters.recipes import Recipe, choose_recipe
from fishtrack_exporters.runs import export_detector, train_detector
from fishtrack_exporters.scoring import detect, score
from fishtrack_exporters.training import fit
from tests.exporters.labelled import CLASSES, write, write_yolo

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("one_thread")]

BRIEF = Recipe(width="pico", size=64, steps=6, batch=2)
RUNTIMES = ("onnxruntime", "openvino")


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_yolo(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="module")
def dataset(images):
    return read_dataset(images)


@pytest.fixture(scope="module")
def run(tmp_path_factory, images):
    """The folder of an improved YOLOX that the command has trained."""
    folder = tmp_path_factory.mktemp("run")
    options = "--network improved-yolox --width pico --size 64 --steps 200 --batch 4 --mosaic 0"
    result = CliRunner().invoke(app, ["train", str(images), "-o", str(folder), *options.split()])
    assert result.exit_code == 0, result.exception
    return folder


def ap50(model, dataset, runtime):
    return score(detect(model, dataset.held_out, runtime), dataset.held_out, CLASSES).mean.ap50


def test_yolox_learns_and_its_file_runs_with_no_options(run, dataset):
    losses = Checkpoint.load(run / "checkpoint.pt").losses
    assert np.mean(losses[-10:]) < np.mean(losses[:10]) / 2
    assert json.loads((run / "scores.json").read_text())["mean"]["ap50"] > 90
    assert min(read_image(run / name).std() for name in ("pr-curves.png", "predictions.png")) > 10
    for runtime in RUNTIMES:
        assert ap50(run / "model.onnx", dataset, runtime) > 90
    detector = load_detector(run / "model.onnx")
    assert detector.classes == CLASSES
    assert detector.input_size((360, 720)) == (32, 64)  # attention has not tied the graph to a square


def test_faster_rcnn_learns_a_batch_and_exports(dataset, tmp_path):
    recipe = choose_recipe("guppy", size=64, weights="random", optimiser="adamw")
    torch.manual_seed(0)
    network = training.build_network(recipe, len(CLASSES))
    network.rcnn.backbone.requires_grad_(False)
    network.rcnn.roi_heads.fg_bg_sampler.batch_size_per_image = 64
    learner = training.Learner(network, recipe, torch.device("cpu"), bf16=False)
    sample = dataset.train[0]
    batch = [(read_image(sample.image)[::2, ::2], sample.boxes / (2, 2, 2, 2, 1))]
    losses = [learner.learn(batch, rate=3e-4 * (1 - step / 65)) for step in range(61)]
    assert np.mean(losses[-5:]) < losses[0] / 3

    weights = network.state_dict()
    Checkpoint(recipe, CLASSES, "", probe=str(sample.image), progress=1, weights=weights).save(
        tmp_path / "checkpoint.pt"
    )
    export_detector(tmp_path / "checkpoint.pt", tmp_path / "rcnn.onnx")
    for runtime in RUNTIMES:
        mean = score(detect(tmp_path / "rcnn.onnx", [sample], runtime), [sample], CLASSES).mean
        assert mean.recall == 100
        assert mean.ap50_95 > 50


@pytest.mark.parametrize(("name", "precision"), [("ir.xml", "fp32"), ("half.onnx", "fp16")])
def test_other_exports_keep_the_classes_and_the_boxes(run, dataset, tmp_path, name, precision):
    export_detector(run / "checkpoint.pt", tmp_path / name, precision=precision)
    assert load_detector(tmp_path / name).classes == CLASSES
    assert ap50(tmp_path / name, dataset, "openvino") > 90
    if precision == "fp16":
        assert (tmp_path / name).stat().st_size < 0.6 * (run / "model.onnx").stat().st_size
    with pytest.raises(InputError, match="already exists"):
        export_detector(run / "checkpoint.pt", tmp_path / name)


def test_int8_is_measured_before_and_after(run, dataset, tmp_path):
    result = CliRunner().invoke(app, ["export", str(run), "--int8", "-o", str(tmp_path / "int8.onnx")])
    assert result.exit_code == 0, result.exception
    measured = [
        float(line.split()[2].rstrip(",")) for line in result.output.splitlines() if ": AP50 " in line
    ]
    assert len(measured) == 3
    assert min(measured) > 85
    assert "int8" in load_detector(tmp_path / "int8.onnx").description
    best = [detect(tmp_path / "int8.onnx", dataset.held_out, runtime)[0][0] for runtime in RUNTIMES]
    assert best[0][4] == pytest.approx(best[1][4], abs=0.05)


def test_an_export_that_differs_from_pytorch_is_caught(run, dataset):
    network = Checkpoint.load(run / "checkpoint.pt").network()
    network.head.reg_preds[0].bias.data += 0.1
    example = export.network_input(network, read_image(dataset.train[0].image), 64)
    with pytest.raises(FishtrackError, match="differs from PyTorch"):
        export.check(network, run / "model.onnx", example)


def test_an_interrupted_run_ends_as_if_it_had_not_been(dataset, tmp_path, monkeypatch):
    def interrupt(run):
        if len(run.losses) == 3:
            raise KeyboardInterrupt

    whole = fit(dataset, BRIEF, tmp_path / "whole.pt", device="cpu")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "SECONDS_BETWEEN_SAVES", 0)
        fit(dataset, BRIEF, tmp_path / "parts.pt", device="cpu", on_step=interrupt)
    steps = []
    resumed = fit(
        dataset, BRIEF, tmp_path / "parts.pt", device="cpu", on_step=lambda r: steps.append(len(r.losses))
    )
    assert steps == [4, 5, 6]
    assert resumed.losses == whole.losses
    assert all(torch.equal(resumed.weights[name], weight) for name, weight in whole.weights.items())


def test_a_batch_with_no_fish_is_learnt_from():
    learner = training.Learner(training.build_network(BRIEF, 2), BRIEF, torch.device("cpu"), bf16=False)
    batch = [(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8), np.empty((0, 5)))] * 2
    assert learner.learn(batch, rate=0.01) > learner.learn(batch, rate=0.01)


def test_a_time_budget_ends_the_run(dataset, tmp_path):
    run = fit(dataset, replace(BRIEF, steps=10**9, minutes=0.002), tmp_path / "checkpoint.pt")
    assert run.progress == 1
    assert len(run.losses) < 1000


def test_earlier_work_is_never_replaced(run, images, dataset, tmp_path):
    with pytest.raises(InputError, match="another run, with network improved-yolox"):
        train_detector(dataset, BRIEF, run)
    write(shutil.copytree(images, tmp_path / "edited") / "labels/0.txt", "")
    with pytest.raises(InputError, match="other labels"):
        train_detector(read_dataset(tmp_path / "edited"), Checkpoint.load(run / "checkpoint.pt").recipe, run)
    write(tmp_path / "model.onnx", "somebody's only model")
    with pytest.raises(InputError, match="exists already"):
        train_detector(dataset, BRIEF, tmp_path)


def test_a_full_disk_is_named_and_leaves_the_run_whole(run, tmp_path, disk_with_room):
    folder = shutil.copytree(run, tmp_path / "run")
    before, checkpoint = {file: file.read_bytes() for file in folder.iterdir()}, folder / "checkpoint.pt"
    with disk_with_room(100_000):
        with pytest.raises(OSError, match="File too large"):
            Checkpoint.load(checkpoint).save(checkpoint)
        with pytest.raises(OSError, match="File too large"):
            export_detector(checkpoint, folder / "model.onnx", overwrite=True)
        with pytest.raises(FishtrackError, match="disk full"):
            export_detector(checkpoint, folder / "model.xml")
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_the_keeper_hears_which_classes_cannot_raise_an_alert(dataset, tmp_path):
    said = []
    train_detector(replace(dataset, classes=("Dead_Fish", "ich")), BRIEF, tmp_path, say=said.append)
    assert "Health states: Dead_Fish means dead." in said
    assert any(line.startswith("No health state") and line.endswith(": ich.") for line in said)
    assert any(line.startswith("It misses most boxes of: Dead_Fish, ich.") for line in said)


def test_divergence_and_an_absent_device_are_errors(dataset, tmp_path):
    with pytest.raises(FishtrackError, match="diverged"):
        fit(dataset, replace(BRIEF, learning_rate=1e9), tmp_path / "checkpoint.pt", device="cpu")
    with pytest.raises(InputError, match="cannot train on 'cuda:99'"):
        fit(dataset, BRIEF, tmp_path / "other.pt", device="cuda:99")


def test_the_demo_models_stills_are_a_data_set(tmp_path):
    demo_model.write_stills(tmp_path, {"train": range(1000, 1001), "val": range(2000, 2001)})
    stills = read_dataset(tmp_path)
    assert stills.classes == ("healthy", "rotten tail", "dead", "turned over")
    truth = next(iter(demo_model.random_tank(1000))).truth
    np.testing.assert_allclose(stills.train[0].boxes[:, :4], truth.xyxy[truth.visible >= 0.3], atol=0.01)
