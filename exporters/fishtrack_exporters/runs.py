"""What `fishtrack train` and `fishtrack export` do, from start to finish."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

from fishtrack.common.progress import Progress, no_progress
from fishtrack.common.staging import refuse_existing, staged
from fishtrack.errors import InputError
from fishtrack.health.states import states_of
from fishtrack.tracks import UNKNOWN
from fishtrack_exporters import export
from fishtrack_exporters.checkpoint import Checkpoint
from fishtrack_exporters.datasets import Dataset, Sample, read_dataset, read_image
from fishtrack_exporters.datasets.records import Image
from fishtrack_exporters.networks.owlvit import load_owlvit
from fishtrack_exporters.plots import plot_curves, plot_predictions
from fishtrack_exporters.quantise import CALIBRATION_IMAGES, quantise
from fishtrack_exporters.recipes import Recipe
from fishtrack_exporters.scoring import Scores, detect, score
from fishtrack_exporters.training import fit

Say = Callable[[str], None]

CHECKPOINT, MODEL = "checkpoint.pt", "model.onnx"
_SCORES, _CURVES, _PREDICTIONS = "scores.json", "pr-curves.png", "predictions.png"
RESULTS = (_SCORES, _CURVES, _PREDICTIONS, MODEL)
_REPORTS = 20  # lines of progress in a run
_POOR_RECALL = 50  # percent
_FEW_STEPS = 1500
_INT8_TARGET = 1.0  # points of AP50


def train_detector(
    dataset: Dataset,
    recipe: Recipe,
    output: Path,
    *,
    device: str = "auto",
    progress: Progress = no_progress,
    say: Say = print,
) -> Scores:
    """Train in the folder `output`, or carry on there. Then export `model.onnx`, and score that file."""
    if not (output / CHECKPOINT).exists():
        for name in RESULTS:
            if (output / name).exists():
                raise InputError(f"{output / name} exists already. Choose a new folder with -o.")
    _describe(dataset, say)
    reported = -1

    def on_step(run: Checkpoint) -> None:
        nonlocal reported
        progress("Training", run.progress, 1)
        if reported < (reached := int(run.progress * _REPORTS)):
            reported, loss, minutes = reached, np.mean(run.losses[-50:]), run.seconds / 60
            say(f"{run.progress:4.0%}  step {len(run.losses)}, {minutes:.1f} min, loss {loss:.2f}")

    try:
        run = fit(dataset, recipe, output / CHECKPOINT, device=device, on_step=on_step)
    except KeyboardInterrupt:
        say("Stopped. The same command carries on from the last checkpoint, which is at most a minute old.")
        raise
    progress("Exporting and scoring", 0, None)
    with staged(output, RESULTS, overwrite=True) as folder:
        _write_checked(run, folder / MODEL, say)
        found = detect(folder / MODEL, dataset.held_out)
        scores = score(found, dataset.held_out, dataset.classes)
        labels = f"model-labelled boxes from {dataset.teacher}" if dataset.teacher else "labels"
        meaning = f"Agreement with the {labels}, not accuracy" if dataset.teacher else ""
        content = scores.as_json() | ({"meaning": meaning} if meaning else {})
        (folder / _SCORES).write_text(json.dumps(content, indent=2) + "\n")
        plot_curves(scores, folder / _CURVES, "Agreement with the teacher" if meaning else "Held-out images")
        plot_predictions(found, dataset.held_out, dataset.classes, folder / _PREDICTIONS, labels)
    say(f"{meaning}{'. ' * bool(meaning)}On {len(dataset.held_out)} held-out images, in percent:\n{scores}")
    if unscored := [name for name in dataset.classes if name not in scores.figures]:
        say(f"Not scored, as no held-out image shows them: {', '.join(unscored)}.")
    if missed := [name for name, figures in scores.figures.items() if figures.recall < _POOR_RECALL]:
        say(f"It misses most boxes of: {', '.join(missed)}. Train for longer, or label more of those.")
    if dataset.teacher and len(run.losses) < min(_FEW_STEPS, recipe.total_steps(len(dataset.train))):
        say(f"The time allowed only {len(run.losses)} steps. With more --minutes, the model would be better.")
    say(f"Wrote {output / MODEL}. Run it with: fishtrack track VIDEO --model {output / MODEL} -o DIR")
    return scores


def export_detector(
    checkpoint: Path,
    output: Path,
    *,
    precision: str = "fp32",
    size: int | None = None,
    dataset: Path | None = None,
    overwrite: bool = False,
    say: Say = print,
) -> tuple[Scores, Scores] | None:
    """Write an `.onnx` or `.xml` file. For int8, returns the held-out scores before and after."""
    names = _export_names(output, overwrite)
    run = Checkpoint.load(checkpoint)
    if size is not None:
        if run.recipe.network == "faster-rcnn":
            raise InputError(
                "--size is for YOLOX. Faster R-CNN's anchors belong to the size of its training."
            )
        run.recipe = replace(run.recipe, size=size)
    if run.progress < 1:
        say(f"This run is only {run.progress:.0%} through its training.")
    images = _dataset_of(run, dataset, required=precision == "int8")
    if images:
        run.probe = str(images.busiest_held_out)
    comparison = None
    with staged(output.parent, names, overwrite=overwrite) as folder:
        if images and precision == "int8":
            comparison = _write_int8(run, folder / output.name, images, say)
        else:
            _write_checked(run, folder / output.name, say, half=precision == "fp16")
    _say_written(output, names, say)
    return comparison


def export_owlvit(
    output: Path, *, copy: Path | None = None, half: bool = False, overwrite: bool = False, say: Say = print
) -> None:
    """Write OWL-ViT as a detector of fish. `copy` is a folder with its files, in place of the download."""
    names = _export_names(output, overwrite)
    with staged(output.parent, names, overwrite=overwrite) as folder:
        network = load_owlvit(copy, say)
        _write_network(network, ("fish",), network.size, _pattern(), folder / output.name, say, half)
    _say_written(output, names, say)


def _export_names(output: Path, overwrite: bool) -> list[str]:
    if output.suffix.lower() not in (".onnx", ".xml"):
        raise InputError(f"The output must end in .onnx, or in .xml for OpenVINO IR. Got {output.name}.")
    names = [output.stem + ".bin"] * (output.suffix.lower() == ".xml") + [output.name]
    if not overwrite:
        refuse_existing(output.parent, names)
    return names


def _say_written(output: Path, names: Sequence[str], say: Say) -> None:
    say(f"Wrote {output} ({sum((output.parent / name).stat().st_size for name in names) / 1e6:.2f} MB).")


def _describe(dataset: Dataset, say: Say) -> None:
    for note in dataset.notes:
        say(note)
    counts = np.bincount(
        [int(row[4]) for s in dataset.train for row in s.boxes], minlength=len(dataset.classes)
    )
    boxes = ", ".join(f"{count} {name}" for name, count in zip(dataset.classes, counts, strict=True))
    say(f"Training on {len(dataset.train)} images ({boxes}), with {len(dataset.held_out)} held out.")
    states = dict(zip(dataset.classes, states_of(dataset.classes, None), strict=True))
    if known := [f"{name} means {state}" for name, state in states.items() if state != UNKNOWN]:
        say(f"Health states: {', '.join(known)}.")
    if len(states) > 1 and (others := [name for name, state in states.items() if state == UNKNOWN]):
        say(f"No health state, and so no alert unless you give --state when tracking: {', '.join(others)}.")


def _dataset_of(run: Checkpoint, given: Path | None, required: bool) -> Dataset | None:
    if given is None and not required:
        return None
    if given is None and not (run.dataset and Path(run.dataset).exists()):
        raise InputError(
            f"int8 needs the training images, which were at {run.dataset}. Give them with --dataset."
        )
    dataset = read_dataset(given or Path(run.dataset), run.label_format)
    if dataset.classes != run.classes:
        raise InputError(f"The data set's classes are {dataset.classes}, but the model's are {run.classes}.")
    return dataset


def _write_checked(run: Checkpoint, path: Path, say: Say, half: bool = False) -> None:
    if Path(run.probe).is_file():
        probe = read_image(Path(run.probe))
    else:
        say("The labelled images have moved, so the export is checked on a random pattern.")
        probe = _pattern()
    _write_network(run.network(), run.classes, run.recipe.size, probe, path, say, half)


def _pattern() -> Image:
    return np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)


def _write_network(
    network: export.Exportable,
    classes: Sequence[str],
    size: int,
    probe: Image,
    path: Path,
    say: Say,
    half: bool,
) -> None:
    if half:
        export.round_to_half(network)
    example = export.network_input(network, probe, size)
    model = export.to_onnx(network, classes, example)
    if half:
        export.store_as_half(model)
    export.save(model, path, half)
    # Turned on its side, so that a graph which has learnt the example's shape by heart is caught.
    turned = export.network_input(network, probe.swapaxes(0, 1), size)
    differences = export.check(network, path, turned)
    say(
        "Differs from PyTorch by at most "
        + ", ".join(f"{d:.0e} on {name}" for name, d in differences.items())
        + "."
    )


def _write_int8(run: Checkpoint, path: Path, dataset: Dataset, say: Say) -> tuple[Scores, Scores]:
    def scored(model: Path, runtime: str) -> Scores:
        return score(detect(model, dataset.held_out, runtime), dataset.held_out, dataset.classes)

    with TemporaryDirectory() as scratch:
        _write_checked(run, exact := Path(scratch, MODEL), say)
        before, model = scored(exact, "openvino"), onnx.load(exact)
    network = run.network()
    examples = [
        export.network_input(network, read_image(sample.image), run.recipe.size)
        for sample in _spread(dataset.train, CALIBRATION_IMAGES)
    ]
    export.save(quantise(model, examples), path)
    say(f"On {len(dataset.held_out)} held-out images:")
    say(f"  fp32: AP50 {before.mean.ap50:.1f}, AP50:95 {before.mean.ap50_95:.1f}")
    runtimes = ("openvino",) if path.suffix.lower() == ".xml" else ("openvino", "onnxruntime")
    results = {runtime: scored(path, runtime) for runtime in runtimes}
    for runtime, after in results.items():
        say(f"  int8: AP50 {after.mean.ap50:.1f}, AP50:95 {after.mean.ap50_95:.1f} on {runtime}")
    worst = min(results.values(), key=lambda scores: scores.mean.ap50)
    if (lost := before.mean.ap50 - worst.mean.ap50) > _INT8_TARGET:
        say(f"int8 loses {lost:.1f} points of AP50 here. Keep the fp32 model unless you need the speed.")
    return before, worst


def _spread(samples: Sequence[Sample], count: int) -> Sequence[Sample]:
    return samples[:: -(-len(samples) // count)]
