"""Model files: what they hold, in one form for ONNX and OpenVINO IR, and copies for other input shapes."""

from pathlib import Path

from fishtrack.errors import InputError
from fishtrack_backends.graphs.graph import Graph
from fishtrack_backends.graphs.ir_file import read_ir
from fishtrack_backends.graphs.onnx_file import read_onnx


def read_graph(path: Path) -> Graph:
    if not path.is_file():
        raise InputError(f"There is no model file {path}")
    return read_ir(path) if path.suffix.lower() == ".xml" else read_onnx(path)
