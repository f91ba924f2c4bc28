"""`fishtrack track`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fishtrack.cli import values
from fishtrack.cli.console import progress_bar, show_summary

Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace earlier results, once the new ones are complete.")
]
_NAME_FORM = "NAME=X,Y[,FRAME]"
_ROI_FORM = "X1,Y1,X2,Y2"


def _option(metavar: str, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text, show_default=False)


def track(
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="A video, a folder of images or a detections file.")
    ],
    output: Annotated[Path, _option("DIR", "The folder for the results.", "--output", "-o")],
    video: Annotated[bool, Option("--video", help="Also write annotated.mp4, with ids and trails.")] = False,
    overwrite: Overwrite = False,
    fps: Annotated[
        float | None, _option("F", "The frame rate, if the source has no clock or a wrong one.")
    ] = None,
    every: Annotated[int, _option("N", "Use only every Nth frame.")] = 1,
    model: Annotated[
        str | None, _option("FILE", "An ONNX or OpenVINO detector. With none, the camera must be fixed.")
    ] = None,
    family: Annotated[str | None, _option("NAME", "The model's family, if it is not recognised.")] = None,
    runtime: Annotated[str, _option("NAME", "onnxruntime, openvino or auto (the default).")] = "auto",
    device: Annotated[str, _option("NAME", "cpu, cuda, gpu, npu or auto (the default).")] = "auto",
    tile: Annotated[
        int | None, _option("PIXELS", "Run the model on tiles of this size, for small fish.")
    ] = None,
    roi: Annotated[str | None, _option(_ROI_FORM, "Detect only inside this rectangle.")] = None,
    set_detector: Annotated[
        list[str] | None, _option("NAME=VALUE", "An option of the detector, such as score=0.3. Repeatable.")
    ] = None,
    method: Annotated[str | None, _option("NAME", "fish (the default), bytetrack or guppy.")] = None,
    count: Annotated[int | None, _option("N", "The number of fish in a closed tank.")] = None,
    refine: Annotated[
        bool | None, Option(help="Use hindsight. The default with the fish method.", show_default=False)
    ] = None,
    preset: Annotated[str | None, _option("NAME", "A named set of the method's options.")] = None,
    options: Annotated[
        list[str] | None, _option("NAME=VALUE", "An option of the method. Repeatable.", "--set")
    ] = None,
    state: Annotated[
        list[str] | None, _option("CLASS=STATE", "The health state that a model's class means. Repeatable.")
    ] = None,
    name: Annotated[list[str] | None, _option(_NAME_FORM, "Name the fish at this point. Repeatable.")] = None,
    gallery: Annotated[Path | None, _option("FILE", "Recognise the fish of a saved gallery.")] = None,
    save_gallery: Annotated[Path | None, _option("FILE", "Save the fish's looks and names.")] = None,
) -> None:
    """Follow the fish in a recording, and write DIR/tracks.csv."""
    with progress_bar() as progress:
        from fishtrack.video import DetectorSettings, Name, Settings, track_video

        detector = DetectorSettings(
            model,
            runtime,
            device,
            roi=None if roi is None else values.numbers("--roi", _ROI_FORM, roi, (4,)),
            options={key: value for key, value in (("family", family), ("tile", tile)) if value is not None}
            | _literals("--set-detector", set_detector),
        )
        points = {
            fish: values.numbers("--name", _NAME_FORM, point, (2, 3))
            for fish, point in values.pairs("--name", _NAME_FORM, name).items()
        }
        summary = track_video(
            source,
            output,
            detector,
            video=video,
            save_gallery=save_gallery,
            overwrite=overwrite,
            progress=progress,
            method=Settings.method if method is None else method,
            count=count,
            preset=preset,
            states=values.pairs("--state", "CLASS=STATE", state) or None,
            gallery=gallery,
            options=_literals("--set", options),
            fps=fps,
            every=every,
            refine=refine,
            names=[Name(fish, x, y, *map(int, frame)) for fish, (x, y, *frame) in points.items()],
        )
    show_summary(summary)


def _literals(option: str, texts: list[str] | None) -> dict[str, Any]:
    pairs = values.pairs(option, "NAME=VALUE", texts)
    return {key.replace("-", "_"): values.literal(text) for key, text in pairs.items()}
