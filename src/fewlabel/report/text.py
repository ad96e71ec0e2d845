"""Results as lines for a terminal. Users' text in them is shown, never obeyed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from unicodedata import east_asian_width

from fewlabel.runtime.manifest import Manifest
from fewlabel.runtime.prediction import Prediction


def shown(text: object) -> str:
    """With control characters spelled out, so that a file's name cannot steer the terminal."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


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


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def kind_text(manifest: Manifest) -> str:
    noun = {"classify": "classifier", "detect": "detector"}.get(manifest.task)
    return f"{noun} of {counted(len(manifest.classes), 'class', 'classes')}" if noun else "backbone"


def skipped_text(count: int) -> str:
    return f"Skipped {counted(count, 'unreadable file')}."


def prediction_line(prediction: Prediction) -> str:
    if prediction.error is not None:
        answer = f"error: {prediction.error}"
    elif prediction.detections is not None:
        counts = Counter(detection.label for detection in prediction.detections)
        answer = ", ".join(f"{count} {label}" for label, count in counts.items()) or "nothing"
    else:
        label = "(under the threshold)" if prediction.label is None else prediction.label
        doubt = "\tunsure" * prediction.unsure
        return f"{shown(prediction.path)}\t{shown(label)}\t{prediction.confidence:.3f}{doubt}"
    return f"{shown(prediction.path)}\t{shown(answer)}"
