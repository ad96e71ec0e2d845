"""From an engine's outputs to answers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.data.images import Size, Source, UnreadableImage
from fewlabel.data.preprocess import prepare
from fewlabel.errors import FewlabelError
from fewlabel.runtime.detection import Found, detections
from fewlabel.runtime.engine import Engine, Outputs
from fewlabel.runtime.model import Model


@dataclass(frozen=True)
class Detection:
    label: str
    confidence: float
    box: tuple[float, float, float, float]  # x1, y1, x2, y2 in pixels of the upright image
    class_id: int


@dataclass(frozen=True)
class Prediction:
    """A classifier's `label`, a detector's `detections`, or the `error` of an unreadable image."""

    path: Path | None  # None for an image in memory
    label: str | None = None
    confidence: float | None = None
    class_id: int | None = None
    probabilities: np.ndarray | None = field(default=None, repr=False, compare=False)
    detections: tuple[Detection, ...] | None = None
    size: Size | None = None
    error: str | None = None
    unsure: bool = False  # a classifier's answer is ambiguous, or the image unlike its training

    def as_json(self) -> dict[str, Any]:
        row: dict[str, Any] = {"path": self.path and str(self.path)}
        if self.error is not None:
            return row | {"error": self.error}
        if self.detections is not None:
            return row | {"detections": [vars(detection) for detection in self.detections]}
        return row | {k: getattr(self, k) for k in ("label", "confidence", "class_id", "unsure")}


def predictions(
    model: Model, engine: Engine, sources: Iterable[Source], threshold: float | None = None
) -> Iterator[Prediction]:
    """One answer a source, in order. `threshold` overrides the model's own."""
    manifest = model.manifest
    if threshold is not None and not 0 <= threshold <= 1:
        raise FewlabelError(f"the threshold is a confidence from 0 to 1, not {threshold}.")
    results: Iterator[tuple[Source, Found | Outputs | UnreadableImage]]
    if manifest.task == "detect":
        results = detections(model, engine, sources, threshold)
    else:
        results = engine.run(sources, lambda source: prepare(source, manifest.preprocessing))
    for source, outputs in results:
        path = source if isinstance(source, Path) else None
        if isinstance(outputs, UnreadableImage):
            yield Prediction(path, error=str(outputs))
        elif isinstance(outputs, Found):
            found = _named(outputs.detections, manifest.classes)
            yield Prediction(path, detections=found, size=outputs.size)
        else:
            yield _classify(path, outputs, model, threshold or 0)


def _classify(path: Path | None, outputs: Outputs, model: Model, threshold: float) -> Prediction:
    (vector,) = outputs.arrays
    probabilities = model.head.probabilities(vector) if model.head else vector
    if not np.isfinite(probabilities).all():
        return Prediction(path, error="the network overflowed on this image")
    caution = model.manifest.caution
    best = int(caution.decide(probabilities))
    confidence = float(probabilities[best])
    unsure = confidence < caution.least_confidence
    if model.exemplars and caution.farthest is not None:
        unsure |= bool(model.exemplars.distances(vector[None])[0] > caution.farthest)
    label, class_id = (
        (None, None) if confidence < threshold else (model.manifest.classes[best], best)
    )
    return Prediction(
        path, label, confidence, class_id, probabilities, size=outputs.size, unsure=unsure
    )


def _named(found: Detections, classes: tuple[str, ...]) -> tuple[Detection, ...]:
    columns = (found.class_ids.tolist(), found.confidences.tolist(), found.boxes.tolist())
    return tuple(
        Detection(classes[class_id], confidence, tuple(box), class_id)
        for class_id, confidence, box in zip(*columns, strict=True)
    )
