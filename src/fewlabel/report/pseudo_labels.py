"""The labels that a model gave the pool, as a table that cannot pass for a person's."""

import io
from collections.abc import Sequence

from fewlabel.data.sheet import GUESS_COLUMN, write_sheet
from fewlabel.recipes.outcome import PseudoLabel


def pseudo_label_table(labels: Sequence[PseudoLabel], classes: Sequence[str]) -> bytes:
    def row(label: PseudoLabel) -> list[str]:
        corners = (f"{value:z.1f}" for value in label.box or ())
        return [label.sample.name, classes[label.class_id], f"{label.confidence:.3f}", *corners]

    header = ["path", GUESS_COLUMN, "confidence", *["x1", "y1", "x2", "y2"] * bool(labels[0].box)]
    rows = map(row, sorted(labels, key=lambda label: label.sample.name))
    write_sheet(file := io.BytesIO(), [header, *rows])
    return file.getvalue()
