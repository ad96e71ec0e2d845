"""What `predict -o` writes: a table, JSON lines, labels, counts, or pictures with the answers."""

import csv
import json
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.data.files import OUTPUT_MARKER
from fewlabel.data.images import decode
from fewlabel.errors import FewlabelError
from fewlabel.outputs import DRAFT, inert, refuse_existing, replacing
from fewlabel.parallel import thread_map
from fewlabel.report.drawing import draw_prediction
from fewlabel.runtime.manifest import Manifest
from fewlabel.runtime.prediction import Prediction

Format = Literal["pictures", "jsonl", "csv", "counts", "coco", "voc", "yolo"]

_SMALLEST_PICTURE = 160  # px; room for a label
_UNFINISHED = ".fewlabel-unfinished"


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
        _write_pictures(predictions, paths, manifest, output, overwrite, run)
    elif format == "jsonl":
        refuse_existing(output, overwrite=overwrite)
        with replacing(output) as draft, draft.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(p.as_json()) + "\n" for p in predictions)
    elif detects:
        from fewlabel.data.image_ids import coco_image_ids
        from fewlabel.data.write import LabeledImage, write_counts, write_labels

        names = _relative_names(paths)
        image_ids = coco_image_ids(paths) if format == "coco" else {}
        images = (
            LabeledImage(
                p.path,
                names[p.path].as_posix(),
                p.size or (0, 0),
                _as_arrays(p),
                p.error,
                image_ids.get(p.path.resolve()),
            )
            for p in predictions
            if p.path
        )
        if format == "counts":
            write_counts(output, images, manifest.classes, overwrite)
        else:
            ids = manifest.category_ids
            write_labels(
                format, output, images, manifest.classes, category_ids=ids, overwrite=overwrite
            )
    elif format == "csv":
        refuse_existing(output, overwrite=overwrite)
        _write_table(predictions, output)
    else:
        raise FewlabelError(f"the format {format} is for detectors.")


def _as_arrays(prediction: Prediction) -> Detections:
    found = prediction.detections or ()
    columns = ([getattr(d, name) for d in found] for name in ("box", "confidence", "class_id"))
    return Detections(*map(np.array, columns))


def _write_table(predictions: Iterable[Prediction], output: Path) -> None:
    # The byte-order mark tells a spreadsheet that this is UTF-8.
    with (
        replacing(output) as draft,
        draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(["path", "predicted_label", "confidence", "error", "unsure"])
        for p in predictions:
            confidence = "" if p.confidence is None else f"{p.confidence:.4f}"
            texts = inert(str(p.path)), inert(p.label or "")
            writer.writerow([*texts, confidence, p.error or "", "yes" * p.unsure])


def _relative_names(paths: Sequence[Path]) -> dict[Path, Path]:
    """Each image's place below the folder that all of them share."""
    absolute = [Path(os.path.normpath(path.absolute())) for path in paths]
    root = os.path.commonpath([path.parent for path in absolute]) if paths else ""
    return {path: full.relative_to(root) for path, full in zip(paths, absolute, strict=True)}


def _write_pictures(
    predictions: Iterable[Prediction],
    paths: Sequence[Path],
    manifest: Manifest,
    output: Path,
    overwrite: bool,
    run: str,
) -> None:
    taken = output.exists() and (not output.is_dir() or any(output.iterdir()))
    if taken and not (output / OUTPUT_MARKER).exists():
        raise FewlabelError(f"{output} holds files that are not ours. Give a new folder.")
    if taken and any(path.resolve().is_relative_to(output.resolve()) for path in paths):
        raise FewlabelError(f"{output} holds the images to be read. Give a new folder.")
    names = _relative_names(paths)
    used, targets = set(names.values()), {}
    for path, name in names.items():
        target = name
        while target.suffix != ".jpg" or (target != name and target in used):
            target = target.with_name(f"{target.name}.jpg")
        targets[path] = output / target
    note = output / _UNFINISHED
    resumed = note.is_file() and note.read_bytes() == run.encode()
    began = _written(note) if resumed else math.inf
    refuse_existing(*(t for t in targets.values() if _written(t) < began), overwrite=overwrite)

    def is_drawn(path: Path) -> bool:
        return resumed and _written(targets[path]) > max(began, path.stat().st_ctime_ns)

    def save(prediction: Prediction) -> None:
        if prediction.path and prediction.error is None and not is_drawn(prediction.path):
            image = decode(prediction.path, window=manifest.preprocessing.window).image
            if manifest.task == "classify" and (factor := _SMALLEST_PICTURE // image.width) > 1:
                image = image.resize((image.width * factor, image.height * factor))
            with replacing(targets[prediction.path], durable=False) as draft:
                draw_prediction(image, prediction).save(draft, quality=90)

    output.mkdir(parents=True, exist_ok=True)
    (output / OUTPUT_MARKER).touch()
    if not resumed:
        note.write_text(run)
    for _ in thread_map(save, predictions):
        pass
    for draft in output.rglob(f"{DRAFT}*") if resumed else ():
        draft.unlink()
    note.unlink()


def _written(path: Path) -> int:
    return path.stat().st_mtime_ns if path.is_file() else 0
