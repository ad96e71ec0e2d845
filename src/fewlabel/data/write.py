"""Writing a detector's boxes as labels, or as counts."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from fewlabel.data.formats.box_labels import distinct
from fewlabel.data.formats.box_table import write_box_table, write_count_table
from fewlabel.data.formats.coco import write_coco
from fewlabel.data.formats.labeled_image import CREDIT, LabeledImage
from fewlabel.data.formats.voc import write_voc
from fewlabel.data.formats.yolo import write_yolo
from fewlabel.data.output_folder import replacing_folder
from fewlabel.data.sheet import read_sheet
from fewlabel.data.table import is_prediction
from fewlabel.errors import FewlabelError
from fewlabel.outputs import refuse_existing, replacing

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
) -> None:
    """The output is checked before the first image is drawn from `images`."""
    readable, classes = (image for image in images if image.error is None), distinct(classes)
    if format in _FOLDER_WRITERS:
        with replacing_folder(output, overwrite) as draft:
            _FOLDER_WRITERS[format](draft, readable, classes)
        return
    _check_output(format, output, overwrite)
    with replacing(output) as draft:
        if format == "coco":
            write_coco(draft, readable, classes, category_ids or {})
        else:
            write_box_table(draft, images, classes)


def write_counts(
    output: Path, images: Iterable[LabeledImage], classes: Sequence[str], overwrite: bool = False
) -> None:
    """A CSV file with a row for every image, and a column for each class."""
    _check_output("csv", output, overwrite)
    with replacing(output) as draft:
        write_count_table(draft, images, distinct(classes))


def _check_output(format: LabelFormat, output: Path, overwrite: bool) -> None:
    """Of a single file. Even `overwrite` replaces only what we wrote."""
    if format not in _SUFFIXES:
        raise FewlabelError(f"'{format}' is none of the label formats voc, coco, yolo and csv.")
    if output.suffix.lower() != _SUFFIXES[format]:
        raise FewlabelError(f"cannot write {output}. Give a name ending in {_SUFFIXES[format]}.")
    if output.is_file() and output.stat().st_size and not _is_ours(output):
        raise FewlabelError(f"{output} was not written by fewlabel. Choose another name.")
    refuse_existing(output, overwrite=overwrite)


def _is_ours(file: Path) -> bool:
    if file.suffix.lower() == ".csv":
        return is_prediction(read_sheet(file, peek=True))
    with file.open("rb") as stream:
        start = stream.read(200)
    return CREDIT.encode() in start or start.startswith(b'{"path": ')  # or JSON lines of ours
