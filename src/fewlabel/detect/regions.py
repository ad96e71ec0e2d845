"""Which boxes an ignored region or a crowd covers."""

from typing import Any


def mostly_inside(boxes_xyxy: Any, regions_xyxy: Any) -> Any:
    """(N, 4) and (M, 4), both arrays or both tensors, to (N, M): whether half of a box lies in."""
    boxes, low, high = boxes_xyxy[:, None], regions_xyxy[:, :2], regions_xyxy[:, 2:4]
    shared = boxes[..., 2:].clip(low, high) - boxes[..., :2].clip(low, high)
    return shared.prod(2) > (boxes[..., 2:] - boxes[..., :2]).prod(2) / 2
