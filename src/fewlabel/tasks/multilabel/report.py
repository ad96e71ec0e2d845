"""The curves, each class's figures and the mistakes, as parts of a report."""

from collections.abc import Mapping

import numpy as np

from fewlabel.report.charts import Axis, Chart, Series
from fewlabel.report.findings import FindingRow
from fewlabel.report.page import Block, Figure, Gallery, ScoredBlocks, Table, Text, short
from fewlabel.report.thumbnails import Thumbnails
from fewlabel.runtime.manifest import Manifest
from fewlabel.tasks.multilabel.held_out import LabelPredictions
from fewlabel.tasks.multilabel.metrics import MultilabelMetrics

_CURVES, _MISTAKES = 5, 12


def multilabel_blocks(
    manifest: Manifest,
    held_out: LabelPredictions,
    metrics: MultilabelMetrics,
    thumbnails: Thumbnails,
    examples: Mapping[str, int] | None,
) -> ScoredBlocks:
    """Show precision against recall, each class's figures, and the surest mistakes."""
    aps = np.array([figures.average_precision for figures in metrics.classes], float)
    weakest = np.argsort(aps, kind="stable")  # NaN comes last
    drawn = [class_id for class_id in weakest[:_CURVES] if not np.isnan(aps[class_id])]
    curves = Chart(
        "Precision against recall",
        "A line for each of the weakest classes. A lower threshold moves to the right along it.",
        Axis.shares("recall"),
        Axis.shares("precision"),
        [_curve(held_out, class_id) for class_id in drawn],
    )
    figures = Table(
        "Each class, the weakest first",
        ("Class", "Images", "AP", "Threshold", "Recall", "Precision", "F1"),
        [
            (c.name, c.images, c.average_precision, c.threshold, c.recall, c.precision, c.f1)
            for c in (metrics.classes[class_id] for class_id in weakest)
        ],
        "Average precision (AP) is 100% if every image with the class scores above all the "
        "others. Recall is the share of the class's images that reach the threshold. Precision is "
        "the share of the images that reach it that have the class.",
    )
    given = held_out.scores >= [figures.threshold for figures in metrics.classes]
    mistakes = [
        _mistakes(held_out, held_out.truths & ~given, "Missed", thumbnails),
        _mistakes(held_out, given & ~held_out.truths, "False", thumbnails),
    ]
    return ScoredBlocks([curves], [figures], mistakes, _mistake_rows(held_out, given))


def _mistake_rows(held_out: LabelPredictions, given: np.ndarray) -> list[FindingRow]:
    """List every label that was missed or falsely given."""
    rows = []
    for row, class_id in np.argwhere(given != held_out.truths):
        sample, score = held_out.subset.samples[row], held_out.scores[row, class_id]
        kind = "false label" if given[row, class_id] else "missed label"
        rows.append(FindingRow(kind, sample, str(sample.target), held_out.classes[class_id], score))
    return rows


def _curve(held_out: LabelPredictions, class_id: int) -> Series:
    hits = held_out.truths[np.argsort(-held_out.scores[:, class_id], kind="stable"), class_id]
    found = hits.cumsum()
    precisions = (found / np.arange(1, len(hits) + 1))[hits]
    recalls = found[hits] / found[-1]
    name = short(held_out.classes[class_id])
    return Series(name, np.r_[0, recalls], np.r_[precisions[0], precisions])


def _mistakes(
    held_out: LabelPredictions, wrong: np.ndarray, kind: str, thumbnails: Thumbnails
) -> Block:
    """Show the images with the surest of the (N, classes) `wrong` answers."""
    if not wrong.any():
        return Text(f"{kind} labels: none.")
    errors = np.where(wrong, abs(held_out.truths - held_out.scores), -1)
    rows = np.argsort(-errors.max(1), kind="stable")[: min(_MISTAKES, wrong.any(1).sum())]
    samples, figures = held_out.subset[rows].samples, []
    for row, sample, pictures in zip(rows, samples, thumbnails.pictures(samples), strict=True):
        class_id = errors[row].argmax()
        name, score = short(held_out.classes[class_id]), held_out.scores[row, class_id]
        caption, detail = f"{kind}: {name}, {score:.0%}", f"Labeled {short(str(sample.target))}"
        figures.append(Figure(pictures, caption, detail, sample.path))
    note = (
        f"There are {wrong.sum():,} in the {len(wrong):,} scored images, and these are the surest. "
        "Where the model is very sure, check the labels first."
    )
    return Gallery(f"{kind} labels", note, figures)
