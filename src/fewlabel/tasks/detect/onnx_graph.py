"""A detector's suppression as ONNX operators."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from fewlabel.runtime.model import Model
from fewlabel.runtime.onnx_nodes import add_node
from fewlabel.tasks.detect.postprocess import BoxPostprocess


def append_suppression(
    graph: onnx.GraphProto, model: Model, expected: list[np.ndarray], suppress: bool
) -> list[np.ndarray]:
    """Add the output `kept`, if that is asked for."""
    del graph.output[2:]  # an image's features mean nothing without the model's exemplars
    if suppress:
        rule = BoxPostprocess.of(model).suppression
        by_class = add_node(graph, "Transpose", "scores", perm=[0, 2, 1])
        limits = [np.array([2**31 - 1]), *np.array([[rule.overlap], [rule.threshold]], np.float32)]
        add_node(graph, "NonMaxSuppression", "boxes", by_class, *limits, output="kept")
        graph.output.append(helper.make_tensor_value_info("kept", TensorProto.INT64, ["count", 3]))
    return expected[:2]
