"""What `predict -o` writes: a table, JSON lines, labels, counts, or pictures with the answers."""

import json
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.data.files import relative_name, shared_folder
from fewlabel.data.overwrite import replacing_files
from fewlabel.data.sheet import write_sheet
from fewlabel.errors import FewlabelError
from fewlabel.runtime.manifest import Manifest
from fewlabel.runtime.prediction import Detection, Prediction

Format = Literal["pictures", "jsonl", "csv", "counts", "coco", "voc", "yolo"]


def write_predictions(
    predictions: Iterable[Prediction],
    paths: Sequence[Path],
    manifest: Manifest,
    output: Path,
    format: Format | None,
    overwrite: bool,
    run: str,
) -> None:
    """`predictions` are those of `paths`. The output is checked before the first is drawn.

    `run` names the model and its options, so that pictures of an interrupted run are known again.
    """
    detects = manifest.task == "detect"
    by_suffix: dict[str, Format] = {"": "pictures", ".csv": "csv", ".jsonl": "jsonl"}
    by_suffix[".json"] = "coco" if detects else "jsonl"
    format = format or by_suffix.get("" if output.is_dir() else output.suffix.lower())
    if format is None:
        raise FewlabelError(f"cannot write {output}. Give a .csv, .json or .jsonl, or a folder.")
    if format == "pictures":
        from fewlabel.report.prediction_pictures import write_pictures

        write_pictures(predictions, paths, manifest, output, overwrite, run)
    elif format == "jsonl":
        with (
            replacing_files(output, overwrite=overwrite, inputs=paths) as (draft,),
            draft.open("w", encoding="utf-8") as file,
        ):
            file.writelines(json.dumps(p.as_json()) + "\n" for p in predictions)
    elif detects:
        _write_boxes(predictions, paths, manifest, output, format, overwrite)
    elif format == "csv":
        with replacing_files(output, overwrite=overwrite, inputs=paths) as (draft,):
            _write_table(predictions, draft)
    else:
        raise FewlabelError(f"the format {format} is for detectors.")


def as_arrays(found: Sequence[Detection]) -> Detections:
    columns = ([getattr(d, name) for d in found] for name in ("box", "confidence", "class_id"))
    return Detections(*map(np.array, columns))


def _write_boxes(
    predictions: Iterable[Prediction],
    paths: Sequence[Path],
    manifest: Manifest,
    output: Path,
    format: Literal["csv", "counts", "coco", "voc", "yolo"],
    overwrite: bool,
) -> None:
    # These import every reader.
    from fewlabel.data.formats.labeled_image import LabeledImage
    from fewlabel.data.image_ids import coco_image_ids
    from fewlabel.data.write import write_counts, write_labels

    root, image_ids = shared_folder(paths), coco_image_ids(paths) if format == "coco" else {}
    images = (
        LabeledImage(
            p.path,
            relative_name(p.path, root),
            p.size or (0, 0),
            as_arrays(p.detections or ()),
            p.error,
            image_ids.get(p.path.resolve()) if image_ids else None,
        )
        for p in predictions
        if p.path
    )
    classes, ids = manifest.classes, manifest.category_ids
    if format == "counts":
        write_counts(output, images, classes, overwrite, paths)
    else:
        write_labels(
            format, output, images, classes, category_ids=ids, overwrite=overwrite, inputs=paths
        )


def _write_table(predictions: Iterable[Prediction], output: Path) -> None:
    def row(p: Prediction) -> list[object]:
        confidence = "" if p.confidence is None else f"{p.confidence:.4f}"
        return [p.path, p.label or "", confidence, p.error or "", "yes" if p.unsure else ""]

    header: list[object] = ["path", "predicted_label", "confidence", "error", "unsure"]
    with output.open("wb") as file:
        write_sheet(file, chain([header], map(row, predictions)))
