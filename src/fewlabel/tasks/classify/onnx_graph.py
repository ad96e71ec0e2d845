"""A classifier's head and decision rule as ONNX operators."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from fewlabel.runtime.model import Model
from fewlabel.runtime.onnx_nodes import add_node
from fewlabel.tasks.classify.postprocess import DecisionRule


def append_head(
    graph: onnx.GraphProto, model: Model, expected: list[np.ndarray], suppress: bool
) -> list[np.ndarray]:
    """Make the graph give `probabilities`, and `class_id` if there are recall targets."""
    classes, rule = len(model.manifest.classes), DecisionRule.of(model)
    if model.head:
        value = graph.output.pop().name
        for index, layer in enumerate(model.head.layers):
            if index:
                value = add_node(graph, "Relu", value)
            value = add_node(graph, "Gemm", value, *(a.astype(np.float32) for a in layer), transB=1)
        add_node(graph, "Softmax", value, output="probabilities", axis=1)
        shape: list[str | int] = ["batch", classes]
        graph.output.append(
            helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, shape)
        )
        expected = [model.head.probabilities(expected[0])]
    if rule.recall_targets:
        _append_decision(graph, rule.thresholds(classes).astype(np.float32))
    return expected


def _append_decision(graph: onnx.GraphProto, thresholds: np.ndarray) -> None:
    """Do what `DecisionRule.decide` does."""
    reached = add_node(graph, "GreaterOrEqual", "probabilities", thresholds)
    bonus = add_node(graph, "Where", reached, np.array(2, np.float32), np.array(0, np.float32))
    ranks = add_node(graph, "Add", "probabilities", bonus)
    add_node(graph, "ArgMax", ranks, output="class_id", axis=1, keepdims=0)
    graph.output.append(helper.make_tensor_value_info("class_id", TensorProto.INT64, ["batch"]))
