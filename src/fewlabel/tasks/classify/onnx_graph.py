"""A classifier's head, decision rule and light model as ONNX operators."""

import numpy as np
import onnx
from onnx import TensorProto, compose, helper

from fewlabel.backbones.engines import graph_of
from fewlabel.runtime.exemplars import NEAREST, Exemplars
from fewlabel.runtime.graph_cache import INPUT
from fewlabel.runtime.head import Head
from fewlabel.runtime.model import LIGHT, Model
from fewlabel.runtime.onnx_nodes import add_node
from fewlabel.tasks.classify.postprocess import DecisionRule

_LAST_AXIS = np.array([-1], np.int64)


def append_head(
    graph: onnx.GraphProto, model: Model, expected: list[np.ndarray], suppress: bool
) -> list[np.ndarray]:
    """Make the graph give `probabilities`, and `class_id` if there are recall targets."""
    classes, rule = len(model.manifest.classes), DecisionRule.of(model)
    if head := model.head:
        features = graph.output.pop().name
        probabilities = _append_softmax(graph, features, head)
        expected = [head.probabilities(expected[0])]
        if light := model.light_model:
            probabilities, expected = _append_light_model(graph, light, probabilities, expected[0])
        add_node(graph, "Identity", probabilities, output="probabilities")
        shape: list[str | int] = ["batch", classes]
        graph.output.append(
            helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, shape)
        )
    if rule.recall_targets:
        _append_decision(graph, rule.thresholds(classes).astype(np.float32))
    return expected


def _append_softmax(graph: onnx.GraphProto, value: str, head: Head) -> str:
    """Append the head, and return the name of its probabilities."""
    for index, layer in enumerate(head.layers):
        if index:
            value = add_node(graph, "Relu", value)
        value = add_node(graph, "Gemm", value, *(a.astype(np.float32) for a in layer), transB=1)
    return add_node(graph, "Softmax", value, axis=1)


def _append_light_model(
    graph: onnx.GraphProto, light: Model, full: str, expected: np.ndarray
) -> tuple[str, list[np.ndarray]]:
    """Put the light model's probabilities in place of the `full` ones where it is sure."""
    assert light.head
    cached, rule = graph_of(light.network), DecisionRule.of(light)
    network = compose.add_prefix_graph(onnx.load(cached.path).graph, LIGHT)
    add_node(graph, "Identity", INPUT, output=network.input[0].name)
    graph.node.extend(network.node)
    graph.initializer.extend(network.initializer)
    features = network.output[0].name

    own = _append_softmax(graph, features, light.head)
    confidence = add_node(graph, "ReduceMax", own, _LAST_AXIS)
    is_sure = add_node(graph, "GreaterOrEqual", confidence, np.float32(rule.min_confidence))
    if light.exemplars and rule.max_distance is not None:
        distance = _append_distance(graph, features, light.exemplars)
        is_near = add_node(graph, "LessOrEqual", distance, np.float32(rule.max_distance))
        is_sure = add_node(graph, "And", is_sure, is_near)

    answers = light.head.probabilities(cached.expected[0])
    is_unsure = rule.is_unsure(light, cached.expected[0], answers.max(1))
    chosen = add_node(graph, "Where", is_sure, own, full)
    return chosen, [np.where(is_unsure[:, None], expected, answers)]


def _append_distance(graph: onnx.GraphProto, features: str, exemplars: Exemplars) -> str:
    """Do what `Exemplars.distances` does, giving (N, 1)."""
    points = exemplars.points.astype(np.float32)
    scaled = add_node(
        graph, "Mul", add_node(graph, "Sub", features, exemplars.mean), exemplars.scale
    )
    products = add_node(graph, "Gemm", scaled, -2 * points, (points**2).sum(1), transB=1)
    squares = add_node(
        graph, "Add", products, add_node(graph, "ReduceSumSquare", scaled, _LAST_AXIS)
    )
    nearest = add_node(graph, "TopK", squares, np.array([NEAREST], np.int64), largest=0)
    graph.node[-1].output.append(f"{nearest}_indices")
    return add_node(graph, "ReduceMean", nearest, _LAST_AXIS)


def _append_decision(graph: onnx.GraphProto, thresholds: np.ndarray) -> None:
    """Do what `DecisionRule.decide` does."""
    reached = add_node(graph, "GreaterOrEqual", "probabilities", thresholds)
    bonus = add_node(graph, "Where", reached, np.array(2, np.float32), np.array(0, np.float32))
    ranks = add_node(graph, "Add", "probabilities", bonus)
    add_node(graph, "ArgMax", ranks, output="class_id", axis=1, keepdims=0)
    graph.output.append(helper.make_tensor_value_info("class_id", TensorProto.INT64, ["batch"]))
