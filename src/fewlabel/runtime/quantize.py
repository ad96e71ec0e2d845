"""An int8 version of a graph."""

import logging
import tempfile
from pathlib import Path

from fewlabel.runtime.graphs import Graph


def quantized(graph: Graph) -> Graph:
    """Weights in 8 bits; activations are scaled image by image, so nothing is calibrated."""
    key = f"{graph.key} int8"
    if found := Graph.find(key):
        return found
    from onnxruntime.quantization import QuantType, quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "int8.onnx"
        logging.disable(logging.WARNING)  # its advice is for those who call it
        try:
            quantize_dynamic(
                graph.path, path, ["MatMul", "Gemm"], per_channel=True, weight_type=QuantType.QInt8
            )
        finally:
            logging.disable(logging.NOTSET)
        return Graph.keep(key, path.read_bytes(), graph.expected)
