"""Scoring a model on labeled images."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.api.models import PathLike, Predictor, as_predictor
from fewlabel.classify.metrics import ClassifierMetrics, measure
from fewlabel.data.read import Data, as_sources, read_dataset
from fewlabel.data.splits import split_groups
from fewlabel.data.survey import Unreadable
from fewlabel.errors import FewlabelError
from fewlabel.progress import log, track
from fewlabel.recipes.intake import held_out_samples, listed, same_spelling


@dataclass(frozen=True)
class Evaluation(ClassifierMetrics):
    unknown_classes: dict[str, int]  # with their counts of images, which were not scored
    unreadable: list[Unreadable]


def evaluate(
    model: PathLike | Predictor, data: Data | Sequence[Data], *, group: str | None = None
) -> Evaluation:
    """Score on the test split of `data`, else its validation split, else all of it."""
    predictor = as_predictor(model)
    if predictor.manifest.task == "detect":
        raise FewlabelError("detectors cannot be evaluated yet.")
    dataset = read_dataset(as_sources(data), group=group)
    split, samples = held_out_samples(dataset)
    for role in dataset.roles:
        if role.role == split:
            log.info(f"Scoring on {role.place}: {role.count:,} images")
    names = list(dict.fromkeys(predictor.classes))  # a label cannot tell repeated names apart
    index: dict[str | None, int] = {name: position for position, name in enumerate(names)}
    samples = same_spelling(samples, names)
    unknown = Counter(str(sample.label) for sample in samples if sample.label not in index)
    samples = [sample for sample in samples if sample.label in index]
    if not samples:
        raise FewlabelError(
            f"the model knows none of these classes: {listed(list(unknown))}. "
            f"Its own are {listed(names)}."
        )

    scored, guesses, unreadable = [], [], []
    answers = track(predictor.stream(s.source for s in samples), "Predicting", len(samples))
    for sample, answer in zip(samples, answers, strict=True):
        if answer.error is None:
            scored.append(sample)
            guesses.append(index[answer.label])
        else:
            log.warning(f"Skipping {sample.name}: {answer.error}")
            unreadable.append(Unreadable(sample.name, answer.error))
    if not scored:
        raise FewlabelError("none of these images can be read.")
    truths = np.array([index[sample.label] for sample in scored])
    groups = split_groups(scored, np.arange(len(scored)))
    metrics = measure(truths, np.array(guesses), groups, names)
    return Evaluation(**vars(metrics), unknown_classes=dict(unknown), unreadable=unreadable)
