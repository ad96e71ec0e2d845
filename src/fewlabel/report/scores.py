"""Scores and metrics as lines for a terminal."""

from fewlabel.classify.metrics import ClassifierMetrics, Interval
from fewlabel.detect.metrics import DetectorMetrics
from fewlabel.report.text import shown, table
from fewlabel.runtime.manifest import Score

_WIDEST_MATRIX = 20  # classes


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def with_interval(share: float, interval: Interval | None) -> str:
    if interval is None:
        return percent(share)
    return f"{share:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%})"


def score_text(score: Score) -> str:
    if score.value is None:
        return "Score: too few labels to tell. Label more, or give a test set with --test."
    metric = score.metric[0].upper() + score.metric[1:]
    lines = [
        f"{metric}: {with_interval(score.value, score.interval)}",
        f"  of {score.source} ({score.images:,} images)",
    ]
    if score.worst_class is not None and score.worst_recall != 1:
        lines.append(f"Worst recall: {shown(score.worst_class)}, {percent(score.worst_recall)}")
    return "\n".join(lines)


def met_classes(metrics: ClassifierMetrics) -> list[int]:
    """Those that some image has, or was given."""
    return [i for i, figures in enumerate(metrics.classes) if figures.f1 is not None]


def confusions(metrics: ClassifierMetrics) -> list[tuple[str, str, int]]:
    """The true class, the predicted one and the number of images; the commonest first."""
    names = [figures.name for figures in metrics.classes]
    pairs = (
        (names[i], names[j], count)
        for i, row in enumerate(metrics.confusion)
        if sum(row) > row[i]
        for j, count in enumerate(row)
        if count and i != j
    )
    return sorted(pairs, key=lambda pair: -pair[2])


def classifier_text(metrics: ClassifierMetrics) -> str:
    balanced = with_interval(metrics.balanced_accuracy, metrics.balanced_accuracy_interval)
    met = met_classes(metrics)
    classes = [metrics.classes[i] for i in met]
    figures = [(c.name, c.images, *map(percent, (c.recall, c.precision, c.f1))) for c in classes]
    if len(met) <= _WIDEST_MATRIX:
        title = "Confusion matrix: a row for each true class, a column for each predicted one"
        rows = [("", *range(len(met)))] + [
            (f"{n} {metrics.classes[i].name}", *(metrics.confusion[i][j] for j in met))
            for n, i in enumerate(met)
        ]
        matrix = table(rows)
    else:
        title = "The commonest confusions (--json has the whole matrix)"
        header = ("true", "predicted", "images")
        matrix = table([header, *confusions(metrics)[:_WIDEST_MATRIX]], left=2)
    return (
        f"Accuracy: {with_interval(metrics.accuracy, metrics.accuracy_interval)}, "
        f"on {metrics.images:,} images\nBalanced accuracy: {balanced}\n\n"
        f"{table([('class', 'images', 'recall', 'precision', 'F1'), *figures])}\n\n"
        f"{title}\n{matrix}"
    )


def counts_text(metrics: DetectorMetrics) -> str:
    return (
        f"AP {metrics.ap:.1%}, AP75 {metrics.ap75:.1%}. "
        f"At the threshold of {metrics.threshold:.2f}, "
        f"an image's count is off by {metrics.count_error:.2f}, "
        f"with a bias of {metrics.count_bias:+.2f}."
    )


def detector_text(metrics: DetectorMetrics) -> str:
    header = ("class", "boxes", "AP", "AP50", "AP75", "precision", "recall", "count error", "bias")
    rows = [
        (
            c.name,
            c.boxes,
            *map(percent, (c.ap, c.ap50, c.ap75, c.precision, c.recall)),
            f"{c.count_error:.2f}",
            f"{c.count_bias:+.2f}",
        )
        for c in metrics.classes
        if c.boxes or c.count_error
    ]
    return (
        f"AP50: {with_interval(metrics.ap50, metrics.ap50_interval)}, on {metrics.images:,} images "
        f"with {metrics.boxes:,} boxes\n{counts_text(metrics)}\n\n{table([header, *rows])}"
    )
