"""How large boxes are."""

import numpy as np


def box_sides(boxes_xyxy: np.ndarray) -> np.ndarray:
    """Return the side of the square with each box's area: (N, 4) -> (N,)."""
    return np.sqrt((boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).prod(1))


def box_lengths(boxes_xyxy: np.ndarray) -> np.ndarray:
    """Return each box's longer side: (N, 4) -> (N,)."""
    return (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).max(1)
