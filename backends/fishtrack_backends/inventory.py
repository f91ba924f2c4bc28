"""What this machine can run, for `fishtrack info`."""

from fishtrack.errors import MissingExtraError, needs_extra
from fishtrack_backends import libraries


def runtimes() -> list[tuple[str, str]]:
    """Each runtime's version, followed by its devices under the names that `device=` takes."""
    facts = []
    for name, describe in (("ONNX Runtime", _onnxruntime), ("OpenVINO", _openvino)):
        try:
            with needs_extra("cpu"):
                facts += describe()
        except MissingExtraError as error:
            facts.append((name, str(error)))
    return facts


def _onnxruntime() -> list[tuple[str, str]]:
    from fishtrack_backends.runtimes.onnx_runtime import cuda_fault

    fault = cuda_fault("cuda")
    cuda = f"does not work: {fault}" if fault else "works"
    return [("ONNX Runtime", libraries.onnxruntime().__version__), ("  cpu", "works"), ("  cuda", cuda)]


def _openvino() -> list[tuple[str, str]]:
    from fishtrack_backends.runtimes.open_vino import devices

    found = [(f"  {name}", full_name) for name, full_name in devices().items()]
    return [("OpenVINO", libraries.openvino().__version__.partition("-")[0]), *found]
