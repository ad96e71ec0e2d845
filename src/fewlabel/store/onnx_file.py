"""A model as one ONNX file, checked against torch before it is put in place."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from fewlabel.data.overwrite import check_files, replacing_files
from fewlabel.errors import FewlabelError
from fewlabel.runtime.graphs import INPUT
from fewlabel.runtime.head import Head
from fewlabel.runtime.manifest import Promise, Suppression
from fewlabel.runtime.model import Model
from fewlabel.runtime.onnx_steps import add_step
from fewlabel.runtime.samples import sample_pictures
from fewlabel.store.engines import graph_for
from fewlabel.store.exported import Exported, usage
from fewlabel.store.onnx_opset import make_safe_for_tensorrt

_TOLERANCE = 2e-3  # of a probability, a score, or a box as a share of its size or the image's


def export_onnx(model: Model, path: Path, *, suppress: bool, overwrite: bool) -> Exported:
    check_files(path, overwrite=overwrite)
    rule = model.manifest.suppression
    if model.manifest.task == "backbone":
        raise FewlabelError("this model has no head. Train with it first: --backbone MODEL.")
    if model.manifest.regions:
        raise FewlabelError("R-CNN needs selective search, which ONNX cannot hold. Export as .pth.")
    if suppress and rule is None:
        raise FewlabelError("--suppress is for detectors.")
    if suppress and rule and rule.distance_exponent is not None:
        raise FewlabelError(
            "this model's nms_kind also weighs the distance between boxes, and ONNX knows plain "
            "IoU only. Export without --suppress; docs/export.md has the rule."
        )
    cached = graph_for(model.network)
    file, expected = onnx.load(cached.path), cached.expected
    make_safe_for_tensorrt(file)
    if model.head:
        _append_head(file.graph, model.head)
        expected = [model.head.probabilities(expected[0])]
    if promises := model.manifest.caution.promises:
        _append_decision(file.graph, promises, len(model.manifest.classes))
    if suppress and rule:
        _append_suppression(file.graph, rule)
    helper.set_model_props(file, {k: json.dumps(v) for k, v in usage(model.manifest).items()})
    file.producer_name = "fewlabel"

    with replacing_files(path, overwrite=overwrite) as (draft,):
        draft.write_bytes(file.SerializeToString())
        error = _largest_error(draft, sample_pictures(model.manifest.preprocessing), expected)
        if not error <= _TOLERANCE:
            raise FewlabelError(
                f"the ONNX graph differs from the torch model by {error:.2g}, so it was not "
                "written. Does the forward pass loop over the batch, or branch on its input?"
            )
    notes = [f"Checked against torch: the largest difference is {error:.1g}."]
    if model.manifest.tiling:
        notes.append("This network takes tiles, not whole images; see docs/export.md.")
    return Exported([path], notes)


def _largest_error(path: Path, pictures: np.ndarray, expected: list[np.ndarray]) -> float:
    """At two batch sizes, since tracing can fix the batch in silence."""
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    errors = []
    for count in (1, len(pictures)):
        try:
            outputs = session.run(None, {INPUT: pictures[:count]})
        except Exception:  # ONNX Runtime's errors share no class; a fixed batch raises one
            return np.inf
        for output, reference in zip(outputs, (each[:count] for each in expected), strict=False):
            if output.shape != reference.shape:
                return np.inf
            errors.append((abs(output - reference) / np.maximum(1, abs(reference))).max())
    return float(np.max(errors))


def _append_head(graph: onnx.GraphProto, head: Head) -> None:
    value = graph.output.pop().name
    for index, layer in enumerate(head.layers):
        if index:
            value = add_step(graph, "Relu", value)
        value = add_step(graph, "Gemm", value, *(a.astype(np.float32) for a in layer), transB=1)
    add_step(graph, "Softmax", value, output="probabilities", axis=1)
    shape: list[str | int] = ["batch", len(head.layers[-1][1])]
    graph.output.append(helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, shape))


def _append_decision(graph: onnx.GraphProto, promises: Sequence[Promise], classes: int) -> None:
    """As `Caution.decide`."""
    thresholds = np.full(classes, np.inf, np.float32)
    thresholds[[p.class_id for p in promises]] = [p.threshold for p in promises]
    reached = add_step(graph, "GreaterOrEqual", "probabilities", thresholds)
    bonus = add_step(graph, "Where", reached, np.array(2, np.float32), np.array(0, np.float32))
    ranks = add_step(graph, "Add", "probabilities", bonus)
    add_step(graph, "ArgMax", ranks, output="class_id", axis=1, keepdims=0)
    graph.output.append(helper.make_tensor_value_info("class_id", TensorProto.INT64, ["batch"]))


def _append_suppression(graph: onnx.GraphProto, rule: Suppression) -> None:
    by_class = add_step(graph, "Transpose", "scores", perm=[0, 2, 1])
    limits = [np.array([2**31 - 1]), *np.array([[rule.overlap], [rule.threshold]], np.float32)]
    add_step(graph, "NonMaxSuppression", "boxes", by_class, *limits, output="kept")
    graph.output.append(helper.make_tensor_value_info("kept", TensorProto.INT64, ["count", 3]))
