"""Writing a detector's boxes as labels, or as counts."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from fewlabel.data.formats.box_labels import distinct
from fewlabel.data.formats.box_table import write_box_table, write_count_table
from fewlabel.data.formats.coco import write_coco
from fewlabel.data.formats.labeled_image import LabeledImage
from fewlabel.data.formats.voc import write_voc
from fewlabel.data.formats.yolo import write_yolo
from fewlabel.data.output_folder import replacing_folder
from fewlabel.data.overwrite import replacing_files
from fewlabel.errors import FewlabelError

LabelFormat = Literal["voc", "coco", "yolo", "csv"]

_FOLDER_WRITERS = {"voc": write_voc, "yolo": write_yolo}
_SUFFIXES = {"coco": ".json", "csv": ".csv"}


def write_labels(
    format: LabelFormat,
    output: Path,
    images: Iterable[LabeledImage],
    classes: Sequence[str],
    *,
    category_ids: Mapping[str, int] | None = None,
    overwrite: bool = False,
    inputs: Sequence[Path] = (),
) -> None:
    """Write boxes as labels. The output is checked before the first of `images` is drawn."""
    readable, classes = (image for image in images if image.error is None), distinct(classes)
    if format in _FOLDER_WRITERS:
        with replacing_folder(output, overwrite, inputs) as draft:
            _FOLDER_WRITERS[format](draft, readable, classes)
        return
    _check_suffix(format, output)
    with replacing_files(output, overwrite=overwrite, inputs=inputs) as (draft,):
        if format == "coco":
            write_coco(draft, readable, classes, category_ids or {})
        else:
            write_box_table(draft, images, classes)


def write_counts(
    output: Path,
    images: Iterable[LabeledImage],
    classes: Sequence[str],
    overwrite: bool = False,
    inputs: Sequence[Path] = (),
) -> None:
    """Write a CSV file with a row for every image, and a column for each class."""
    _check_suffix("csv", output)
    with replacing_files(output, overwrite=overwrite, inputs=inputs) as (draft,):
        write_count_table(draft, images, distinct(classes))


def _check_suffix(format: LabelFormat, output: Path) -> None:
    if format not in _SUFFIXES:
        raise FewlabelError(f"'{format}' is none of the label formats voc, coco, yolo and csv.")
    if output.suffix.lower() != _SUFFIXES[format]:
        raise FewlabelError(f"cannot write {output}. Give a name ending in {_SUFFIXES[format]}.")
