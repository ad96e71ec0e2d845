"""Task-aligned assignment, cross-entropy against each box's quality, and GIoU."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from fewlabel.detect.dense_head import Cells
from fewlabel.detect.views import CLASS, DOUBT, IGNORED, OBJECT, STATE

_TOP_CELLS = 16  # that learn each object
_OVERLAP_POWER = 6
_BOX_WEIGHT = 4.0
_MOST_CARE = 3.0  # for a rare class, against the commonest


def dense_loss(cells: Cells, targets: Tensor, class_weights: Tensor) -> Tensor:
    """`targets` (N, M, 7) are in cells. `class_weights` give rare classes more care."""
    with torch.no_grad():
        qualities, goals = torch.zeros_like(cells.logits), torch.zeros_like(cells.boxes)
        counted = torch.ones_like(cells.logits[..., 0], dtype=torch.bool)
        for image, rows in enumerate(targets):
            counted[image] = ~_inside(cells.centres, rows[rows[:, STATE] == IGNORED]).any(0)
            if len(objects := rows[rows[:, STATE] == OBJECT]):
                found = cells.boxes[image], cells.logits[image].sigmoid()
                learners, owners, quality = assign(*found, cells.centres, objects)
                quality = quality * (1 - objects[owners, DOUBT:].sum(1))
                qualities[image, learners, objects[owners, CLASS].long()] = quality
                goals[image, learners] = objects[owners, :4]
                counted[image, learners] = True
        best, class_ids = qualities.max(2)
        chosen = best > 0
        weights = best[chosen] * class_weights[class_ids[chosen]]
    care = (class_weights / class_weights.min()).sqrt().clamp(max=_MOST_CARE)
    surprise = functional.binary_cross_entropy_with_logits(
        cells.logits, qualities, counted[..., None] * care, reduction="sum"
    )
    looseness = sum(
        generalized_box_iou_loss(boxes[chosen], goals[chosen])
        for boxes in (cells.rough, cells.boxes)
    )
    box_loss = (looseness * weights).sum() / weights.sum().clamp(min=1e-3)
    return surprise / best.sum().clamp(min=1) + _BOX_WEIGHT * box_loss


def assign(
    boxes: Tensor, confidences: Tensor, centres: Tensor, objects: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The cells that learn an object, which one each learns, and the confidence that it is due.

    Each object takes the cells that already find it best, so that sure cells have tight boxes.
    """
    overlaps = (box_iou(objects[:, :4], boxes) + 1e-3) * _inside(centres, objects)
    sureness = confidences.T[objects[:, CLASS].long()].clamp(min=1e-8).sqrt()
    fitness = sureness * overlaps**_OVERLAP_POWER
    best = fitness.topk(min(_TOP_CELLS, len(boxes))).indices
    claims = torch.zeros_like(overlaps).scatter_(1, best, overlaps.gather(1, best))
    strongest, owners = claims.max(0)
    (learners,) = strongest.nonzero(as_tuple=True)
    owners = owners[learners]
    share = fitness[owners, learners] / fitness.amax(1)[owners]
    # Low powers: a confidence should say first that there is an object, then how tight its box is.
    return learners, owners, (share**0.2 * claims.amax(1)[owners].sqrt()).clamp(max=1)


def _inside(centres: Tensor, rows: Tensor) -> Tensor:
    """(M, cells). A box thinner than a cell still holds the nearest one."""
    middles, sides = (rows[:, :2] + rows[:, 2:4]) / 2, rows[:, 2:4] - rows[:, :2]
    within = (centres - middles[..., None]).abs() <= sides.clamp(min=1)[..., None] / 2
    return within[:, 0] & within[:, 1]
