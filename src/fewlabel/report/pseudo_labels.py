"""The labels that a model gave the pool, as a table that cannot pass for a person's."""

import io
from collections.abc import Sequence

from fewlabel.data.tables.sheet import MODEL_LABEL_COLUMN, write_sheet
from fewlabel.pipeline.result import PseudoLabel
from fewlabel.report.findings import absolute_path


def pseudo_label_table(labels: Sequence[PseudoLabel], classes: Sequence[str]) -> bytes:
    """Return the CSV file. Its paths are absolute, so that it can be trained on from anywhere."""

    def row(label: PseudoLabel) -> list[str]:
        corners = (f"{value:z.1f}" for value in label.box or ())
        path = absolute_path(label.sample)
        return [path, classes[label.class_id], f"{label.confidence:.3f}", *corners]

    header = ["path", MODEL_LABEL_COLUMN, "confidence"]
    if labels[0].box:
        header += ["x1", "y1", "x2", "y2"]
    rows = map(row, sorted(labels, key=lambda label: label.sample.name))
    write_sheet(file := io.BytesIO(), [header, *rows])
    return file.getvalue()
