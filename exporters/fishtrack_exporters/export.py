"""From a PyTorch network to ONNX and OpenVINO IR, and the check that nothing changed on the way."""

import io
import json
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from yolox.utils import fuse_conv_and_bn, fuse_model

from fishtrack.errors import FishtrackError
from fishtrack_backends.families import metadata
from fishtrack_backends.families.catalogue import FAMILIES, Family
from fishtrack_backends.libraries import one_line, onnxruntime, openvino, openvino_core
from fishtrack_exporters.datasets.records import Image
from fishtrack_exporters.networks import FasterRcnn, Network, Yolox
from fishtrack_exporters.networks.attention import CoordinateAttention
from fishtrack_exporters.networks.owlvit import OwlVit

Array = NDArray[Any]
Exportable = Network | OwlVit

_OPSET = 17
_TOLERANCE = 0.005
_BOXES_COMPARED = 20


def family_of(network: Exportable) -> Family:
    if isinstance(network, OwlVit):
        return FAMILIES["owlvit"]
    return FAMILIES["yolox" if isinstance(network, Yolox) else "faster-rcnn"]


def network_input(network: Exportable, image: Image, size: int) -> Array:
    """An image as the exported graph takes it."""
    preprocessing = family_of(network).preprocessing
    picture = preprocessing.picture_size((image.shape[0], image.shape[1]), (size, size))
    if not isinstance(network, FasterRcnn):
        return preprocessing.apply(image, picture, (size, size))[0][None]
    return preprocessing.apply(image, picture, picture)[0]


def to_onnx(network: Exportable, classes: Sequence[str], example: Array) -> onnx.ModelProto:
    """YOLOX is left undecoded, so that the loader can fit it to the shape of each video."""
    names: dict[str, Any] = {"input_names": ["images"], "output_names": ["output"]}
    if isinstance(network, OwlVit):
        names["output_names"] = ["boxes", "logits"]
    elif isinstance(network, FasterRcnn):
        outputs = ["boxes", "labels", "scores"]
        open_axes = {"image": {1: "height", 2: "width"}, **{name: {0: "found"} for name in outputs}}
        names = {"input_names": ["image"], "output_names": outputs, "dynamic_axes": open_axes}
    stream: Any = io.BytesIO()
    # The tracing exporter warns that it is the older one, but the newer fails on Faster R-CNN's NMS.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network, (torch.from_numpy(example),), stream, opset_version=_OPSET, dynamo=False, **names
        )
    model = onnx.load_from_string(stream.getvalue())
    family = family_of(network)
    entry = {
        "version": metadata.VERSION,
        "family": family.name,
        "classes": classes,
        "preprocessing": asdict(family.preprocessing),
        "strides": network.strides if isinstance(network, Yolox) else (),
    }
    helper.set_model_props(model, {"fishtrack": json.dumps(entry)})
    return model


def round_to_half(network: Exportable) -> None:
    """Fold in each batch norm and round to fp16, so that `store_as_half` loses nothing more."""
    with torch.no_grad():
        for module in list(network.modules()):
            if isinstance(module, CoordinateAttention):
                convolution, norm, activation = module.shared
                module.shared = torch.nn.Sequential(fuse_conv_and_bn(convolution, norm), activation)
        (fuse_model(network) if isinstance(network, Yolox) else network).half().float()


def store_as_half(model: onnx.ModelProto) -> None:
    """Halve the file. Runtimes turn the weights back into fp32 as they load them."""
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and len(weight.dims) > 1:
            name, stored = weight.name, f"{weight.name}.half"
            weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float16), stored))
            model.graph.node.insert(0, helper.make_node("Cast", [stored], [name], to=onnx.TensorProto.FLOAT))


def save(model: onnx.ModelProto, path: Path, half: bool = False) -> None:
    """As ONNX or, for an `.xml` path, as IR, which keeps the metadata."""
    if path.suffix.lower() == ".xml":
        converted = openvino().convert_model(io.BytesIO(model.SerializeToString()))
        try:
            openvino().save_model(converted, path, compress_to_fp16=half)
            openvino_core().read_model(path)  # some versions leave a file cut short, and say nothing
        except RuntimeError as error:  # which does not say what the system said
            raise FishtrackError(f"Cannot write {path.name}. Is the disk full? ({one_line(error)})") from None
    else:
        onnx.save(model, path)


def check(network: Exportable, path: Path, example: Array) -> dict[str, float]:
    """The largest difference from PyTorch on each runtime that reads the file. Raises if one is too large."""
    with torch.no_grad():
        result = network(torch.from_numpy(example))
    expected = [output.numpy() for output in (result if isinstance(result, tuple) else [result])]
    compiled = openvino_core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    outputs = {"OpenVINO": compiled(example).to_tuple()}
    if path.suffix.lower() == ".onnx":
        session = onnxruntime().InferenceSession(path, providers=["CPUExecutionProvider"])
        outputs["ONNX Runtime"] = session.run(None, {session.get_inputs()[0].name: example})
    differences = {name: _difference(expected, got, max(example.shape)) for name, got in outputs.items()}
    for name, difference in differences.items():
        if not difference <= _TOLERANCE:
            raise FishtrackError(
                f"On {name} the export differs from PyTorch by {difference:.3g}, so it is not kept."
            )
    return differences


def _difference(expected: Sequence[Array], got: Sequence[Array], size: int) -> float:
    if len(expected) < 3:  # a value for each cell
        return float(
            np.max([(np.abs(a - b) / (0.1 + np.abs(a))).max() for a, b in zip(expected, got, strict=True)])
        )
    # Rounding can swap boxes of nearly equal score, so that NMS keeps the other. Hence the median.
    wanted, found = (
        np.column_stack([boxes / size, labels, scores]) for boxes, labels, scores in (expected, got)
    )
    if not len(wanted):
        # With nothing found, OpenVINO gives one row of whatever was in its memory.
        return float(((found[:, 5] > 0.1) & (found[:, 5] <= 1)).any())
    return float(np.median(np.abs(wanted[:_BOXES_COMPARED, None] - found).max(axis=2).min(axis=1, initial=1)))
