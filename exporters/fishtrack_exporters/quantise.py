"""Post-training quantisation to int8, with NNCF."""

import logging
import os
from collections.abc import Sequence
from typing import Any

import onnx
from numpy.typing import NDArray

from fishtrack_backends.libraries import onnxruntime, openvino

CALIBRATION_IMAGES = 128


def quantise(model: onnx.ModelProto, examples: Sequence[NDArray[Any]]) -> onnx.ModelProto:
    """`examples` are inputs of the network, from which the range of each layer's values is taken."""
    nncf = _nncf()
    name = model.graph.input[0].name
    return nncf.quantize(
        model,
        nncf.Dataset(examples, lambda example: {name: example}),
        subset_size=len(examples),
        preset=nncf.QuantizationPreset.MIXED,
    )


def _nncf() -> Any:
    """Imported with its telemetry off, and that of the runtimes which it imports."""
    onnxruntime()
    openvino()
    if os.environ["OPENVINO_TELEMETRY_OPTOUT"] == "1":
        os.environ.setdefault("NNCF_CI", "1")
    import nncf

    nncf.set_log_level(logging.ERROR)
    return nncf
