"""The answers as a CSV file, and the head and its thresholds as ONNX operators."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import Prediction
from fewlabel.tasks.multilabel.postprocess import LabelThresholds
from fewlabel.tasks.multilabel.predict import scores_of

if TYPE_CHECKING:
    import onnx


def answer_table(
    predictions: Iterable[Prediction], classes: Sequence[str]
) -> Iterator[list[object]]:
    """Yield the heading, and each image's labels, joined by `;`, with a score for each class."""
    yield ["path", "predicted_label", *(f"score {name}" for name in classes), "error"]
    for p in predictions:
        scores = [f"{p.scores[name]:.4f}" if p.output else "" for name in classes]
        yield [p.path, ";".join(p.labels or ()), *scores, p.error or ""]


def append_head(
    graph: "onnx.GraphProto", model: Model, expected: list[np.ndarray], suppress: bool
) -> list[np.ndarray]:
    """Make the graph give `scores`, and the mask `labels` of those that reach their thresholds."""
    from onnx import TensorProto, helper

    from fewlabel.runtime.onnx_nodes import add_node

    assert model.head
    layer = (array.astype(np.float32) for array in model.head.layers[0])
    logits = add_node(graph, "Gemm", graph.output.pop().name, *layer, transB=1)
    thresholds = np.array(LabelThresholds.of(model).thresholds, np.float32)
    add_node(graph, "Sigmoid", logits, output="scores")
    add_node(graph, "GreaterOrEqual", "scores", thresholds, output="labels")
    for name, kind in (("scores", TensorProto.FLOAT), ("labels", TensorProto.BOOL)):
        graph.output.append(helper.make_tensor_value_info(name, kind, ["batch", len(thresholds)]))
    return [scores_of(model, expected[0])]
