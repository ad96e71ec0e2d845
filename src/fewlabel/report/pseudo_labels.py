"""The labels that a model gave the pool, as a table that cannot pass for a person's."""

import csv
import io
from collections.abc import Sequence

from fewlabel.outputs import inert
from fewlabel.recipes.outcome import PseudoLabel


def pseudo_label_table(labels: Sequence[PseudoLabel], classes: Sequence[str]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    corners = ["x1", "y1", "x2", "y2"] if labels[0].box else []
    writer.writerow(["path", "model_label", "confidence", *corners])
    for label in sorted(labels, key=lambda label: label.sample.name):
        texts = map(inert, (label.sample.name, classes[label.class_id]))
        writer.writerow([*texts, f"{label.confidence:.3f}", *(f"{v:.1f}" for v in label.box or ())])
    return text.getvalue().encode("utf-8-sig", errors="backslashreplace")
