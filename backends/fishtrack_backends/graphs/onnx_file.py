"""ONNX files."""

from collections import Counter
from copy import deepcopy
from functools import partial
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from fishtrack.errors import InputError
from fishtrack_backends.graphs.graph import Graph, Node, Tensor
from fishtrack_backends.graphs.refit import Refit
from fishtrack_backends.libraries import one_line


def read_onnx(path: Path) -> Graph:
    try:
        model = onnx.load(path, format="protobuf")
    except (DecodeError, OSError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(f"{path} cannot be read as an ONNX model: {one_line(error)}") from None
    if not model.graph.node:
        raise InputError(f"{path} cannot be read as an ONNX model: it holds no graph")
    return _describe(model, path)


def _describe(model: onnx.ModelProto, path: Path) -> Graph:
    return Graph(
        path=path,
        inputs=[_tensor(value) for value in _inputs(model.graph)],
        outputs=[_tensor(value) for value in model.graph.output],
        nodes=[Node(node.op_type, node.input, node.output) for node in model.graph.node],
        metadata={entry.key: entry.value for entry in model.metadata_props},
        half_weights=any(weight.data_type == onnx.TensorProto.FLOAT16 for weight in model.graph.initializer),
        is_ir=False,
        build=partial(_build, model),
        ending_at=lambda name: _describe(_ending_at(model, name), path),
    )


def _ending_at(model: onnx.ModelProto, name: str) -> onnx.ModelProto:
    model = deepcopy(model)
    last = next(index for index, node in enumerate(model.graph.node) if name in node.output)
    del model.graph.node[last + 1 :]
    del model.graph.value_info[:]
    model.graph.output[0].name = name
    return model


def _inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    weights = {weight.name for weight in graph.initializer}  # old exporters list these as inputs too
    return [value for value in graph.input if value.name not in weights]


def _tensor(value: onnx.ValueInfoProto) -> Tensor:
    kind = value.type.tensor_type
    dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type or onnx.TensorProto.STRING)  # 0: not a tensor
    return Tensor(value.name, dtype, tuple(n.dim_value if n.dim_value > 0 else None for n in kind.shape.dim))


def _build(model: onnx.ModelProto, refit: Refit | None) -> bytes:
    if refit:
        model = deepcopy(model)
        _refit_constants(model.graph, refit)
        image = _inputs(model.graph)[0]
        shape = refit.input_shape(_tensor(image).shape)
        image.type.CopyFrom(helper.make_tensor_type_proto(image.type.tensor_type.elem_type, shape))
        del model.graph.value_info[:]
        for output in model.graph.output:
            output.type.tensor_type.ClearField("shape")
    return model.SerializeToString()


def _refit_constants(graph: onnx.GraphProto, refit: Refit) -> None:
    stored = {weight.name: weight for weight in graph.initializer}
    stored |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    constants = {
        name: numpy_helper.to_array(held) for name, held in stored.items() if 0 < len(held.dims) <= 3
    }
    seen: Counter[str] = Counter()
    for index, node in enumerate(graph.node):
        for port, name in enumerate(node.input):
            if name not in constants:
                continue
            value = refit.constant(constants[name], node.op_type, seen[node.op_type], port)
            if value is not constants[name]:  # a copy for this node alone: others may share the original
                node.input[port] = f"{name}/refit_{index}_{port}"
                graph.initializer.append(numpy_helper.from_array(value, node.input[port]))
        seen[node.op_type] += 1
