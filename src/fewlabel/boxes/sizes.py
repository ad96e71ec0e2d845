"""How large boxes are."""

import numpy as np


def box_sides(boxes_xyxy: np.ndarray) -> np.ndarray:
    """(N, 4) to (N,): the side of the square with each box's area."""
    return np.sqrt((boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).prod(1))


def box_lengths(boxes_xyxy: np.ndarray) -> np.ndarray:
    """(N, 4) to (N,): each box's longer side."""
    return (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).max(1)
