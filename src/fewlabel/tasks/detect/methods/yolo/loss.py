"""YOLOv3's assignment by anchors and its ignore threshold, with a loss on the overlap of boxes."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from fewlabel.boxes.overlap import pairwise_ioa
from fewlabel.darknet.network import DarknetNetwork
from fewlabel.darknet.retargeting import OBJECTNESS
from fewlabel.darknet.spec import NetworkSpec
from fewlabel.tasks.detect.augmented_views import (
    CLASS,
    IGNORED,
    OBJECT,
    PADDING,
    STATE,
    UNCERTAINTY,
)
from fewlabel.training.data_parallel import normalizer

GOOD_FIT = 0.5  # the IoU of shapes from which an anchor learns an object, beside the best one
BOX_WEIGHT = 2.0
_LARGEST_OUTPUT = 10.0  # keeps `exp` of a wild size finite


def yolo_loss(net: DarknetNetwork, raw_heads: Sequence[Tensor], targets: Tensor) -> Tensor:
    """Return the mean loss per assigned box. `targets` are (N, M, 7), as from `AugmentedViews`."""
    spec = net.spec
    boxes, _ = net.decode([raw.clamp(max=_LARGEST_OUTPUT) for raw in raw_heads])
    boxes = boxes * boxes.new_tensor([spec.width, spec.height] * 2)
    logits = _logits(spec, raw_heads)
    images, rows, places = assign(spec, targets)
    objects = targets[images, rows]
    giou_loss = generalized_box_iou_loss(boxes[images, places], objects[:, :4])

    with torch.no_grad():
        counted = _background(spec, boxes, targets)
        counted[images, places] = True
        # Objectness learns how tight its box is, so that suppression keeps the best one.
        goals = torch.zeros_like(logits[..., 0])
        tightness = (1 - giou_loss.clamp(max=1)) * (1 - objects[:, UNCERTAINTY])
        goals.view(-1).scatter_reduce_(0, images * goals.shape[1] + places, tightness, "amax")
        classes = functional.one_hot(objects[:, CLASS].long(), spec.classes).float()
    cross_entropy = functional.binary_cross_entropy_with_logits
    objectness = cross_entropy(logits[..., 0], goals, counted.float(), reduction="sum")
    classification = cross_entropy(logits[images, places, 1:], classes, reduction="sum")
    count = normalizer(targets.new_tensor(len(objects))).clamp(min=len(targets))
    return (BOX_WEIGHT * giou_loss.sum() + objectness + classification) / count


def assign(spec: NetworkSpec, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Assign objects to anchors: return images, rows of their targets, and decoded boxes' indices.

    An object goes to the cell of its centre, for its best anchor of any head and all that fit well.
    """
    heads = spec.heads.values()
    anchors = targets.new_tensor([anchor for head in heads for anchor in head.anchors])
    grids = [(head.shape.width, head.shape.height) for head in heads for _ in head.anchors]
    grid = torch.tensor(grids, device=targets.device)
    counts = grid.prod(1)
    low, high = targets[..., None, :2], targets[..., None, 2:4]
    centres = (low + high) / 2 / targets.new_tensor([spec.width, spec.height])
    cells = (centres * grid).long().minimum(grid - 1)
    places = counts.cumsum(0) - counts + cells[..., 1] * grid[:, 0] + cells[..., 0]  # (N, M, A)

    shared = (high - low).minimum(anchors).prod(3)
    fit = shared / ((high - low).prod(3) + anchors.prod(1) - shared)
    best = functional.one_hot(fit.argmax(2), len(anchors))
    claims = (fit * (fit > GOOD_FIT) + best * (1 + fit)) * (targets[..., STATE, None] == OBJECT)
    # Where objects meet in one place, the one whose best anchor it is wins, then the closer fit.
    strongest = claims.new_zeros(len(targets), sum(w * h for w, h in grids))
    strongest.scatter_reduce_(1, places.flatten(1), claims.flatten(1), "amax")
    won = (claims > 0) & (claims == strongest.gather(1, places.flatten(1)).view_as(claims))
    images, rows, _ = won.nonzero(as_tuple=True)
    return images, rows, places[won]


def _logits(spec: NetworkSpec, raw_heads: Sequence[Tensor]) -> Tensor:
    """Return (N, K, 1 + classes): objectness and classes, in the order of the decoded boxes."""
    parts = []
    for raw, head in zip(raw_heads, spec.heads.values(), strict=True):
        part = raw.flatten(2).unflatten(1, (len(head.anchors), -1))[:, :, OBJECTNESS:].float()
        part = part.logit(1e-7) if head.new_coords else part
        parts.append(part.transpose(2, 3).flatten(1, 2))
    return torch.cat(parts, 1)


def _background(spec: NetworkSpec, boxes: Tensor, targets: Tensor) -> Tensor:
    """Mask the (N, K) boxes that are not close to an object, nor mostly in an ignored region."""
    thresholds = torch.cat(
        [
            boxes.new_full(
                (len(head.anchors) * head.shape.height * head.shape.width,),
                spec.sections[index].real("ignore_thresh", 0.5),
            )
            for index, head in spec.heads.items()
        ]
    )
    masks = []
    for own, rows in zip(boxes, targets, strict=True):
        close = box_iou(rows[rows[:, STATE] != PADDING, :4], own) > thresholds
        inside = pairwise_ioa(own, rows[rows[:, STATE] == IGNORED]) > 0.5
        masks.append(~(close.any(0) | inside.any(1)))
    return torch.stack(masks)
