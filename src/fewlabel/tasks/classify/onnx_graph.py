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

_LAST_AXIS = _FLAT = np.array([-1], np.int64)
_ZERO = np.zeros(1, np.float32)


def append_head(
    graph: onnx.GraphProto, model: Model, expected: list[np.ndarray], suppress: bool
) -> list[np.ndarray]:
    """Make the graph give `probabilities`, `class_id` if there are recall targets, and `unsure`."""
    classes, rule = len(model.manifest.classes), DecisionRule.of(model)
    probabilities = features = graph.output.pop().name
    if head := model.head:
        probabilities = _append_softmax(graph, features, head)
        expected = [head.probabilities(expected[0])]
    if rule.recall_targets:
        answer = _append_decision(graph, probabilities, rule.thresholds(classes))
        confidence = add_node(graph, "GatherElements", probabilities, answer, axis=1)
    else:
        confidence = add_node(graph, "ReduceMax", probabilities, _LAST_AXIS)
    margin = _append_margin(graph, model, features, confidence)
    if light := model.light_model:
        own, own_margin, expected = _append_light_model(graph, light, expected[0])
        takes = add_node(graph, "GreaterOrEqual", own_margin, _ZERO)
        probabilities = add_node(graph, "Where", takes, own, probabilities)
        margin = add_node(graph, "Where", takes, own_margin, margin)

    if probabilities != "probabilities":  # as a whole Darknet network names its own
        add_node(graph, "Identity", probabilities, output="probabilities")
    outputs = [("probabilities", TensorProto.FLOAT, ["batch", classes])]
    if rule.recall_targets:
        add_node(graph, "Reshape", answer, _FLAT, output="class_id")
        outputs.append(("class_id", TensorProto.INT64, ["batch"]))
    add_node(graph, "Less", add_node(graph, "Reshape", margin, _FLAT), _ZERO, output="unsure")
    outputs.append(("unsure", TensorProto.BOOL, ["batch"]))
    graph.output.extend(helper.make_tensor_value_info(*output) for output in outputs)  # type: ignore[arg-type]
    return expected


def _append_softmax(graph: onnx.GraphProto, value: str, head: Head) -> str:
    """Append the head, and return the name of its probabilities."""
    for index, layer in enumerate(head.layers):
        if index:
            value = add_node(graph, "Relu", value)
        value = add_node(graph, "Gemm", value, *(a.astype(np.float32) for a in layer), transB=1)
    return add_node(graph, "Softmax", value, axis=1)


def _append_light_model(
    graph: onnx.GraphProto, light: Model, expected: np.ndarray
) -> tuple[str, str, list[np.ndarray]]:
    """Return the names of its probabilities and its margin, and the cascade's expected output."""
    assert light.head
    cached, rule = graph_of(light.network), DecisionRule.of(light)
    network = compose.add_prefix_graph(onnx.load(cached.path).graph, LIGHT)
    add_node(graph, "Identity", INPUT, output=network.input[0].name)
    graph.node.extend(network.node)
    graph.initializer.extend(network.initializer)
    features = network.output[0].name

    own = _append_softmax(graph, features, light.head)
    confidence = add_node(graph, "ReduceMax", own, _LAST_AXIS)
    answers = light.head.probabilities(cached.expected[0])
    is_unsure = rule.is_unsure(light, cached.expected[0], answers.max(1))
    margin = _append_margin(graph, light, features, confidence)
    return own, margin, [np.where(is_unsure[:, None], expected, answers)]


def _append_margin(graph: onnx.GraphProto, model: Model, features: str, confidence: str) -> str:
    """Give a number (N, 1) that is negative where the model is unsure. OpenCV 4 has no `And`."""
    rule = DecisionRule.of(model)
    margin = add_node(graph, "Sub", confidence, _ZERO + rule.min_confidence)
    if not model.exemplars or rule.max_distance is None:
        return margin
    distance = _append_distance(graph, features, model.exemplars)
    room = add_node(graph, "Sub", _ZERO + rule.max_distance, distance)
    return add_node(graph, "Min", margin, room)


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


def _append_decision(graph: onnx.GraphProto, probabilities: str, thresholds: np.ndarray) -> str:
    """Do what `DecisionRule.decide` does, giving (N, 1)."""
    reached = add_node(graph, "GreaterOrEqual", probabilities, thresholds.astype(np.float32))
    bonus = add_node(graph, "Where", reached, np.array(2, np.float32), np.array(0, np.float32))
    return add_node(graph, "ArgMax", add_node(graph, "Add", probabilities, bonus), axis=1)
