"""Results as lines for a terminal. Users' text in them is shown, never obeyed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from unicodedata import east_asian_width

from fewlabel.classify.metrics import ClassifierMetrics, Interval
from fewlabel.runtime.manifest import Score
from fewlabel.runtime.prediction import Prediction

_WIDEST_MATRIX = 20  # classes


def shown(text: object) -> str:
    """With control characters spelled out, so that a file's name cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def table(rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """The first `left` columns are text, the others figures."""

    def width(cell: str) -> int:
        return sum(1 + (east_asian_width(c) in "WF") for c in cell)

    cells = [[shown(cell) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (room - width(cell)) for cell, room in zip(row, widths, strict=True)]
        padded = (
            c + g if i < left else g + c for i, (c, g) in enumerate(zip(row, gaps, strict=True))
        )
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def with_interval(share: float, interval: Interval) -> str:
    return f"{share:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%})"


def score_text(score: Score) -> str:
    if score.value is None or score.interval is None:
        return "Score: too few labels to tell. About 5 separate images a class give a first figure."
    lines = [
        f"{score.metric.capitalize()}: {with_interval(score.value, score.interval)}",
        f"  of {score.source} ({score.images:,} images)",
    ]
    if score.worst_class is not None:
        lines.append(f"Worst recall: {shown(score.worst_class)}, {percent(score.worst_recall)}")
    return "\n".join(lines)


def skipped_text(count: int) -> str:
    return f"Skipped {count:,} unreadable file{'s' * (count != 1)}."


def trained_text(score: Score, seconds: float, folder: Path, unreadable: int) -> str:
    lines = [score_text(score), *[skipped_text(unreadable)] * bool(unreadable)]
    return "\n".join([*lines, f"Saved {shown(folder)} after {seconds:.0f} s."])


def prediction_line(prediction: Prediction) -> str:
    if prediction.error is not None:
        answer = f"error: {prediction.error}"
    elif prediction.detections is not None:
        counts = Counter(detection.label for detection in prediction.detections)
        answer = ", ".join(f"{count} {label}" for label, count in counts.items()) or "nothing"
    else:
        label = "(under the threshold)" if prediction.label is None else prediction.label
        return f"{shown(prediction.path)}\t{shown(label)}\t{prediction.confidence:.3f}"
    return f"{shown(prediction.path)}\t{shown(answer)}"


def metrics_text(metrics: ClassifierMetrics) -> str:
    balanced = with_interval(metrics.balanced_accuracy, metrics.balanced_accuracy_interval)
    met = [i for i, figures in enumerate(metrics.classes) if figures.f1 is not None]
    classes = [metrics.classes[i] for i in met]
    figures = [(c.name, c.images, *map(percent, (c.recall, c.precision, c.f1))) for c in classes]
    if len(met) <= _WIDEST_MATRIX:
        title = "Confusion matrix: a row for each true class, a column for each predicted one"
        rows = [("", *range(len(met)))] + [
            (f"{n} {metrics.classes[i].name}", *(metrics.confusion[i][j] for j in met))
            for n, i in enumerate(met)
        ]
        confusions = table(rows)
    else:
        title = "The commonest confusions (--json has the whole matrix)"
        pairs = ((metrics.confusion[i][j], i, j) for i in met for j in met if i != j)
        worst = [pair for pair in sorted(pairs, reverse=True)[:_WIDEST_MATRIX] if pair[0]]
        names = [figures.name for figures in metrics.classes]
        header = ("true", "predicted", "images")
        confusions = table([header, *((names[i], names[j], n) for n, i, j in worst)], left=2)
    return (
        f"Accuracy: {with_interval(metrics.accuracy, metrics.accuracy_interval)}, "
        f"on {metrics.images:,} images\nBalanced accuracy: {balanced}\n\n"
        f"{table([('class', 'images', 'recall', 'precision', 'F1'), *figures])}\n\n"
        f"{title}\n{confusions}"
    )
