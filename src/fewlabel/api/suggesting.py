"""Saying which images to label next."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path
from typing import Any

from fewlabel.api.models import (
    Images,
    PathLike,
    Predictor,
    as_path,
    as_predictor,
    paths_among,
    samples_of,
)
from fewlabel.data.dataset import Dataset
from fewlabel.data.files import relative_name, shared_folder
from fewlabel.data.formats.batch import write_batch
from fewlabel.data.formats.box_labels import distinct
from fewlabel.data.formats.labeled_image import LabeledImage
from fewlabel.data.output_folder import check_folder
from fewlabel.data.read import Data, as_sources, is_among
from fewlabel.data.read_options import ReadOptions
from fewlabel.devices import choose_device
from fewlabel.errors import FewlabelError
from fewlabel.progress import log
from fewlabel.recipes.options import Options
from fewlabel.recipes.suggesting.candidates import has_features
from fewlabel.recipes.suggesting.guide import Guide
from fewlabel.recipes.suggesting.suggestions import Picked, pick_images
from fewlabel.recipes.suggesting.to_label import labels_given, labels_inside
from fewlabel.report.prediction_files import as_arrays
from fewlabel.runtime.prediction import Detection, predictions


@dataclass(frozen=True)
class Suggestion:
    path: Path | None  # None for an image in memory
    index: int  # among the images given
    reason: str
    model_label: str | None = None  # a classifier's guess
    confidence: float | None = None
    detections: tuple[Detection, ...] | None = None  # a detector's guesses

    def as_json(self) -> dict[str, Any]:
        row: dict[str, Any] = {"path": self.path and str(self.path), "reason": self.reason}
        if self.detections is not None:
            row["detections"] = [vars(detection) for detection in self.detections]
        if self.model_label is not None:
            row |= {"model_label": self.model_label, "confidence": self.confidence}
        return row


def suggest(
    images: Images,
    n: int,
    *,
    model: PathLike | Predictor | None = None,
    labeled: Data | Sequence[Data] = (),
    label_column: str | None = None,
    label_pattern: str | None = None,
    encoding: str | None = None,
    output: PathLike | None = None,
    backbone: PathLike | Predictor | None = None,
    size: int | None = None,
    budget: float | str | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> list[Suggestion]:
    """Up to `n` images to label, best first. `output` is a folder for the batch.

    The options are those of the command; see docs/label.md.
    """
    started = time.monotonic()
    if n < 1:
        raise FewlabelError(f"-n is the number of images to suggest, 1 or more, not {n}.")
    given = backbone.model if isinstance(backbone, Predictor) else backbone
    options = Options.checked(backbone=given, size=size, budget=budget, device=device, seed=seed)
    guide = None if model is None else _guide(as_predictor(model), options)
    samples = samples_of(images)
    if output is not None:
        _check_output(as_path(output), [sample.source for sample in samples], overwrite)
    reading = ReadOptions(label_column=label_column, label_pattern=label_pattern, encoding=encoding)
    own, inside = labels_given(as_sources(labeled), samples, reading), Dataset()
    if isinstance(images, str | os.PathLike) and as_path(images).is_dir():
        inside = labels_inside(as_path(images), guide.model if guide else None, reading)
    known = [*own.labeled, *filterfalse(is_among(own.labeled), inside.labeled)]
    if output is not None:  # labels may name the images of an earlier batch
        read = paths_among(own.label_files, [sample.source for sample in known])
        check_folder(as_path(output), overwrite, read)
    pool = list(filterfalse(is_among(known), samples))
    picked = pick_images(pool, known, n, guide, options, started) if pool else []
    if not picked:
        raise FewlabelError("every image is labeled, or a copy of one that is. Give new images.")
    if len(picked) < n:
        log.warning(f"Only {len(picked):,} of the images are neither labeled nor copies.")

    index = {sample.name: row for row, sample in enumerate(samples)}
    suggestions = [
        Suggestion(
            pick.sample.source if isinstance(pick.sample.source, Path) else None,
            index[pick.sample.name],
            pick.reason,
            *pick.guess or (),
        )
        for pick in picked
    ]
    if guide and guide.engine and guide.model.manifest.task == "detect":
        found = predictions(guide.model, guide.engine, (pick.sample.source for pick in picked))
        pairs = zip(suggestions, found, strict=True)
        suggestions = [replace(one, detections=p.detections or ()) for one, p in pairs]
    if output is not None:
        root = shared_folder(Path(sample.name) for sample in samples)
        batch = [_as_image(*pair, root) for pair in zip(picked, suggestions, strict=True)]
        notes = [(one.model_label or "", one.reason) for one in suggestions]
        write_batch(as_path(output), batch, notes, _box_classes(guide, own, inside), overwrite)
    return suggestions


def _guide(predictor: Predictor, options: Options) -> Guide:
    if predictor.manifest.task == "backbone":
        raise FewlabelError("this model has no trained head. Give it as --backbone.")
    if has_features(predictor.model) and (options.backbone is not None or options.size):
        raise FewlabelError(
            "this classifier has its own backbone. Leave --backbone and --size out."
        )
    return Guide(predictor.model, choose_device(options.device))


def _check_output(folder: Path, sources: Sequence[object], overwrite: bool) -> None:
    paths = [source for source in sources if isinstance(source, Path)]
    if len(paths) < len(sources):
        raise FewlabelError("only files can be written about. Leave the output out.")
    if folder.suffix.lower() in (".csv", ".json", ".jsonl", ".xml", ".txt", ".zip"):
        raise FewlabelError(f"the batch is a folder, not {folder}. For a list, use --json.")
    check_folder(folder, overwrite, paths)


def _as_image(pick: Picked, suggestion: Suggestion, root: Path | None) -> LabeledImage:
    assert suggestion.path
    size = pick.sample.surveyed.width, pick.sample.surveyed.height
    name, found = relative_name(suggestion.path, root), as_arrays(suggestion.detections or ())
    return LabeledImage(suggestion.path, name, size, found)


def _box_classes(guide: Guide | None, *datasets: Dataset) -> list[str] | None:
    """None where the task is known to be classification."""
    names = [name for dataset in datasets for name in dataset.classes]
    if guide:
        manifest = guide.model.manifest
        names, detects = [*distinct(manifest.classes), *names], manifest.task == "detect"
    else:
        detects = not names or any(dataset.task == "detect" for dataset in datasets)
    return (list(dict.fromkeys(names)) or ["object"]) if detects else None
