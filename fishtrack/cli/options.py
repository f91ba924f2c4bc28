"""Options that several commands share, and the settings that they stand for."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fishtrack.cli import values
from fishtrack.errors import InputError

_ROI_FORM, _STATE_FORM = "X1,Y1,X2,Y2", "CLASS=STATE"
_CORNERS_FORM = "X,Y,X,Y,X,Y,X,Y"
_OUTLINE_FORM = "X1,Y1,X2,Y2 (a rectangle), X,Y,RADIUS (a circle) or X,Y for each corner"


def option(metavar: str, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text, show_default=False)


Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace earlier results, once the new ones are complete.")
]
OwlVitCopy = Annotated[
    Path | None, option("DIR", "A copy of google/owlvit-base-patch32, in place of the download.", "--owlvit")
]
Output = Annotated[Path, option("DIR", "The folder for the results.", "--output", "-o")]
Model = Annotated[
    str | None,
    option("FILE", "An ONNX or OpenVINO detector, or background. With none, the camera must be fixed."),
]
Runtime = Annotated[str, option("NAME", "onnxruntime, openvino or auto (the default).")]
Device = Annotated[str, option("NAME", "cpu, cuda, gpu, npu or auto (the default).")]
Classes = Annotated[
    str | None, option("NAME,...", "The model's class names, in order, if its file has none.")
]
States = Annotated[
    list[str] | None, option(_STATE_FORM, "The health state that a model's class means. Repeatable.")
]
Roi = Annotated[str | None, option(_ROI_FORM, "Detect only inside this rectangle.")]
Formats = Annotated[
    list[str] | None,
    option("NAME", "Also write parquet, mot, via, npy, cvat or viame. Repeatable.", "--format"),
]
Scale = Annotated[
    float | None, option("PIXELS", "Pixels in a centimetre. Without it, distances are in body lengths.")
]
View = Annotated[str | None, option("NAME", "top or side, to measure time near the walls or the surface.")]
Outline = Annotated[str | None, option("SHAPE", f"The tank: {_OUTLINE_FORM}.")]
SetupFile = Annotated[
    Path | None, option("FILE", "An experiment's arenas, zones, lines and bins of time, in TOML.")
]
Plate = Annotated[int | None, option("WELLS", "A plate of 6, 12, 24, 48, 96 or 384 wells, each an arena.")]
Corners = Annotated[
    str | None,
    option(_CORNERS_FORM, "The middle of well A1, then of the other corner wells, if they are not found."),
]


def arena(scale: float | None, view: str | None, outline: str | None) -> dict[str, Any]:
    shape = None if outline is None else values.numbers("--outline", _OUTLINE_FORM, outline, range(3, 10**6))
    return {"scale": scale, "view": view, "outline": shape}


def experiment(setup: Path | None, plate: int | None, corners: str | None) -> dict[str, Any]:
    points = None if corners is None else values.numbers("--corners", _CORNERS_FORM, corners, (4, 6, 8))
    return {"setup": setup, "plate": plate, "corners": points}


def formats_in(texts: list[str] | None) -> list[str]:
    return [*dict.fromkeys(name.strip().lower() for text in texts or () for name in text.split(","))]


def names_in(text: str | None) -> list[str] | None:
    return None if text is None else values.names("--classes", text)


def region_in(text: str | None) -> list[float] | None:
    return None if text is None else values.numbers("--roi", _ROI_FORM, text, (4,))


def states_in(texts: list[str] | None) -> dict[str, str] | None:
    return values.pairs("--state", _STATE_FORM, texts) or None


def only_given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _tracking(
    video: Annotated[bool, Option("--video", help="Also write annotated.mp4, with ids and trails.")] = False,
    formats: Formats = None,
    overwrite: Overwrite = False,
    fps: Annotated[
        float | None, option("F", "The frame rate, if the source has no clock or a wrong one.")
    ] = None,
    every: Annotated[int, option("N", "Use only every Nth frame.")] = 1,
    model: Model = None,
    family: Annotated[str | None, option("NAME", "The model's family, if it is not recognised.")] = None,
    runtime: Runtime = "auto",
    device: Device = "auto",
    precision: Annotated[str | None, option("NAME", "bf16 or fp16. By default, as stored.")] = None,
    classes: Classes = None,
    score: Annotated[float | None, option("S", "The lowest score that the model reports.")] = None,
    tile: Annotated[
        int | None, option("PIXELS", "Run the model on tiles of this size, for small fish.")
    ] = None,
    roi: Roi = None,
    set_detector: Annotated[
        list[str] | None,
        option("NAME=VALUE", "Another option of the detector, such as length=40 or nms=0.6. Repeatable."),
    ] = None,
    method: Annotated[str | None, option("NAME", "fish (the default), bytetrack or guppy.")] = None,
    count: Annotated[
        int | None, option("N", "The number of fish in a closed tank, or in each arena.")
    ] = None,
    refine: Annotated[
        bool | None,
        Option(help="Improve the tracks offline. The default with the fish method.", show_default=False),
    ] = None,
    preset: Annotated[str | None, option("NAME", "A named set of the method's options.")] = None,
    options: Annotated[
        list[str] | None, option("NAME=VALUE", "An option of the method. Repeatable.", "--set")
    ] = None,
    state: States = None,
    gallery: Annotated[Path | None, option("FILE", "Recognise the fish of a saved gallery.")] = None,
    scale: Scale = None,
    view: View = None,
    outline: Outline = None,
    setup: SetupFile = None,
    plate: Plate = None,
    corners: Corners = None,
) -> dict[str, Any]:
    """Keywords for `track_video`."""
    from fishtrack.video import DetectorSettings, Settings

    plain = only_given(family=family, precision=precision, classes=names_in(classes), score=score, tile=tile)
    detector = DetectorSettings(
        model, runtime, device, region_in(roi), _detector_options(plain, set_detector)
    )
    return {
        "detector": detector,
        "video": video,
        "formats": formats_in(formats),
        "overwrite": overwrite,
        "method": Settings.method if method is None else method,
        "count": count,
        "preset": preset,
        "states": states_in(state),
        "gallery": gallery,
        "options": _literals("--set", options),
        "fps": fps,
        "every": every,
        "refine": refine,
        **arena(scale, view, outline),
        **experiment(setup, plate, corners),
    }


def with_tracking_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of tracking. Its parameter `tracking` gets them as keywords."""
    shared = inspect.signature(_tracking).parameters
    own = inspect.signature(command).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        tracking = _tracking(**{name: given.pop(name) for name in shared})
        command(tracking=tracking, **given)

    parameters = [each for name in own for each in (shared.values() if name == "tracking" else [own[name]])]
    by_name = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    run.__signature__ = inspect.Signature(by_name)  # type: ignore[attr-defined]
    return run


def _detector_options(given: dict[str, Any], texts: list[str] | None) -> dict[str, Any]:
    others = _literals("--set-detector", texts)
    for name in others.keys() & {"classes", *given}:
        raise InputError(f"give {name} with --{name} alone, not with --set-detector")
    return given | others


def _literals(flag: str, texts: list[str] | None) -> dict[str, Any]:
    pairs = values.pairs(flag, "NAME=VALUE", texts)
    return {key.replace("-", "_"): values.literal(text) for key, text in pairs.items()}
