"""An anomaly detector's answers as a CSV file, and its scoring as ONNX operators."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import Prediction
from fewlabel.tasks.anomaly.postprocess import AlarmRule, image_distance, top_patches

if TYPE_CHECKING:
    import onnx


def answer_table(
    predictions: Iterable[Prediction], classes: Sequence[str]
) -> Iterator[list[object]]:
    """Yield the heading, and a row for each prediction."""
    yield ["path", "predicted_label", "score", "peak_x", "peak_y", "error"]
    for p in predictions:
        answer = [*p.output.fields_shown(), *p.peak] if p.output else [""] * 4
        yield [p.path, *answer, p.error or ""]


def append_scores(
    graph: "onnx.GraphProto", model: Model, expected: list[np.ndarray], suppress: bool
) -> list[np.ndarray]:
    """Make the graph give `score`, `heat_map` and `anomalous`."""
    from onnx import TensorProto, helper

    from fewlabel.runtime.onnx_nodes import add_node

    rule, (maps,), distances = AlarmRule.of(model), expected, graph.output.pop().name
    flat = add_node(graph, "Flatten", distances)
    farthest = add_node(graph, "TopK", flat, np.array([top_patches(maps[0].size)]))
    graph.node[-1].output.append(f"{farthest}_indices")
    mean = add_node(graph, "ReduceMean", farthest, np.array([1]), keepdims=0)
    for name, value in (("score", mean), ("heat_map", distances)):
        add_node(
            graph, "Div", value, add_node(graph, "Add", value, np.float32(rule.limit)), output=name
        )
    add_node(graph, "Greater", "score", np.float32(rule.threshold), output="anomalous")
    graph.output.extend(
        [
            helper.make_tensor_value_info("score", TensorProto.FLOAT, ["batch"]),
            helper.make_tensor_value_info(
                "heat_map", TensorProto.FLOAT, ["batch", *maps.shape[1:]]
            ),
            helper.make_tensor_value_info("anomalous", TensorProto.BOOL, ["batch"]),
        ]
    )
    return [rule.scores(np.array(list(map(image_distance, maps)))), rule.scores(maps)]
