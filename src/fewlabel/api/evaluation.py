"""Scoring a model on labeled images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.api.models import PathLike, Predictor, as_path, as_predictor
from fewlabel.classify.metrics import ClassifierMetrics, measure
from fewlabel.data.dataset import Dataset, Sample
from fewlabel.data.formats.box_labels import distinct
from fewlabel.data.read import Data, as_sources, read_dataset
from fewlabel.data.read_options import MissingLabels, ReadOptions
from fewlabel.data.related import find_related
from fewlabel.data.splits import split_groups
from fewlabel.data.survey import Unreadable, survey
from fewlabel.detect.metrics import FLOOR, DetectorMetrics
from fewlabel.errors import FewlabelError
from fewlabel.progress import listed, log, track
from fewlabel.recipes.classes import same_spelling, unknown_classes
from fewlabel.recipes.findings import Findings, find_all
from fewlabel.recipes.intake import Part, held_out_samples, note_mended_boxes
from fewlabel.recipes.learned import marks_of
from fewlabel.recipes.outcome import Guesses
from fewlabel.report.page import report_path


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
    output: PathLike | None = None,
    *,
    threshold: float | None = None,
    group: str | None = None,
    missing_labels: MissingLabels = "unlabeled",
    label_column: str | None = None,
    label_pattern: str | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> ClassifierEvaluation | DetectorEvaluation:
    """Score on the test split of `data`, else its validation split, else all of it.

    A detector's counts are taken at `threshold`, by default the model's own. `output` names
    an HTML report to write.
    """
    report = None if output is None else report_path(as_path(output), overwrite)
    predictor = as_predictor(model)
    reading = ReadOptions(group, missing_labels, label_column, label_pattern, encoding)
    dataset = read_dataset(as_sources(data), reading)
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
    samples, unreadable = surveyed.dataset.test, surveyed.unreadable

    scored: Guesses | Findings
    metrics: ClassifierMetrics | DetectorMetrics
    if detects:
        assert predictor.manifest.suppression
        threshold = predictor.manifest.suppression.threshold if threshold is None else threshold
        scored = find_all(predictor.model, engine, _grouped(samples), floor=min(FLOOR, threshold))
        metrics, refused = scored.measure(names, threshold), scored.unreadable
    else:
        known = [sample for sample in samples if sample.label not in unknown]
        metrics, scored, refused = _classify(predictor, known, names, bool(report))
        samples = scored.part.samples
    learned = int(np.isin(marks_of(samples), predictor.model.learned).sum())
    caveats = Caveats(unknown, unreadable + refused, learned)
    for file in caveats.unreadable:
        log.warning(f"Skipped {file.name}: {file.reason}")
    if report:
        from fewlabel.report.evaluation_page import evaluation_page

        page = evaluation_page(predictor.manifest, metrics, scored, split, **vars(caveats))
        page.write(report, overwrite)
    kind = DetectorEvaluation if detects else ClassifierEvaluation
    return kind(**vars(metrics), **vars(caveats))


def _classify(
    predictor: Predictor, samples: list[Sample], names: list[str], with_probabilities: bool
) -> tuple[ClassifierMetrics, Guesses, list[Unreadable]]:
    index: dict[str | None, int] = {name: position for position, name in enumerate(names)}
    columns = np.array([index[name] for name in predictor.classes])
    chances = np.zeros((len(samples) * with_probabilities, len(names)), np.float32)
    scored: list[Sample] = []
    guesses, unreadable = [], []
    answers = track(predictor.stream(s.source for s in samples), "Predicting", len(samples))
    for sample, answer in zip(samples, answers, strict=True):
        if answer.error is not None:
            unreadable.append(Unreadable(sample.name, answer.error))
            continue
        assert answer.probabilities is not None
        if with_probabilities:
            np.maximum.at(chances[len(scored)], columns, answer.probabilities)
        scored.append(sample)
        guesses.append(index[answer.label])
    part = _grouped(scored)
    metrics = measure(part.ids(names), np.array(guesses), part.groups, names)
    return metrics, Guesses(part, chances[: len(part)]), unreadable


def _grouped(samples: list[Sample]) -> Part:
    if not samples:
        raise FewlabelError("the model can read none of these images; `predict` says why.")
    return Part(samples, split_groups(samples, find_related(samples)))
