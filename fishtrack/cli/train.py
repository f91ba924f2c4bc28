"""`fishtrack train`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fishtrack.cli.console import progress_bar
from fishtrack.cli.options import OwlVitCopy, option
from fishtrack.errors import InputError, needs_extra


def train(
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE...",
            help="Videos, cameras' addresses or folders of photos, with no labels. "
            "Or one folder of images with YOLO, COCO or Pascal VOC labels.",
        ),
    ],
    output: Annotated[
        Path, option("DIR", "The run's folder. By default, fishtrack-model.", "--output", "-o")
    ] = Path("fishtrack-model"),
    duration: Annotated[float | None, option("SECONDS", "For how long to film a camera.")] = None,
    teacher: Annotated[
        str, option("NAME", "What labels the footage: owlvit, background or auto (the default).")
    ] = "auto",
    owlvit: OwlVitCopy = None,
    frames: Annotated[int | None, option("N", "How many frames of the footage to label.")] = None,
    preset: Annotated[
        str | None,
        option("NAME", "By default footage, or with labels quick. Or a paper's settings: croaker, guppy."),
    ] = None,
    network: Annotated[str | None, option("NAME", "yolox, improved-yolox or faster-rcnn.")] = None,
    width: Annotated[str | None, option("NAME", "Of YOLOX: pico, nano, tiny or s.")] = None,
    weights: Annotated[
        str | None, option("FILE", "Start from this checkpoint: ours, or an official YOLOX one.")
    ] = None,
    size: Annotated[int | None, option("PIXELS", "The longer side of the network's input.")] = None,
    crop: Annotated[
        int | None, option("PIXELS", "Train on windows of this side, cut from that input.")
    ] = None,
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
    """Train a detector on footage or labelled images, and write DIR/model.onnx. Run it again to resume."""
    from fishtrack_exporters.recipes import choose_recipe

    changes: dict[str, Any] = dict(  # noqa: C408
        network=network,
        width=width,
        weights=weights,
        size=size,
        crop=crop,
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
    choose_recipe(preset, **changes)  # a bad option is refused before any work
    # Otherwise a class name that a log's encoding lacks would stop the run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with progress_bar() as progress:
        with needs_extra("train"):
            from fishtrack_exporters.labelling import label_footage
            from fishtrack_exporters.runs import train_detector
            from fishtrack_exporters.student import labelled_dataset, student_recipe

        say = partial(print, flush=True)
        if images := labelled_dataset(sources, output, label_format, say):
            if (duration, teacher, owlvit, frames) != (None, "auto", None, None):
                raise InputError(
                    f"{sources[0]} has labels, so it needs no --teacher, --owlvit, --frames or --duration."
                )
            recipe = choose_recipe(preset, **changes)
        else:
            images = label_footage(
                sources,
                output,
                duration=duration,
                frames=frames,
                teacher=teacher,
                owlvit=owlvit,
                device=device,
                progress=progress,
                say=say,
            )
            recipe = student_recipe(images, preset, **changes)
        train_detector(images, recipe, output, device=device, progress=progress, say=say)
