"""What a recipe ends with: the model, and the evidence behind what is said of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.classify.labels import Labels
from fewlabel.classify.metrics import ClassifierMetrics, headline, measure, with_room_to_learn
from fewlabel.data.dataset import Sample
from fewlabel.detect.metrics import DetectorMetrics
from fewlabel.recipes.findings import Findings
from fewlabel.recipes.intake import Part
from fewlabel.runtime.manifest import Caution, Score, Tower
from fewlabel.runtime.model import Model
from fewlabel.teaching.records import Distillation, Extension, PoolUse


@dataclass(frozen=True)
class Guesses:
    """A classifier's answers on labeled images that it did not learn."""

    part: Part
    probabilities: np.ndarray  # (N, classes)
    by_folds: bool = False  # from models like it, which each left some images out

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.part[rows], self.probabilities[rows], self.by_folds)

    def labels(self, classes: Sequence[str]) -> Labels:
        return Labels(self.part.ids(classes), self.part.groups, len(classes))

    def score(
        self, classes: Sequence[str], source: str, caution: Caution | None = None
    ) -> tuple[ClassifierMetrics | None, Score]:
        answers = (caution or Caution()).decide(self.probabilities)
        part = self.part
        metrics = measure(part.ids(classes), answers, part.groups, classes) if part else None
        if metrics and self.by_folds:
            metrics = with_room_to_learn(metrics)
        return metrics, headline(metrics, source)


@dataclass(frozen=True)
class Embedded:
    """The labeled images that a probe was fitted on."""

    part: Part
    features: np.ndarray
    towers: tuple[Tower, ...]  # that gave them


@dataclass(frozen=True)
class PseudoLabel:
    """A model's answers for an unlabeled image. A classifier gives one, without a box."""

    sample: Sample
    class_id: int
    confidence: float
    box: tuple[float, float, float, float] | None = None

    @classmethod
    def of_boxes(cls, sample: Sample, found: Detections) -> list[Self]:
        rows = zip(found.class_ids.tolist(), found.confidences.tolist(), found.boxes, strict=True)
        return [cls(sample, class_id, sure, tuple(box.tolist())) for class_id, sure, box in rows]


@dataclass(frozen=True)
class Outcome:
    model: Model
    metrics: ClassifierMetrics | DetectorMetrics | None
    scored: Guesses | Findings | None = None  # the answers behind `metrics`
    embedded: Embedded | None = None
    pool: PoolUse | None = None
    pseudo_labels: tuple[PseudoLabel, ...] = ()
    distillation: Distillation | None = None
    extension: Extension | None = None

    @property
    def records(self) -> dict[str, Any]:
        """For the model's history."""
        found = {name: getattr(self, name) for name in ("pool", "distillation", "extension")}
        return {name: record.model_dump(mode="json") for name, record in found.items() if record}
