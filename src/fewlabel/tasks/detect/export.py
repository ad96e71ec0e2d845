"""A detector's boxes as label files, as counts, or as files that labeling tools import."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fewlabel.boxes.detections import Detections
from fewlabel.data.files import relative_name, shared_folder
from fewlabel.data.formats.box_table import write_box_table, write_count_table
from fewlabel.data.formats.coco import write_coco
from fewlabel.data.formats.coco_image_ids import coco_image_ids
from fewlabel.data.formats.cvat import write_cvat
from fewlabel.data.formats.label_studio import write_tasks
from fewlabel.data.formats.labeled_image import LabeledImage
from fewlabel.data.formats.parsed_labels import unique_names
from fewlabel.data.formats.voc import write_voc
from fewlabel.data.formats.yolo import write_yolo
from fewlabel.data.writing.output_folder import replacing_folder
from fewlabel.data.writing.overwrite import replacing_files
from fewlabel.errors import FewlabelError
from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import Output, Prediction
from fewlabel.tasks.detect.output import DetectedObjects
from fewlabel.tasks.detect.postprocess import BoxPostprocess

_FOLDER_WRITERS = {"voc": write_voc, "yolo": write_yolo}
_SUFFIXES = {"coco": ".json", "csv": ".csv", "counts": ".csv"}


def write_boxes(
    predictions: Iterable[Prediction],
    paths: Sequence[Path],
    model: Model,
    output: Path,
    format: str,
    overwrite: bool,
) -> None:
    """Write a detector's predictions in one of the task's formats."""
    root, image_ids = shared_folder(paths), coco_image_ids(paths) if format == "coco" else {}
    images = (
        LabeledImage(
            p.path,
            relative_name(p.path, root),
            p.size or (0, 0),
            _as_arrays(p.output),
            p.error,
            image_ids.get(p.path.resolve()) if image_ids else None,
            bool(p.unsure),
        )
        for p in predictions
        if p.path
    )
    classes, ids = model.manifest.classes, BoxPostprocess.of(model).category_ids
    write_labels(
        format, output, images, classes, category_ids=ids, overwrite=overwrite, inputs=paths
    )


def write_labels(
    format: str,
    output: Path,
    images: Iterable[LabeledImage],
    classes: Sequence[str],
    *,
    category_ids: Mapping[str, int] | None = None,
    overwrite: bool = False,
    inputs: Sequence[Path] = (),
) -> None:
    """Write boxes in a format. The output is checked before the first of `images` is drawn."""
    readable, classes = (image for image in images if image.error is None), unique_names(classes)
    if format in _FOLDER_WRITERS:
        with replacing_folder(output, overwrite, inputs) as draft:
            _FOLDER_WRITERS[format](draft, readable, classes)
        return
    if output.suffix.lower() != _SUFFIXES[format]:
        raise FewlabelError(f"cannot write {output}. Give a name ending in {_SUFFIXES[format]}.")
    with replacing_files(output, overwrite=overwrite, inputs=inputs) as (draft,):
        if format == "coco":
            write_coco(draft, readable, classes, category_ids or {})
        else:
            (write_count_table if format == "counts" else write_box_table)(draft, images, classes)


def write_tool_imports(
    folder: Path,
    images: Sequence[LabeledImage],
    guesses: Sequence[Output | None],
    classes: Sequence[str],
    address: str,
) -> None:
    """Write the guessed boxes for CVAT and for Label Studio."""
    pairs, classes = zip(images, guesses, strict=True), classes or ["object"]
    images = [replace(image, detections=_as_arrays(guess)) for image, guess in pairs]
    write_cvat(folder, images, classes)
    write_tasks(folder, images, classes, address)


def _as_arrays(output: Output | None) -> Detections:
    return (output if isinstance(output, DetectedObjects) else DetectedObjects(())).as_arrays()
