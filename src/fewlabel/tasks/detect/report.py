"""A detector's figures, curves and mistakes, as parts of a report."""

from collections import Counter
from collections.abc import Mapping
from decimal import Decimal

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.data.dataset import Sample
from fewlabel.report.charts import Axis, Chart, Series
from fewlabel.report.page import (
    Block,
    BoxOverlay,
    Figure,
    Gallery,
    ScoredBlocks,
    Table,
    Text,
    short,
)
from fewlabel.report.thumbnails import LARGE, Thumbnails, within
from fewlabel.runtime.manifest import Manifest
from fewlabel.tasks.detect.held_out import BoxPredictions
from fewlabel.tasks.detect.metrics.detector_metrics import DetectorMetrics
from fewlabel.tasks.detect.metrics.matching import (
    HIT,
    IGNORED,
    MISS,
    ClassMatches,
    match,
    match_image,
)
from fewlabel.tasks.detect.targets import boxes_of
from fewlabel.text import counted

NO_NEGATIVES = (
    "Every training image holds an object, so similar things may be taken for your classes. Add a "
    "folder of images without any: `fewlabel train DATA NEGATIVES --missing-labels background`."
)
_OVERLAP = 0.5
_CURVES = 6  # classes; more cannot be told apart
_MISTAKES = 6
_MOST_MARKS = 400  # on one picture


def detector_blocks(
    manifest: Manifest,
    held_out: BoxPredictions,
    metrics: DetectorMetrics,
    thumbnails: Thumbnails,
    examples: Mapping[str, int] | None,
) -> ScoredBlocks:
    """Return a detector's curves, table of classes and worst images."""
    matches = match(held_out.truths, held_out.found, held_out.classes, [_OVERLAP])
    mistakes = mistake_blocks(held_out, matches, metrics, thumbnails)
    if manifest.training.get("background_images") == 0:
        mistakes.append(Text(NO_NEGATIVES))
    return ScoredBlocks(curve_charts(matches, metrics), [class_table(metrics, examples)], mistakes)


def class_table(metrics: DetectorMetrics, learned: Mapping[str, int] | None) -> Table:
    """Tabulate each class's figures. `learned` counts its training boxes."""
    met = [c for c in metrics.classes if c.boxes or c.count_error]
    rows = [
        (
            c.name,
            *([] if learned is None else [learned.get(c.name, 0)]),
            *(c.boxes, c.ap50, c.ap, c.recall, c.precision, Decimal(f"{c.count_bias:z.2f}")),
        )
        for c in sorted(met, key=lambda c: (c.ap50 is None, c.ap50))
    ]
    counts = ["Boxes"] if learned is None else ["Training boxes", "Scored boxes"]
    return Table(
        "Each class, the weakest first",
        ("Class", *counts, "AP50", "AP", "Recall", "Precision", "Count bias"),
        rows,
        f"Recall, precision and the bias of an image's count are at the threshold of "
        f"{metrics.threshold:.2f}, and an overlap (IoU) of {_OVERLAP}.",
    )


def curve_charts(matches: list[ClassMatches], metrics: DetectorMetrics) -> list[Block]:
    """Chart precision against recall, and both against the threshold."""
    scored = [i for i, figures in enumerate(metrics.classes) if figures.boxes]
    if not scored:
        return []
    weakest = sorted(scored, key=lambda i: metrics.classes[i].ap50 or 0)
    shown, which = [(metrics.classes[i].name, [matches[i]]) for i in weakest], "each class"
    if len(scored) > _CURVES:  # a class that is never found has no curve to see
        found = [pair for pair, i in zip(shown, weakest, strict=True) if metrics.classes[i].ap50]
        shown = [("all classes", matches), *found[: _CURVES - 1]]
        which = "all classes together, and the weakest of those that are ever found"
    by_class = Chart(
        "Precision against recall",
        f"For {which}. The area under a class's curve is its AP50.",
        Axis.shares("recall"),
        Axis.shares("precision"),
        [_precision_by_recall(*pair) for pair in shown],
    )
    sure, recall, precision = _precision_recall(matches)
    chosen = Series("", [metrics.threshold] * 2, [0, 1], "guide")
    by_threshold = Chart(
        "What the threshold trades",
        "All classes together. The dashed line is the threshold in use; `--threshold` moves it.",
        Axis("threshold", [0, 0.25, 0.5, 0.75, 1]),
        Axis.shares("recall and precision"),
        [Series("recall", sure, recall), Series("precision", sure, precision), chosen],
    )
    return [by_class, by_threshold]


def _precision_by_recall(name: str, matches: list[ClassMatches]) -> Series:
    _, recall, precision = _precision_recall(matches)
    envelope = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
    x, y = np.r_[0, recall, recall[-1:]], np.r_[envelope[0], envelope[:-1], 0 * recall[-1:]]
    return Series(name, x, y)


def _precision_recall(matches: list[ClassMatches]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return confidence, recall and precision as the threshold falls past each hit."""
    sure = np.concatenate([of_class.confidences for of_class in matches])
    outcomes = np.concatenate([of_class.outcomes[:, 0] for of_class in matches])
    order = np.argsort(-sure, kind="stable")
    order = order[outcomes[order] != IGNORED]
    at_hits = np.flatnonzero(outcomes[order] == HIT)
    hits = np.arange(1, len(at_hits) + 1)
    boxes = sum(int(of_class.true_counts.sum()) for of_class in matches)
    return sure[order][at_hits], hits / boxes, hits / (at_hits + 1)


def mistake_blocks(
    held_out: BoxPredictions,
    matches: list[ClassMatches],
    metrics: DetectorMetrics,
    thumbnails: Thumbnails,
) -> list[Block]:
    """Show the images with the most missed and false boxes."""
    errors = np.zeros(len(held_out.subset.samples), int)
    for of_class in matches:
        sure = of_class.confidences >= metrics.threshold
        outcomes, images = of_class.outcomes[sure, 0], of_class.images[sure]
        errors += of_class.true_counts
        np.add.at(errors, images, (outcomes == MISS).astype(int) - (outcomes == HIT))
    if not errors.any():
        return [Text(f"There is none in the {counted(len(errors), 'scored image')}.")]
    worst = np.argsort(-errors, kind="stable")[: min(_MISTAKES, np.count_nonzero(errors))]
    samples = [held_out.subset.samples[row] for row in worst]
    classes = [figures.name for figures in metrics.classes]
    figures = []
    for row, sample, pictures in zip(
        worst, samples, thumbnails.pictures(samples, LARGE), strict=True
    ):
        found = held_out.found[row]
        marked = _marked_boxes(sample, found[found.confidences >= metrics.threshold], classes)
        kinds = Counter(mark.kind for mark, _ in marked)
        faults = Counter(f"{m.kind} {short(name, 24)}" for m, name in marked if m.kind != "right")
        caption = ", ".join(f"{kinds[kind]:,} {kind}" for kind in ("missed", "false", "right"))
        detail = ", ".join(f"{count:,} {fault}" for fault, count in faults.most_common(3))
        marks = sorted((mark for mark, _ in marked), key=lambda mark: mark.kind != "right")
        figures.append(Figure(pictures, caption, detail, sample.name, marks[-_MOST_MARKS:]))
    note = (
        f"{np.count_nonzero(errors):,} of the {len(errors):,} scored images have a missed or a "
        "false box. A false box on a real object means that its label is missing."
    )
    legend = ("right", "missed", "false")
    return [Gallery("The images with the most errors", note, figures, "large", legend)]


def _marked_boxes(
    sample: Sample, found: Detections, classes: list[str]
) -> list[tuple[BoxOverlay, str]]:
    """Mark each detection, and each true box that was missed, and give its class."""
    truth, whole = boxes_of(sample), (0, 0, sample.surveyed.width, sample.surveyed.height)
    true_ids = np.array([classes.index(name) if name in classes else -1 for name in truth.labels])
    taken = match_image(truth, true_ids, found, [_OVERLAP])[:, 0]
    right = np.isin(taken, np.flatnonzero(~truth.ignored))
    missed = ~truth.ignored & ~np.isin(np.arange(len(truth)), taken)
    marks = []
    for class_id, name in enumerate(classes):
        own = found.class_ids == class_id
        marks += [
            (BoxOverlay("right", within(box, whole)), name) for box in found.boxes[own & right]
        ]
        marks += [
            (BoxOverlay("false", within(box, whole)), name)
            for box in found.boxes[own & (taken < 0)]
        ]
        lost = truth.boxes[missed & (true_ids == class_id)]
        marks += [(BoxOverlay("missed", within(box, whole)), name) for box in lost]
    return marks
