"""From a detector's outputs to boxes in the image."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.boxes.suppression import RawBoxes, above_threshold, suppress
from fewlabel.data.images.decode import Size, Source, UnreadableImage
from fewlabel.data.images.preprocess import boxes_to_source, prepare
from fewlabel.runtime.engine import Engine
from fewlabel.runtime.model import Model
from fewlabel.tasks.base import Results
from fewlabel.tasks.detect.output import DetectedObjects
from fewlabel.tasks.detect.postprocess import BoxPostprocess
from fewlabel.tasks.detect.tiles import propose_in_tiles


class ImageDetections(NamedTuple):
    """What a detector makes of one image."""

    found: Detections
    size: Size  # upright
    features: np.ndarray | None  # of the whole image, if the network gives them


def detect(
    model: Model, engine: Engine, sources: Iterable[Source], threshold: float | None
) -> Results:
    """Answer for each source, with the names of the classes."""
    for source, result in detections(model, engine, sources, threshold):
        if isinstance(result, UnreadableImage):
            yield source, result
        else:
            unsure = _is_unfamiliar(model, result.features)
            objects = DetectedObjects.of(result.found, model.manifest.classes, unsure)
            yield source, (objects, result.size)


def _is_unfamiliar(model: Model, features: np.ndarray | None) -> bool:
    limit = BoxPostprocess.of(model).max_distance
    if features is None or limit is None or not model.exemplars:
        return False
    return bool(model.exemplars.distances(features[None])[0] > limit)


def detections(
    model: Model, engine: Engine, sources: Iterable[Source], threshold: float | None = None
) -> Iterator[tuple[Source, ImageDetections | UnreadableImage]]:
    """Yield each source with its boxes and upright size. `threshold` overrides the model's own."""
    postprocess = BoxPostprocess.of(model)
    threshold = postprocess.suppression.threshold if threshold is None else threshold
    propose = propose_in_tiles if postprocess.tiling else _propose_whole
    if postprocess.regions:
        from fewlabel.tasks.detect.methods.rcnn.predict import propose_by_regions

        propose = propose_by_regions
    for source, proposed in propose(model, engine, sources, threshold):
        if isinstance(proposed, UnreadableImage):
            yield source, proposed
            continue
        # Darknet measures the distance between boxes in fractions of the source image.
        size = np.tile(proposed.size, 2)
        kept = _suppressed(proposed.boxes / size, proposed.scores, postprocess, threshold)
        in_pixels = Detections(kept.boxes * size, kept.confidences, kept.class_ids)
        found = in_pixels.clipped(*proposed.size)
        yield source, ImageDetections(found, proposed.size, proposed.features)


def _suppressed(
    boxes_xyxy: np.ndarray, scores: np.ndarray, postprocess: BoxPostprocess, threshold: float
) -> Detections:
    """Keep the wanted classes, and suppress within each or across them all."""
    if postprocess.only_class_ids is not None:
        wanted = np.isin(np.arange(scores.shape[1]), postprocess.only_class_ids)
        scores = np.where(wanted, scores, 0)
    rule = postprocess.suppression
    return suppress(
        boxes_xyxy,
        scores,
        threshold=threshold,
        overlap=rule.overlap,
        distance_exponent=rule.distance_exponent,
        across_classes=postprocess.across_classes,
    )


def _propose_whole(
    model: Model, engine: Engine, sources: Iterable[Source], threshold: float
) -> Iterator[tuple[Source, RawBoxes | UnreadableImage]]:
    rule = model.manifest.preprocessing
    for source, outputs in engine.run(sources, lambda source: prepare(source, rule)):
        if isinstance(outputs, UnreadableImage):
            yield source, outputs
        else:
            boxes, scores = above_threshold(*outputs.arrays[:2], threshold=threshold)
            boxes = boxes_to_source(boxes, outputs.size, rule)
            yield source, RawBoxes(outputs.size, boxes, scores, *outputs.arrays[2:])
