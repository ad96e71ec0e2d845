"""Running a detector over annotated images, for its metrics."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.data.annotation import Annotation
from fewlabel.data.dataset import Sample
from fewlabel.data.images import UnreadableImage
from fewlabel.data.survey import Unreadable
from fewlabel.detect.metrics import FLOOR, DetectorMetrics, measure
from fewlabel.detect.pseudo_boxes import as_annotation
from fewlabel.devices import trains_in_bf16
from fewlabel.errors import FewlabelError
from fewlabel.progress import track
from fewlabel.recipes.intake import Part
from fewlabel.recipes.options import Options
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

    @property
    def cap(self) -> int:
        """On detections: COCO's, or twice the most objects of a class in one image."""
        most = max(max(Counter(truth.labels).values(), default=0) for truth in self.truths)
        return _COCO_CAP if most <= _COCO_CAP * 0.8 else 2 * most

    @property
    def part(self) -> Part:
        return Part(self.samples, self.groups)

    def measure(self, classes: Sequence[str], threshold: float) -> DetectorMetrics:
        return measure(
            self.truths, self.found, classes, threshold=threshold, cap=self.cap, groups=self.groups
        )

    def among(self, samples: Sequence[Sample]) -> "Findings | None":
        """Those on these images, in their order; None if there are none."""
        row_of = {sample.name: row for row, sample in enumerate(self.samples)}
        if not (rows := [row_of[sample.name] for sample in samples if sample.name in row_of]):
            return None
        truths, found = [self.truths[row] for row in rows], [self.found[row] for row in rows]
        part = self.part[np.array(rows)]
        return Findings(truths, found, part.groups, self.unreadable, part.samples)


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


def paired(old: Findings, new: Findings) -> tuple[Findings, Findings]:
    """On the same images. A budget cuts both short in the same order."""
    shorter = min(old.samples, new.samples, key=len)
    return old.among(shorter) or old, new.among(shorter) or new


def against(findings: Findings, told: Findings, by: Model, classes: Sequence[str]) -> Findings:
    """With what another model predicts for the same images in place of the true boxes."""
    assert by.manifest.suppression
    sure = (found[found.confidences > by.manifest.suppression.threshold] for found in told.found)
    return replace(findings, truths=[as_annotation(found, classes) for found in sure])


def uncompiled(model: Model, options: Options, device: str) -> Engine:
    """For a model that predicts a few images once."""
    from fewlabel.backbones.torch_engine import TorchEngine
    from fewlabel.store.modules import build_module

    precision = "bf16" if trains_in_bf16(device, options.precision) else "float32"
    return TorchEngine(build_module(model.network), model.manifest.preprocessing, precision, device)  # type: ignore[arg-type]


def headline(metrics: DetectorMetrics | None, source: str) -> Score:
    """The one figure to quote, or none where it would mislead."""
    if metrics is None or metrics.images < _FEWEST_IMAGES or metrics.boxes < _FEWEST_BOXES:
        images = metrics.images if metrics else 0
        return Score(metric="AP50", value=None, interval=None, images=images, source=source)
    worst = min((c for c in metrics.classes if c.boxes), key=lambda c: (c.recall, c.ap50))
    return Score(
        metric="AP50",
        value=metrics.ap50,
        interval=metrics.ap50_interval,
        images=metrics.images,
        source=source,
        worst_class=worst.name,
        worst_recall=worst.recall,
    )
