"""From a detector's outputs to boxes in the image."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.boxes.suppression import suppress
from fewlabel.data.images import Size, Source, UnreadableImage
from fewlabel.data.preprocess import boxes_to_source, prepare
from fewlabel.runtime.engine import Engine
from fewlabel.runtime.manifest import Suppression
from fewlabel.runtime.model import Model
from fewlabel.runtime.proposals import Proposed, likely
from fewlabel.runtime.tiles import propose_in_tiles


@dataclass(frozen=True)
class Found:
    size: Size  # of the full upright image
    detections: Detections


def detections(
    model: Model, engine: Engine, sources: Iterable[Source], threshold: float | None = None
) -> Iterator[tuple[Source, Found | UnreadableImage]]:
    """Each source with its boxes, in order. `threshold` overrides the model's own."""
    manifest = model.manifest
    rule = manifest.suppression or Suppression()
    threshold = rule.threshold if threshold is None else threshold
    propose = propose_in_tiles if manifest.tiling else _propose_whole
    if manifest.regions:
        from fewlabel.runtime.regions import propose_by_regions

        propose = propose_by_regions
    for source, proposed in propose(model, engine, sources, threshold):
        if isinstance(proposed, UnreadableImage):
            yield source, proposed
            continue
        # Darknet measures the distance between boxes in fractions of the source image.
        size = np.tile(proposed.size, 2)
        kept = suppress(
            proposed.boxes / size,
            proposed.scores,
            threshold=threshold,
            overlap=rule.overlap,
            distance_exponent=rule.distance_exponent,
        )
        in_pixels = Detections(kept.boxes * size, kept.confidences, kept.class_ids)
        yield source, Found(proposed.size, in_pixels.clipped(*proposed.size))


def _propose_whole(
    model: Model, engine: Engine, sources: Iterable[Source], threshold: float
) -> Iterator[tuple[Source, Proposed | UnreadableImage]]:
    rule = model.manifest.preprocessing
    for source, outputs in engine.run(sources, lambda source: prepare(source, rule)):
        if isinstance(outputs, UnreadableImage):
            yield source, outputs
        else:
            boxes, scores = likely(*outputs.arrays, threshold=threshold)
            yield source, Proposed(outputs.size, boxes_to_source(boxes, outputs.size, rule), scores)
