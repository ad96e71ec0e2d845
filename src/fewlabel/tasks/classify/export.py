"""A classifier's answers as a CSV file."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from fewlabel.data.tables.sheet import write_sheet
from fewlabel.data.writing.overwrite import replacing_files
from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import Prediction

_HEADER: list[object] = ["path", "predicted_label", "confidence", "error", "unsure"]


def write_answers(
    predictions: Iterable[Prediction],
    paths: Sequence[Path],
    model: Model,
    output: Path,
    format: str,
    overwrite: bool,
) -> None:
    """Write a row for each prediction."""

    def row(p: Prediction) -> list[object]:
        confidence = "" if p.confidence is None else f"{p.confidence:.4f}"
        return [p.path, p.label or "", confidence, p.error or "", "yes" if p.unsure else ""]

    with (
        replacing_files(output, overwrite=overwrite, inputs=paths) as (draft,),
        draft.open("wb") as file,
    ):
        write_sheet(file, chain([_HEADER], map(row, predictions)))
