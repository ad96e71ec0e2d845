"""A classifier's figures, curves and mistakes, as parts of a report."""

import numpy as np

from fewlabel.checks.label_curve import LabelCurve
from fewlabel.classify.metrics import ClassifierMetrics
from fewlabel.recipes.outcome import Guesses
from fewlabel.report.album import Album
from fewlabel.report.charts import Axis, Chart, Series
from fewlabel.report.page import Block, Figure, Gallery, Matrix, Table, Text, short
from fewlabel.report.scores import confusions, met_classes
from fewlabel.report.text import counted

_WIDEST_MATRIX = 16  # classes
_COMMONEST = 50
_MISTAKES = 12
_FEWEST_FOR_CURVES = 50
_BINS = 8


def class_blocks(metrics: ClassifierMetrics) -> list[Block]:
    met = met_classes(metrics)
    ranked = sorted(
        (metrics.classes[i] for i in met), key=lambda c: (c.recall is None, c.recall, c.f1)
    )
    figures = Table(
        "Each class, the weakest first",
        ("Class", "Images", "Recall", "Precision", "F1"),
        [(c.name, c.images, c.recall, c.precision, c.f1) for c in ranked],
        "Recall is the share of a class's images that get its label. Precision is the share of "
        "the images given that label that deserve it.",
    )
    if len(met) <= _WIDEST_MATRIX:
        counts = [[metrics.confusion[i][j] for j in met] for i in met]
        note = "A row for each true class, and a column for each predicted one."
        names = [metrics.classes[i].name for i in met]
        return [Matrix("Confusion matrix", note, names, counts), figures]
    header, pairs = ("True class", "Taken for", "Images"), confusions(metrics)
    commonest = Table("The commonest confusions", header, pairs[:_COMMONEST])
    return [commonest, figures] if pairs else [figures]


def mistake_blocks(
    guesses: Guesses, best: np.ndarray, classes: list[str], album: Album
) -> list[Block]:
    """`best` are the model's answers, which a promise of recall may move off the likeliest."""
    ids, chances = guesses.part.ids(classes), guesses.probabilities
    wrong = np.flatnonzero(best != ids)
    if not len(wrong):
        return [Text(f"There is none among the {counted(len(ids), 'scored image')}.")]
    worst = wrong[np.argsort(-chances[wrong, best[wrong]], kind="stable")[:_MISTAKES]]
    samples = guesses.part[worst].samples
    figures = [
        Figure(
            pictures,
            f"Taken for {short(classes[best[row]])}, {chances[row, best[row]]:.0%}",
            f"Labeled {short(sample.label)}",
            sample.name,
        )
        for row, sample, pictures in zip(worst, samples, album.pictures(samples), strict=True)
    ]
    note = (
        f"{len(wrong):,} of the {len(ids):,} scored images got a wrong answer. "
        "Where the model is very sure, check the label first."
    )
    return [Gallery("The surest wrong answers", note, figures)]


def confidence_charts(guesses: Guesses, classes: list[str]) -> list[Block]:
    if len(guesses.part) < _FEWEST_FOR_CURVES:
        return []
    sure = guesses.probabilities.max(1)
    order = np.argsort(-sure, kind="stable")
    sure, hits = sure[order], (guesses.probabilities.argmax(1) == guesses.part.ids(classes))[order]
    counts = np.arange(1, len(hits) + 1)
    kept = counts >= max(10, len(hits) // 10)
    accuracy = (hits.cumsum() / counts)[kept]
    selective = Chart(
        "Accuracy of the surest answers",
        "What is gained by leaving the least sure images to a person.",
        Axis.shares("share of the images answered"),
        Axis.shares("accuracy", accuracy.min()),
        [Series("", counts[kept] / len(hits), accuracy)],
    )
    bins = np.array_split(np.arange(len(hits)), min(_BINS, len(hits) // 15))
    stated, found = ([float(values[rows].mean()) for rows in bins] for values in (sure, hits))
    least = min(*stated, *found)
    reliability = Chart(
        "Does the confidence hold?",
        f"Each dot is about {len(bins[0]):,} images. Below the diagonal, the model is too sure.",
        Axis.shares("confidence", least),
        Axis.shares("accuracy", least),
        [Series("", [0, 1], [0, 1], "guide"), Series("", stated, found, "dotted")],
    )
    return [selective, reliability]


def label_chart(curve: LabelCurve) -> Chart:
    return Chart(
        "Score against number of labels",
        "Quick probes on frozen features, cross-validated on the training images, so the level "
        f"may differ from the score. The last doubling gave {gain_text(curve)}.",
        Axis("labels", curve.labels, ",.0f", logarithmic=True),
        Axis.shares("balanced accuracy", min(np.subtract(curve.scores, curve.errors))),
        [Series("", curve.labels, curve.scores, "dotted", curve.errors)],
    )


def gain_text(curve: LabelCurve) -> str:
    low, high = (100 * end for end in curve.gain_interval)
    return f"{100 * curve.gain:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"
