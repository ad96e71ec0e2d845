"""A segmenter's last step as ONNX operators."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from fewlabel.runtime.model import Model
from fewlabel.runtime.onnx_nodes import add_node


def append_mask(
    graph: onnx.GraphProto, model: Model, expected: list[np.ndarray], suppress: bool
) -> list[np.ndarray]:
    """Add the output `mask`: each input pixel's class id."""
    rule, doubled = model.manifest.preprocessing, np.array([1, 1, 2, 2], np.float32)
    enlarged = add_node(graph, "Resize", "logits", "", doubled, mode="linear")
    add_node(graph, "ArgMax", enlarged, output="mask", axis=1, keepdims=0)
    shape: list[str | int] = ["batch", rule.height, rule.width]
    graph.output.append(helper.make_tensor_value_info("mask", TensorProto.INT64, shape))
    return expected
