"""The answers as a CSV file, and the head and its thresholds as ONNX operators."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fewlabel.data.tables.sheet import write_sheet
from fewlabel.data.writing.overwrite import replacing_files
from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import Prediction
from fewlabel.tasks.multilabel.postprocess import LabelThresholds
from fewlabel.tasks.multilabel.predict import scores_of

if TYPE_CHECKING:
    import onnx


def write_answers(
    predictions: Iterable[Prediction],
    paths: Sequence[Path],
    model: Model,
    output: Path,
    format: str,
    overwrite: bool,
) -> None:
    """Write a row for each image, with its labels joined by `;` and a score for each class."""
    classes = model.manifest.classes
    header = ["path", "predicted_label", *(f"score {name}" for name in classes), "error"]

    def row(p: Prediction) -> list[str]:
        scores = [f"{p.scores[name]:.4f}" if p.output else "" for name in classes]
        return [str(p.path), ";".join(p.labels or ()), *scores, p.error or ""]

    with (
        replacing_files(output, overwrite=overwrite, inputs=paths) as (draft,),
        draft.open("wb") as file,
    ):
        write_sheet(file, chain([header], map(row, predictions)))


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
