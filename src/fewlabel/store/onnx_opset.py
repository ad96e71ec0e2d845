"""Rewriting an ONNX graph from opset 20 to 19, for TensorRT.

Opset 20 renamed GridSample's mode "bilinear" to "linear", which TensorRT takes for "nearest"
without a warning. onnx's own converter cannot rewrite Gelu, which came with opset 20.
"""

import math

import numpy as np
import onnx

from fewlabel.runtime.onnx_nodes import add_node

_ONLY_FROM_20 = {"AffineGrid", "DFT"}  # in their present form; a user's own module may have them


def make_safe_for_tensorrt(model: onnx.ModelProto) -> None:
    """Rewrite the model in place, if it has a GridSample."""
    graph = model.graph
    operators = {node.op_type for node in graph.node}
    if "GridSample" not in operators:
        return
    lowers = not operators & _ONLY_FROM_20
    nodes = list(graph.node)
    del graph.node[:]
    for node in nodes:
        if node.op_type == "GridSample":
            _rename_mode(node, lowers)
        if node.op_type == "Gelu" and lowers:
            _append_gelu(graph, node)
        else:
            graph.node.append(node)
    for opset in model.opset_import:
        if lowers and opset.domain in ("", "ai.onnx"):
            opset.version = 19


def _rename_mode(node: onnx.NodeProto, lowers: bool) -> None:
    for attribute in list(node.attribute):
        if attribute.s == b"linear":  # the default, under either name
            node.attribute.remove(attribute)
        elif attribute.s == b"cubic" and lowers:
            attribute.s = b"bicubic"


def _append_gelu(graph: onnx.GraphProto, gelu: onnx.NodeProto) -> None:
    """Append the nodes that compute what `gelu` does."""

    def step(operator: str, *inputs: str | float, output: str = "") -> str:
        operands = [each if isinstance(each, str) else np.float32(each) for each in inputs]
        return add_node(graph, operator, *operands, output=output)

    (x,) = gelu.input
    if any(attribute.s == b"tanh" for attribute in gelu.attribute):
        inner = step("Add", x, step("Mul", step("Pow", x, 3), 0.044715))
        curve = step("Tanh", step("Mul", inner, math.sqrt(2 / math.pi)))
    else:
        curve = step("Erf", step("Div", x, math.sqrt(2)))
    step("Mul", step("Mul", x, step("Add", curve, 1)), 0.5, output=gelu.output[0])
