"""The table of all mistakes and findings, which is written beside a report."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from fewlabel.data.dataset import Sample
from fewlabel.data.images.decode import Box
from fewlabel.data.tables.sheet import FINDINGS_SUFFIX, write_sheet

_HEADER = ("finding", "file", "labeled", "answer", "confidence", "doubt", "set", "detail")
_CORNERS = ("x1", "y1", "x2", "y2")


@dataclass(frozen=True)
class FindingRow:
    """One mistake of the model, or one file of a finding."""

    kind: str
    image: Sample | str  # a file that could not be read has only its name
    label: str | None = None
    answer: str | None = None
    confidence: float | None = None  # the model's, in its answer
    doubt: float | None = None  # how strongly the evidence speaks against the label
    set_number: int | None = None  # shared by the files of one leak, or of one set of copies
    detail: str = ""
    box: Box | None = None

    def cells(self) -> list[object]:
        shares = (None if x is None else f"{x:.3f}" for x in (self.confidence, self.doubt))
        corners = [f"{value:z.1f}" for value in self.box] if self.box else [None] * len(_CORNERS)
        file = self.image if isinstance(self.image, str) else absolute_path(self.image)
        cells = [self.kind, file, self.label, self.answer, *shares, self.set_number, self.detail]
        return ["" if cell is None else cell for cell in (*cells, *corners)]


def findings_table(rows: Iterable[FindingRow]) -> bytes:
    """Return the CSV file."""
    write_sheet(file := io.BytesIO(), [(*_HEADER, *_CORNERS), *(row.cells() for row in rows)])
    return file.getvalue()


def findings_path(report: Path) -> Path:
    """Return the place of the table that goes with a report."""
    return report.with_suffix(FINDINGS_SUFFIX)


def absolute_path(sample: Sample) -> str:
    """Return a path that finds the image from any folder, or its name if it has no file."""
    return sample.source.absolute().as_posix() if isinstance(sample.source, Path) else sample.name
