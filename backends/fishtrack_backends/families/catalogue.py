"""The families. Each is a description, with nothing in it about the runtime."""

from collections.abc import Callable
from dataclasses import dataclass

from fishtrack.detectors import Rows
from fishtrack_backends.families import decoding
from fishtrack_backends.families.preprocessing import Preprocessing
from fishtrack_backends.grid import Size


@dataclass(frozen=True)
class Family:
    name: str
    preprocessing: Preprocessing
    decode: Callable[[decoding.Outputs, decoding.Context], Rows]
    needs_nms: bool = False
    # The most that the frame's shorter and longer side may be, for a graph that leaves its size open.
    # None hands over the frame as it is.
    sides: Size | None = (640, 640)
    multiple: int = 32  # of which an input's sides must be one
    # These differ from model to model, and are filled in when one is recognised.
    strides: tuple[int, ...] = ()
    classes: tuple[str, ...] = ()


_UNIT_RANGE = (255, 255, 255)


def _imagenet(placement: str, padding: float | None) -> Preprocessing:
    return Preprocessing("rgb", (123.675, 116.28, 103.53), (58.395, 57.12, 57.375), placement, padding)


_ULTRALYTICS = Preprocessing("rgb", std=_UNIT_RANGE, placement="centre")
_TORCHVISION = Preprocessing("rgb", std=_UNIT_RANGE)
_CAFFE = Preprocessing("bgr", mean=(102.9801, 115.9465, 122.7717), padding=None)
_CLIP = Preprocessing("rgb", (122.771, 116.746, 104.094), (68.501, 66.632, 70.323), "stretch", None)

FAMILIES = {
    family.name: family
    for family in (
        Family("yolox", Preprocessing(), decoding.yolox, needs_nms=True),
        Family("yolox-legacy", _imagenet("top-left", 114), decoding.yolox, needs_nms=True),
        Family("yolox-mmdeploy", Preprocessing(), decoding.mmdeploy),
        Family("faster-rcnn", _TORCHVISION, decoding.faster_rcnn, sides=None, multiple=1),
        Family("faster-rcnn-zoo", _CAFFE, decoding.faster_rcnn, sides=(800, 2000)),
        Family("faster-rcnn-mmdeploy", _imagenet("top-left", None), decoding.mmdeploy, sides=(800, 1333)),
        Family("ultralytics", _ULTRALYTICS, decoding.ultralytics, needs_nms=True),
        Family("ultralytics-end2end", _ULTRALYTICS, decoding.ultralytics_end2end),
        Family("rf-detr", _imagenet("stretch", None), decoding.rf_detr, multiple=1),
        Family("owlvit", _CLIP, decoding.rf_detr, needs_nms=True, sides=(768, 768)),
    )
}
