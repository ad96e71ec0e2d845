"""OpenVINO and ONNX Runtime behind one call: images in, the graph's outputs out."""

import importlib.util
import io
import os
import platform
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.parallel import cores
from fewlabel.runtime.graph_cache import INPUT, cache_file, find_cached_file

# Up to a batch of (H, W, 3) images to each one's outputs. Safe to call from several threads.
Session = Callable[[Sequence[np.ndarray]], list[list[np.ndarray]]]

_COMPILED = ".blob"
_WORTH_KEEPING = 8_000_000  # bytes of a graph

_setting_up, _set_up = threading.Lock(), threading.Event()


def has_openvino() -> bool:
    return importlib.util.find_spec("openvino") is not None


def has_fast_int8() -> bool:
    """Tell whether OpenVINO has the kernels for `smooth_quant`'s graphs, which suit x86."""
    return has_openvino() and platform.machine().lower() in ("x86_64", "amd64")


@cache
def has_bf16() -> bool:
    """Tell whether the CPU computes in bf16 itself. Emulated, it is slower than float32."""
    # OpenVINO and torch obey this limit, but OpenVINO's list of capabilities ignores it.
    if not re.search("^$|ALL|DEFAULT|BF16|FP16|AMX|AVX10", _instruction_limit()):
        return False
    return has_openvino() and "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _instruction_limit() -> str:
    return os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()


def openvino_session(path: Path, streams: int, batch: int, bf16: bool) -> Session:
    """Open a graph in OpenVINO, with `streams` batches at a time sharing the cores."""
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if bf16 else "f32",
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": cores(),
        "ENABLE_CPU_PINNING": False,  # the decoding threads need to move between the cores
    }
    keep = path.stat().st_size > _WORTH_KEEPING
    compiled = (_compiled_with_cache if keep else _compiled)(path, batch, settings)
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


def _compiled(path: Path, batch: int, settings: dict[str, Any]) -> Any:
    graph = _core().read_model(path)
    graph.reshape([batch, *list(graph.input().partial_shape)[1:]])
    return _core().compile_model(graph, "CPU", settings)


def _compiled_with_cache(path: Path, batch: int, settings: dict[str, Any]) -> Any:
    """Load the compiled graph from the cache, since compiling is most of a short run."""
    import openvino

    traits = ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    machine = [openvino.get_version(), *(_core().get_property("CPU", name) for name in traits)]
    key, shared_key = (
        f"{path.stem} {batch} {each} {machine} {_instruction_limit()}"
        for each in (settings, settings | {"NUM_STREAMS": cores()})
    )
    # What was compiled for many images serves a lone one too.
    if entry := find_cached_file(shared_key, _COMPILED) or find_cached_file(key, _COMPILED):
        with suppress(RuntimeError, TypeError):  # older releases import no tensors
            content = np.memmap(entry.path, np.uint8, "c")
            tensor = openvino.Tensor(content, shared_memory=True)
            compiled = _core().import_model(tensor, "CPU", settings)
            compiled.content = content  # the weights are read where they lie
            return compiled
    compiled, file = _compiled(path, batch, settings), io.BytesIO()
    with suppress(RuntimeError, OSError):  # a cache that is full or read-only costs only time
        compiled.export_model(file)
        cache_file(key, _COMPILED, file.getbuffer())
    return compiled


def onnxruntime_session(path: Path | bytes, streams: int) -> Session:
    """Open a graph in ONNX Runtime, for `streams` callers at a time."""
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = cores() if streams == 1 else 1
    settings.log_severity_level = 3
    # Without VNNI, the fastest int8 products add up in 16 bits, which overflow.
    settings.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])

    def run(images: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        # One by one, or int8's scales would depend on the other images.
        feeds = ({INPUT: np.asarray(pixels, np.float32)[None]} for pixels in images)
        return [[output[0] for output in session.run(None, feed)] for feed in feeds]

    return run


def _first_call_alone(session: Session) -> Session:
    """Lock the first call, since two threads can deadlock while OpenVINO sets itself up."""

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
