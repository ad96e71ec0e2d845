"""From a teacher's detections to what a student is taught."""

from collections.abc import Sequence

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.boxes.overlap import pairwise_iou
from fewlabel.data.annotation import Annotation

_SAME_OBJECT = 0.5  # IoU
_LEAST_SIDE = 1  # px


def sure_and_unsure(
    found: Detections, thresholds: np.ndarray, doubt: float, labeled: np.ndarray
) -> tuple[Detections, Detections]:
    """The objects to teach, and the regions that are neither objects nor background.

    A class is sure from its threshold, and unsure from the share `doubt` of it. Where one of the
    (M, 4) `labeled` boxes lies, the label says what is there.
    """
    bars = thresholds[found.class_ids]
    sides = found.boxes[:, 2:] - found.boxes[:, :2]
    free = pairwise_iou(found.boxes, labeled).max(1, initial=0) < _SAME_OBJECT
    counted = free & (sides.min(1) >= _LEAST_SIDE) & (found.confidences >= doubt * bars)
    sure = counted & (found.confidences >= bars)
    return found[sure], found[counted & ~sure]


def as_annotation(found: Detections, classes: Sequence[str], ignored: bool = False) -> Annotation:
    labels = tuple(classes[class_id] for class_id in found.class_ids)
    return Annotation(found.boxes, labels, np.full(len(found), ignored))


def joined(*parts: Annotation) -> Annotation:
    boxes, ignored, crowd = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("boxes", "ignored", "crowd")
    )
    return Annotation(boxes, sum((part.labels for part in parts), ()), ignored, crowd)
