"""`fishtrack train`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fishtrack.cli.console import progress_bar
from fishtrack.cli.options import option
from fishtrack.errors import needs_extra


def train(
    dataset: Annotated[
        Path, Argument(metavar="DATASET", help="A folder of images with YOLO, COCO or Pascal VOC labels.")
    ],
    output: Annotated[
        Path, option("DIR", "The run's folder. By default, fishtrack-model.", "--output", "-o")
    ] = Path("fishtrack-model"),
    preset: Annotated[
        str | None, option("NAME", "quick (the default), or a paper's network and settings: croaker, guppy.")
    ] = None,
    network: Annotated[str | None, option("NAME", "yolox, improved-yolox or faster-rcnn.")] = None,
    width: Annotated[str | None, option("NAME", "Of YOLOX: pico, nano, tiny or s.")] = None,
    weights: Annotated[
        str | None, option("FILE", "Start from this checkpoint: ours, or an official YOLOX one.")
    ] = None,
    size: Annotated[int | None, option("PIXELS", "The longer side of the network's input.")] = None,
    steps: Annotated[int | None, option("N", "How many batches to train on.")] = None,
    epochs: Annotated[int | None, option("N", "The same, in passes over the data set.")] = None,
    minutes: Annotated[float | None, option("M", "Finish training within this time.")] = None,
    batch: Annotated[int | None, option("N", "Pictures in each step.")] = None,
    learning_rate: Annotated[float | None, option("RATE", "At its peak.")] = None,
    mosaic: Annotated[float | None, option("SHARE", "Of pictures that join four images, 0 to 1.")] = None,
    dye: Annotated[
        bool | None, Option(help="Dye the fish in repeats of images with a rare class.", show_default=False)
    ] = None,
    from_above: Annotated[
        bool, Option("--from-above", help="The camera looks down, so pictures may be turned any way up.")
    ] = False,
    seed: Annotated[int | None, option("N", "For the first weights and the augmentation.")] = None,
    label_format: Annotated[
        str, option("NAME", "yolo, coco or voc, if the folder holds several.", "--format")
    ] = "auto",
    device: Annotated[str, option("NAME", "cpu, cuda, cuda:N or auto (the default).")] = "auto",
) -> None:
    """Train a detector on labelled images, and write DIR/model.onnx. Run it again to resume."""
    from fishtrack_exporters.recipes import choose_recipe

    recipe = choose_recipe(
        preset,
        network=network,
        width=width,
        weights=weights,
        size=size,
        steps=steps,
        epochs=epochs,
        minutes=minutes,
        batch=batch,
        learning_rate=learning_rate,
        mosaic=mosaic,
        dye=dye,
        from_above=from_above,
        seed=seed,
    )
    # Otherwise a class name that a log's encoding lacks would stop the run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with progress_bar() as progress:
        with needs_extra("train"):
            from fishtrack_exporters.datasets import read_dataset
            from fishtrack_exporters.runs import train_detector

        images = read_dataset(dataset, label_format)
        say = partial(print, flush=True)
        train_detector(images, recipe, output, device=device, progress=progress, say=say)
