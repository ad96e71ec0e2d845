"""Task-aligned assignment, quality focal loss and GIoU, for one grid of cells."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from fewlabel.detect.views import CLASS, IGNORED, OBJECT, STATE

TOP_CELLS = 10
_BOX_WEIGHT = 2.0
POWER = 6


def dense_loss(boxes: Tensor, logits: Tensor, centres: Tensor, targets: Tensor) -> Tensor:
    """Boxes (N, cells, 4), logits (N, cells, classes) and targets (N, M, 6), all in cells."""
    with torch.no_grad():
        confidences = logits.sigmoid()
        qualities, goals = torch.zeros_like(logits), torch.zeros_like(boxes)
        counted = torch.ones_like(logits[..., 0], dtype=torch.bool)
        for image, rows in enumerate(targets):
            counted[image] = ~_inside(centres, rows[rows[:, STATE] == IGNORED]).any(0)
            if len(objects := rows[rows[:, STATE] == OBJECT]):
                cells, owners, quality = _assign(boxes[image], confidences[image], centres, objects)
                qualities[image, cells, objects[owners, CLASS].long()] = quality
                goals[image, cells] = objects[owners, :4]
                counted[image, cells] = True
        weights = qualities.amax(2)
        chosen = weights > 0
    surprise = functional.binary_cross_entropy_with_logits(logits, qualities, reduction="none")
    focus = (logits.sigmoid() - qualities).square() * counted[..., None]
    looseness = generalized_box_iou_loss(boxes[chosen], goals[chosen]) @ weights[chosen]
    return ((surprise * focus).sum() + _BOX_WEIGHT * looseness) / weights.sum().clamp(min=1)


def _inside(centres: Tensor, rows: Tensor) -> Tensor:
    """(M, cells). A box thinner than a cell still holds the nearest one."""
    middles, sides = (rows[:, :2] + rows[:, 2:4]) / 2, rows[:, 2:4] - rows[:, :2]
    within = (centres - middles[..., None]).abs() <= sides.clamp(min=1)[..., None] / 2
    return within[:, 0] & within[:, 1]


def _assign(
    boxes: Tensor, confidences: Tensor, centres: Tensor, objects: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The cells that learn an object, which one each learns, and the confidence that it is due.

    Each object takes the cells that already find it best, so that sure cells have tight boxes.
    """
    overlaps = (box_iou(objects[:, :4], boxes) + 1e-3) * _inside(centres, objects)
    fitness = confidences.T[objects[:, CLASS].long()].clamp(min=1e-8).sqrt() * overlaps**POWER
    best = fitness.topk(min(TOP_CELLS, len(boxes))).indices
    claims = torch.zeros_like(overlaps).scatter_(1, best, overlaps.gather(1, best))
    strongest, owners = claims.max(0)
    (cells,) = strongest.nonzero(as_tuple=True)
    owners = owners[cells]
    peak = fitness.amax(1).clamp(min=1e-30)
    quality = (fitness[owners, cells] / peak[owners]) ** (1 / POWER) * claims.amax(1)[owners]
    return cells, owners, quality.clamp(max=1)
