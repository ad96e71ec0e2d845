"""How much boxes overlap."""

from typing import Any

import numpy as np

_TINY = np.finfo(np.float32).tiny  # makes 0 / 0 come out as 0


def iou(a_xyxy: np.ndarray, b_xyxy: np.ndarray) -> np.ndarray:
    """Return the intersection over union of (..., 4), which broadcast. It is 0 for an empty box."""
    ax1, ay1, ax2, ay2 = _corners(a_xyxy)
    bx1, by1, bx2, by2 = _corners(b_xyxy)
    width = np.maximum(np.minimum(ax2, bx2) - np.maximum(ax1, bx1), 0)
    height = np.maximum(np.minimum(ay2, by2) - np.maximum(ay1, by1), 0)
    shared = width * height
    union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - shared
    return shared / np.maximum(union, _TINY)


def pairwise_iou(a_xyxy: np.ndarray, b_xyxy: np.ndarray) -> np.ndarray:
    """Return the IoU of every box with every box: (N, 4), (M, 4) -> (N, M)."""
    # Column-major order makes each corner contiguous, which NumPy's vector loops need.
    return iou(a_xyxy[:, None], np.asfortranarray(b_xyxy))


def centre_distance(a_xyxy: np.ndarray, b_xyxy: np.ndarray) -> np.ndarray:
    """Return the squared distance of the centres over the enclosing box's squared diagonal."""
    ax1, ay1, ax2, ay2 = _corners(a_xyxy)
    bx1, by1, bx2, by2 = _corners(b_xyxy)
    distance = ((ax1 + ax2 - bx1 - bx2) ** 2 + (ay1 + ay2 - by1 - by2) ** 2) / 4
    width = np.maximum(ax2, bx2) - np.minimum(ax1, bx1)
    height = np.maximum(ay2, by2) - np.minimum(ay1, by1)
    return distance / np.maximum(width**2 + height**2, _TINY)


def pairwise_ioa(boxes_xyxy: Any, regions_xyxy: Any) -> Any:
    """Return the share of each box's area that lies in each region: (N, 4), (M, 4) -> (N, M).

    Both are arrays, or both are tensors.
    """
    boxes, low, high = boxes_xyxy[:, None], regions_xyxy[:, :2], regions_xyxy[:, 2:4]
    shared = boxes[..., 2:].clip(low, high) - boxes[..., :2].clip(low, high)
    return shared.prod(2) / (boxes[..., 2:] - boxes[..., :2]).prod(2).clip(min=float(_TINY))


def _corners(xyxy: np.ndarray) -> tuple[np.ndarray, ...]:
    return xyxy[..., 0], xyxy[..., 1], xyxy[..., 2], xyxy[..., 3]
