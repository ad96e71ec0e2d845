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
from fewlabel.detect.metrics import DetectorMetrics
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


@dataclass(frozen=True)
class LeftOut:
    unknown_classes: dict[str, int]  # with their counts of images or boxes, which were not scored
    unreadable: list[Unreadable]


@dataclass(frozen=True)
class ClassifierEvaluation(LeftOut, ClassifierMetrics):
    pass


@dataclass(frozen=True)
class DetectorEvaluation(LeftOut, DetectorMetrics):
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

    evaluation: ClassifierEvaluation | DetectorEvaluation
    if detects:
        surveyed = survey(Dataset(test=samples, task="detect"))
        note_mended_boxes(surveyed)
        findings = find_all(predictor.model, engine, _grouped(surveyed.dataset.test))
        assert predictor.manifest.suppression
        own = predictor.manifest.suppression.threshold
        figures = findings.measure(names, own if threshold is None else threshold)
        unreadable = surveyed.unreadable + findings.unreadable
        evaluation = DetectorEvaluation(
            **vars(figures), unknown_classes=unknown, unreadable=unreadable
        )
    else:
        known = [sample for sample in samples if sample.label not in unknown]
        metrics, unreadable = _classify(predictor, known, names)
        evaluation = ClassifierEvaluation(
            **vars(metrics), unknown_classes=unknown, unreadable=unreadable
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
