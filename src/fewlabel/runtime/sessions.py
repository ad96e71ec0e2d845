"""OpenVINO and ONNX Runtime behind one call: an image in, the graph's outputs out."""

import importlib.util
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.parallel import cores
from fewlabel.runtime.graphs import INPUT

# (H, W, 3) to the outputs, without their batch axis. Safe to call from several threads.
Session = Callable[[np.ndarray], list[np.ndarray]]


def has_openvino() -> bool:
    return importlib.util.find_spec("openvino") is not None


@cache
def has_bf16() -> bool:
    """Whether the CPU computes in bf16 itself. Emulated, it is slower than float32."""
    return has_openvino() and "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def openvino_session(path: Path, streams: int, bf16: bool) -> Session:
    """`streams` images at a time share the cores."""
    graph = _core().read_model(path)
    graph.reshape([1, *list(graph.input().partial_shape)[1:]])
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if bf16 else "f32",
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": cores(),
        "ENABLE_CPU_PINNING": False,  # the decoding threads need to move between the cores
    }
    compiled = _core().compile_model(graph, "CPU", settings)
    local = threading.local()

    def run(pixels: np.ndarray) -> list[np.ndarray]:
        if not hasattr(local, "request"):
            local.request = compiled.create_infer_request()
        local.request.get_input_tensor().data[0] = pixels
        local.request.infer(share_outputs=True)
        return [tensor.data[0].copy() for tensor in local.request.output_tensors]

    return run


def onnxruntime_session(path: Path | bytes, streams: int) -> Session:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = cores() if streams == 1 else 1
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])

    def run(pixels: np.ndarray) -> list[np.ndarray]:
        outputs = session.run(None, {INPUT: np.asarray(pixels, np.float32)[None]})
        return [output[0] for output in outputs]

    return run


@cache
def _core() -> Any:
    import openvino

    return openvino.Core()
