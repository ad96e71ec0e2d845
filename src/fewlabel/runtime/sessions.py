"""OpenVINO and ONNX Runtime behind one call: images in, the graph's outputs out."""

import importlib.util
import threading
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.parallel import cores
from fewlabel.runtime.graphs import INPUT

# Up to a batch of (H, W, 3) images to each one's outputs. Safe to call from several threads.
Session = Callable[[Sequence[np.ndarray]], list[list[np.ndarray]]]

_setting_up, _set_up = threading.Lock(), threading.Event()


def has_openvino() -> bool:
    return importlib.util.find_spec("openvino") is not None


@cache
def has_bf16() -> bool:
    """Whether the CPU computes in bf16 itself. Emulated, it is slower than float32."""
    return has_openvino() and "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def openvino_session(path: Path, streams: int, batch: int, bf16: bool) -> Session:
    """`streams` batches at a time share the cores."""
    graph = _core().read_model(path)
    graph.reshape([batch, *list(graph.input().partial_shape)[1:]])
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if bf16 else "f32",
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": cores(),
        "ENABLE_CPU_PINNING": False,  # the decoding threads need to move between the cores
    }
    compiled = _core().compile_model(graph, "CPU", settings)
    local = threading.local()

    def run(images: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        if not hasattr(local, "request"):
            local.request = compiled.create_infer_request()
        rows = local.request.get_input_tensor().data
        rows[len(images) :] = 0
        for row, pixels in zip(rows, images, strict=False):
            row[:] = pixels
        local.request.infer(share_outputs=True)
        outputs = [tensor.data for tensor in local.request.output_tensors]
        return [[output[row].copy() for output in outputs] for row in range(len(images))]

    return _first_call_alone(run)


def onnxruntime_session(path: Path | bytes, streams: int) -> Session:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = cores() if streams == 1 else 1
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])

    def run(images: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        # One by one, or int8's scales would depend on the other images.
        feeds = ({INPUT: np.asarray(pixels, np.float32)[None]} for pixels in images)
        return [[output[0] for output in session.run(None, feed)] for feed in feeds]

    return run


def _first_call_alone(session: Session) -> Session:
    """OpenVINO's bindings set themselves up on first use, and two threads can deadlock in that."""

    def run(images: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        with _setting_up:
            if not _set_up.is_set():
                outputs = session(images)
                _set_up.set()
                return outputs
        return session(images)

    return run


@cache
def _core() -> Any:
    import openvino

    return openvino.Core()
