"""Post-training quantisation to int8, with NNCF."""

import logging
import os
from collections.abc import Sequence
from typing import Any

import onnx
from numpy.typing import NDArray

from fishtrack_backends.libraries import onnxruntime, openvino

CALIBRATION_IMAGES = 128
# YOLOX's first stage has too few channels to average out rounding, and its last layers place the boxes.
_DELICATE = [".*/dark2/.*", r".*_preds\..*"]


def quantise(model: onnx.ModelProto, examples: Sequence[NDArray[Any]]) -> onnx.ModelProto:
    """`examples` are inputs of the network, from which the range of each layer's values is taken."""
    nncf = _nncf()
    name = model.graph.input[0].name
    return nncf.quantize(
        model,
        nncf.Dataset(examples, lambda example: {name: example}),
        subset_size=len(examples),
        preset=nncf.QuantizationPreset.MIXED,
        ignored_scope=nncf.Scope(names=_joins(model.graph), patterns=_DELICATE, validate=False),
        # Weights of 7 bits: with 8, sums overflow on processors that have AVX2 but no VNNI.
        advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE),
    )


def _joins(graph: onnx.GraphProto) -> list[str]:
    """Each Concat and what reads it. In int8, OpenVINO 2026.5's `read_model` gets them wrong."""
    joined = {node.output[0] for node in graph.node if node.op_type == "Concat"}
    return [node.name for node in graph.node if joined.intersection([*node.input, *node.output])]


def _nncf() -> Any:
    """Imported with its telemetry off, and that of the runtimes which it imports."""
    onnxruntime()
    openvino()
    if os.environ["OPENVINO_TELEMETRY_OPTOUT"] == "1":
        os.environ.setdefault("NNCF_CI", "1")
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # it looks for CUDA, unasked
    import nncf

    nncf.set_log_level(logging.ERROR)
    return nncf
