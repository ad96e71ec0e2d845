"""Scoring a model on labeled images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fewlabel.api.models import PathLike, Predictor, as_predictor
from fewlabel.classify.metrics import ClassifierMetrics, measure
from fewlabel.data.dataset import Dataset, Sample
from fewlabel.data.formats.box_labels import distinct
from fewlabel.data.read import Data, as_sources, read_dataset
from fewlabel.data.splits import split_groups
from fewlabel.data.survey import Unreadable, survey
from fewlabel.detect.metrics import FLOOR, DetectorMetrics
from fewlabel.errors import FewlabelError
from fewlabel.progress import log, track
from fewlabel.recipes.detector_scores import find_all
from fewlabel.recipes.intake import (
    Part,
    held_out_samples,
    listed,
    note_mended_boxes,
    same_spelling,
    unknown_classes,
)
from fewlabel.recipes.learned import marks_of


@dataclass(frozen=True)
class Caveats:
    unknown_classes: dict[str, int]  # with their counts of images or boxes, which were not scored
    unreadable: list[Unreadable]
    learned: int  # images that the model was trained on. They were scored, and flatter it


@dataclass(frozen=True)
class ClassifierEvaluation(Caveats, ClassifierMetrics):
    pass


@dataclass(frozen=True)
class DetectorEvaluation(Caveats, DetectorMetrics):
    pass


def evaluate(
    model: PathLike | Predictor,
    data: Data | Sequence[Data],
    *,
    threshold: float | None = None,
    group: str | None = None,
    missing_labels: Literal["unlabeled", "background"] = "unlabeled",
) -> ClassifierEvaluation | DetectorEvaluation:
    """Score on the test split of `data`, else its validation split, else all of it.

    A detector's counts are taken at `threshold`, by default the model's own.
    """
    predictor = as_predictor(model)
    dataset = read_dataset(as_sources(data), group=group, missing_labels=missing_labels)
    split, samples = held_out_samples(dataset)
    engine, detects = predictor.engine, predictor.manifest.task == "detect"
    if detects != (dataset.task == "detect"):
        needed = "boxes" if detects else "a class for each image, not boxes"
        raise FewlabelError(f"this model is scored on data that has {needed}.")
    if threshold is not None and not (detects and 0 <= threshold <= 1):
        raise FewlabelError("the threshold is a detector's confidence, from 0 to 1.")
    for role in dataset.roles:
        if role.role == split:
            log.info(f"Scoring on {role.place}: {role.count:,} images")
    # A label cannot tell repeated names apart; files of boxes number them.
    names = distinct(predictor.classes) if detects else list(dict.fromkeys(predictor.classes))
    samples = same_spelling(samples, names)
    unknown = unknown_classes(samples, names)
    if unknown and all(label in unknown for sample in samples for label in sample.labels):
        raise FewlabelError(
            f"the model knows none of these classes: {listed(list(unknown))}. "
            f"Its own are {listed(names)}."
        )

    surveyed = survey(Dataset(test=samples, task=dataset.task))
    note_mended_boxes(surveyed)
    samples = surveyed.dataset.test
    learned = int(np.isin(marks_of(samples), predictor.model.learned).sum())

    evaluation: ClassifierEvaluation | DetectorEvaluation
    if detects:
        assert predictor.manifest.suppression
        threshold = predictor.manifest.suppression.threshold if threshold is None else threshold
        findings = find_all(predictor.model, engine, _grouped(samples), floor=min(FLOOR, threshold))
        figures = findings.measure(names, threshold)
        unreadable = surveyed.unreadable + findings.unreadable
        evaluation = DetectorEvaluation(
            **vars(figures), unknown_classes=unknown, unreadable=unreadable, learned=learned
        )
    else:
        known = [sample for sample in samples if sample.label not in unknown]
        metrics, refused = _classify(predictor, known, names)
        unreadable = surveyed.unreadable + refused
        evaluation = ClassifierEvaluation(
            **vars(metrics), unknown_classes=unknown, unreadable=unreadable, learned=learned
        )
    for file in unreadable:
        log.warning(f"Skipped {file.name}: {file.reason}")
    return evaluation


def _classify(
    predictor: Predictor, samples: list[Sample], names: list[str]
) -> tuple[ClassifierMetrics, list[Unreadable]]:
    index: dict[str | None, int] = {name: position for position, name in enumerate(names)}
    scored, guesses, unreadable = [], [], []
    answers = track(predictor.stream(s.source for s in samples), "Predicting", len(samples))
    for sample, answer in zip(samples, answers, strict=True):
        if answer.error is None:
            scored.append(sample)
            guesses.append(index[answer.label])
        else:
            unreadable.append(Unreadable(sample.name, answer.error))
    part = _grouped(scored)
    return measure(part.ids(names), np.array(guesses), part.groups, names), unreadable


def _grouped(samples: list[Sample]) -> Part:
    if not samples:
        raise FewlabelError("the model can read none of these images; `predict` says why.")
    return Part(samples, split_groups(samples, np.arange(len(samples))))
