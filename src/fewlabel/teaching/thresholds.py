"""How sure a teacher must be of each class before it teaches it."""

import numpy as np


def class_thresholds(
    confidences: np.ndarray, class_ids: np.ndarray, classes: int, bar: float, floor: float
) -> np.ndarray:
    """`bar` for the class that the teacher is surest of, and less for the others in proportion.

    One threshold for all would teach only the easy classes, which then swallow the hard ones.
    Answers under `floor` are never taught, and say nothing of their class.
    """
    sureness = np.ones(classes)
    counted = confidences >= floor
    present = np.unique(class_ids[counted])
    for class_id in present:
        sureness[class_id] = np.quantile(confidences[counted & (class_ids == class_id)], 0.75)
    best = sureness[present].max(initial=floor)
    return np.clip(bar * sureness / best, floor, bar)
