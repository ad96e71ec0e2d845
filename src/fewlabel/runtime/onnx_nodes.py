"""Writing ONNX operators by hand."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def add_node(
    graph: onnx.GraphProto, operator: str, *inputs: object, output: str = "", **attributes: object
) -> str:
    """Append a node, and give its output's name. An input that is no name becomes a constant."""
    step = f"fewlabel_{len(graph.node)}"
    names = [v if isinstance(v, str) else f"{step}_{i}" for i, v in enumerate(inputs)]
    for name, value in zip(names, inputs, strict=True):
        if not isinstance(value, str):
            graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    graph.node.append(helper.make_node(operator, names, [output or step], **attributes))  # type: ignore[arg-type]
    return output or step
