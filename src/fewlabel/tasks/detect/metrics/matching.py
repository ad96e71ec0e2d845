"""Matching detections to true boxes, by COCO's rules."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.boxes.overlap import iou, pairwise_iou
from fewlabel.data.annotation import Annotation

MISS, HIT, IGNORED = 0, 1, 2


@dataclass(frozen=True)
class ClassMatches:
    """The D detections of one class in all images, surest first."""

    confidences: np.ndarray  # (D,)
    images: np.ndarray  # (D,): the index of each one's image
    ranks: np.ndarray  # (D,): from 0, within its image
    outcomes: np.ndarray  # (D, overlaps): MISS, HIT or IGNORED
    true_counts: np.ndarray  # (images,): without the ignored boxes


def match(
    truths: Sequence[Annotation],
    found: Sequence[Detections],
    classes: Sequence[str],
    overlaps: Sequence[float],
) -> list[ClassMatches]:
    """For each class. Boxes of other classes are skipped."""
    id_of = {name: index for index, name in reversed(list(enumerate(classes)))}
    true_counts = np.zeros((len(classes), len(truths)), np.int64)
    outcomes = [np.zeros((0, len(overlaps)), np.int8)]
    for image, (truth, detections) in enumerate(zip(truths, found, strict=True)):
        true_ids = np.array([id_of.get(label, -1) for label in truth.labels], np.int64)
        np.add.at(true_counts[:, image], true_ids[(true_ids >= 0) & ~truth.ignored], 1)
        outcomes.append(_match_image(truth, true_ids, detections, overlaps))
    confidences = np.concatenate([np.zeros(0, np.float32), *(d.confidences for d in found)])
    class_ids = np.concatenate([np.zeros(0, np.int64), *(d.class_ids for d in found)])
    images = np.repeat(np.arange(len(found)), [len(d) for d in found])
    all_outcomes = np.concatenate(outcomes)
    order = np.argsort(-confidences, kind="stable")
    class_ids = class_ids[order]
    chosen = (order[class_ids == index] for index in range(len(classes)))
    return [
        ClassMatches(
            confidences[rows], images[rows], _ranks(images[rows]), all_outcomes[rows], counts
        )
        for rows, counts in zip(chosen, true_counts, strict=True)
    ]


def _match_image(
    truth: Annotation, true_ids: np.ndarray, found: Detections, overlaps: Sequence[float]
) -> np.ndarray:
    """Surest first, each detection takes the closest free box, and an ignored one only at need."""
    boxes, true_boxes = found.boxes.astype(np.float64), truth.boxes.astype(np.float64)
    ious = pairwise_iou(boxes, true_boxes)
    # Against a crowd, what counts is the share of the detection that lies inside it.
    crowds = true_boxes[truth.crowd]
    inside = boxes[:, None].clip(crowds[:, [0, 1, 0, 1]], crowds[:, [2, 3, 2, 3]])
    ious[:, truth.crowd] = iou(boxes[:, None], inside)

    rows, columns = np.nonzero((ious >= min(overlaps)) & (found.class_ids[:, None] == true_ids))
    values = ious[rows, columns]
    order = np.lexsort((-columns, -values, truth.ignored[columns], rows, -found.confidences[rows]))
    pairs, values = np.stack([rows, columns])[:, order], values[order]
    outcome_of = np.where(truth.ignored, IGNORED, HIT).tolist()
    crowd = truth.crowd.tolist()
    outcomes = np.full((len(found), len(overlaps)), MISS, np.int8)
    for level, overlap in enumerate(overlaps):
        free, matched = [True] * len(truth), {}
        for row, column in zip(*pairs[:, values >= overlap].tolist(), strict=True):
            if free[column] and row not in matched:
                matched[row], free[column] = outcome_of[column], crowd[column]
        outcomes[list(matched), level] = list(matched.values())
    return outcomes


def _ranks(keys: np.ndarray) -> np.ndarray:
    """How many equal keys precede each."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks
