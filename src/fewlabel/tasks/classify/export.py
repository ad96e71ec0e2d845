"""A classifier's answers as a CSV file."""

from collections.abc import Iterable, Iterator, Sequence

from fewlabel.runtime.prediction import Prediction


def answer_table(
    predictions: Iterable[Prediction], classes: Sequence[str]
) -> Iterator[list[object]]:
    """Yield the heading, and a row for each prediction."""
    yield ["path", "predicted_label", "confidence", "error", "unsure"]
    for p in predictions:
        confidence = "" if p.confidence is None else f"{p.confidence:.4f}"
        yield [p.path, p.label or "", confidence, p.error or "", "yes" if p.unsure else ""]
