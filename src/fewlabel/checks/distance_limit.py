"""The distance from the training images past which an image is unlike them."""

import numpy as np

_FOR_DISTANCE = 0.03  # the share of usual images that may lie past the limit
FEWEST_DISTANCES = 10


def max_distance(distances: np.ndarray) -> float | None:
    """Return the out-of-distribution limit, given the distances of usual, new images."""
    distances = distances[np.isfinite(distances)]
    if len(distances) < FEWEST_DISTANCES:
        return None
    # With few images even the farthest is often passed, so the limit is set a little beyond it.
    room = max(0, 1 / (len(distances) + 1) - _FOR_DISTANCE) * 10 * distances.std()
    return float(np.quantile(distances, 1 - _FOR_DISTANCE, method="weibull") + room)
