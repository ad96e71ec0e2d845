"""An image's boxes before suppression."""

from dataclasses import dataclass

import numpy as np

from fewlabel.data.images.decode import Size


@dataclass(frozen=True)
class RawBoxes:
    size: Size  # of the full upright image
    boxes: np.ndarray  # (N, 4): x1, y1, x2, y2 in its pixels, unclipped
    scores: np.ndarray  # (N, classes)


def above_threshold(
    boxes: np.ndarray, scores: np.ndarray, *, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows with a score above the threshold."""
    rows = np.unique(np.flatnonzero(scores > threshold) // scores.shape[1])
    return boxes[rows], scores[rows]
