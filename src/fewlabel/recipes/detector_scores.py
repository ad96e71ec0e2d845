"""Running a detector over annotated images, for its metrics."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.data.annotation import Annotation
from fewlabel.data.dataset import Sample
from fewlabel.data.images import UnreadableImage
from fewlabel.data.survey import Unreadable
from fewlabel.detect.metrics import FLOOR, DetectorMetrics, measure
from fewlabel.errors import FewlabelError
from fewlabel.progress import track
from fewlabel.recipes.intake import Part
from fewlabel.runtime.detection import detections
from fewlabel.runtime.engine import Engine
from fewlabel.runtime.manifest import Score
from fewlabel.runtime.model import Model

_COCO_CAP = 100
_FEWEST_IMAGES, _FEWEST_BOXES = 3, 10


@dataclass(frozen=True)
class Findings:
    truths: list[Annotation]
    found: list[Detections]
    groups: np.ndarray
    unreadable: list[Unreadable]
    samples: list[Sample]

    def measure(self, classes: Sequence[str], threshold: float) -> DetectorMetrics:
        """The cap on detections is COCO's, or twice the most objects of a class in one image."""
        most = max(max(Counter(truth.labels).values(), default=0) for truth in self.truths)
        cap = _COCO_CAP if most <= _COCO_CAP * 0.8 else 2 * most
        return measure(
            self.truths, self.found, classes, threshold=threshold, cap=cap, groups=self.groups
        )


def find_all(
    model: Model, engine: Engine, part: Part, deadline: float = math.inf, floor: float = FLOOR
) -> Findings:
    """Past `deadline` it stops, with a random sample."""
    if deadline < math.inf:
        part = part[np.random.default_rng(0).permutation(len(part))]
    truths, found, groups, unreadable, samples = [], [], [], [], []
    results = detections(model, engine, (sample.source for sample in part.samples), floor)
    rows = zip(part.samples, part.groups, track(results, "Predicting", len(part)), strict=True)
    for sample, group, (_, result) in rows:
        if isinstance(result, UnreadableImage):
            unreadable.append(Unreadable(sample.name, str(result)))
            continue
        assert sample.annotation is not None
        truths.append(sample.annotation)
        found.append(result.detections)
        groups.append(group)
        samples.append(sample)
        if len(found) >= 10 and time.monotonic() > deadline:
            break
    if not found:
        raise FewlabelError(f"{unreadable[0].name} cannot be scored: {unreadable[0].reason}")
    return Findings(truths, found, np.array(groups), unreadable, samples)


def headline(metrics: DetectorMetrics | None, source: str) -> Score:
    """The one figure to quote, or none where it would mislead."""
    if metrics is None or metrics.images < _FEWEST_IMAGES or metrics.boxes < _FEWEST_BOXES:
        images = metrics.images if metrics else 0
        return Score(metric="AP50", value=None, interval=None, images=images, source=source)
    worst = min((c for c in metrics.classes if c.boxes), key=lambda figures: figures.recall or 0)
    return Score(
        metric="AP50",
        value=metrics.ap50,
        interval=metrics.ap50_interval,
        images=metrics.images,
        source=source,
        worst_class=worst.name,
        worst_recall=worst.recall,
    )
