"""Fusing the boxes that several predictions give for one image."""

from collections.abc import Sequence

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.boxes.overlap import pairwise_iou
from fewlabel.boxes.suppression import suppress


def fuse_boxes(predictions: Sequence[Detections], overlap: float) -> Detections:
    """Average each object's boxes and confidences. A prediction that missed it counts as 0."""
    boxes, confidences, class_ids = (
        np.concatenate([getattr(found, name) for found in predictions])
        for name in ("boxes", "confidences", "class_ids")
    )
    if not len(boxes):
        return predictions[0]
    scores = np.zeros((len(boxes), class_ids.max() + 1), np.float32)
    scores[np.arange(len(boxes)), class_ids] = confidences
    leaders = suppress(boxes, scores, threshold=0, overlap=overlap)
    votes, corners = np.zeros_like(leaders.confidences), np.zeros_like(leaders.boxes)
    for found in filter(len, predictions):
        ious = pairwise_iou(leaders.boxes, found.boxes)
        ious *= leaders.class_ids[:, None] == found.class_ids
        claims = found.confidences * ((ious > overlap) & (ious == ious.max(0)))
        votes += claims.max(1)
        corners += claims.max(1, keepdims=True) * found.boxes[claims.argmax(1)]
    kept = np.argsort(-votes, kind="stable")[: np.count_nonzero(votes)]
    means = (votes[kept] / len(predictions)).astype(np.float32)
    return Detections(corners[kept] / votes[kept, None], means, leaders.class_ids[kept])
