"""`fishtrack export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fishtrack.cli.options import Overwrite, OwlVitCopy, option
from fishtrack.errors import InputError, needs_extra


def export(
    run: Annotated[
        Path,
        Argument(
            metavar="RUN",
            help="A folder that `fishtrack train` wrote, its checkpoint.pt, or the word owlvit.",
        ),
    ],
    output: Annotated[Path, option("FILE", "Ends in .onnx, or in .xml for OpenVINO IR.", "--output", "-o")],
    int8: Annotated[bool, Option("--int8", help="Quantise, and report AP before and after.")] = False,
    half: Annotated[bool, Option("--half", help="Store the weights as fp16, in half the space.")] = False,
    size: Annotated[int | None, option("PIXELS", "The input's longer side. By default, as trained.")] = None,
    dataset: Annotated[
        Path | None, option("DIR", "The labelled images, if they have moved since training.")
    ] = None,
    owlvit: OwlVitCopy = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a trained detector, or OWL-ViT, as ONNX or OpenVINO IR, and check it against PyTorch."""
    if int8 and half:
        raise InputError("Choose one of --int8 and --half.")
    with needs_extra("train"):
        from fishtrack_exporters.runs import CHECKPOINT, export_detector, export_owlvit

    if run == Path("owlvit") and (owlvit or not (run / CHECKPOINT).exists()):
        if int8 or size or dataset:
            raise InputError("--int8, --size and --dataset are for a trained detector, not for owlvit.")
        export_owlvit(output, copy=owlvit, half=half, overwrite=overwrite)
        return
    if owlvit:
        raise InputError("--owlvit goes with `fishtrack export owlvit`.")
    export_detector(
        run / CHECKPOINT if run.is_dir() else run,
        output,
        precision="int8" if int8 else "fp16" if half else "fp32",
        size=size,
        dataset=dataset,
        overwrite=overwrite,
    )
