"""From a teacher's detections to what a student is taught."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.boxes.overlap import pairwise_iou
from fewlabel.cache.digests import digest
from fewlabel.data.annotation import Annotation

_SAME_OBJECT = 0.5  # IoU
_LEAST_SIDE = 1  # px


@dataclass(frozen=True, eq=False)
class SoftAnnotation(Annotation):
    """Boxes that a student should be only as sure of as its teacher was."""

    doubts: np.ndarray = field(kw_only=True)  # (N,): 1 less the confidence; 0 for a label

    @property
    def key(self) -> str:
        return digest(super().key, self.doubts.tobytes())

    def __getitem__(self, which: slice | list[int] | np.ndarray) -> "SoftAnnotation":
        return SoftAnnotation(**vars(super().__getitem__(which)), doubts=self.doubts[which])


def doubts_of(boxes: Annotation) -> np.ndarray:
    return boxes.doubts if isinstance(boxes, SoftAnnotation) else np.zeros(len(boxes), np.float32)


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


def as_annotation(
    found: Detections,
    classes: Sequence[str],
    *,
    ignored: bool = False,
    certain_from: np.ndarray | None = None,
) -> Annotation:
    """`certain_from` is each class's confidence that leaves no doubt. Without it, there is none."""
    labels = tuple(classes[class_id] for class_id in found.class_ids)
    boxes = Annotation(found.boxes, labels, np.full(len(found), ignored))
    if certain_from is None:
        return boxes
    doubts = (1 - found.confidences / certain_from[found.class_ids]).clip(0)
    return SoftAnnotation(**vars(boxes), doubts=doubts.astype(np.float32))


def joined(*parts: Annotation) -> Annotation:
    boxes, ignored, crowd = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("boxes", "ignored", "crowd")
    )
    labels, doubts = sum((part.labels for part in parts), ()), list(map(doubts_of, parts))
    return SoftAnnotation(boxes, labels, ignored, crowd, doubts=np.concatenate(doubts))
