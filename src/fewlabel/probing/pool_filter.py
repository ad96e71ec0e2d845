"""Finding the unlabeled images that belong to the classes, so that the others teach nothing."""

import numpy as np

from fewlabel.probing.feature_weighting import Weighting
from fewlabel.probing.labels import Labels, interleaved

_MOST_LABELED = 1000  # that the pool is compared with, but four for each class
_MARGIN = 1.25  # on the squared distance between labeled neighbours
_LEAST_MIXING = 0.5
_LEAST_MATCH = 0.5  # of a good match between an image and a name
_ROWS = 4096  # at a time


def near_labels(
    features: np.ndarray, labels: Labels, pool: np.ndarray, weighting: Weighting, seed: int
) -> np.ndarray:
    """Return a mask of the pool's images that lie as near a labeled one as those do to each other.

    It is all false for a pool that is foreign as a whole. Were the pool like the labeled images,
    their nearest neighbours would be in it as often as its size suggests.
    """
    rows = interleaved(labels.ids, seed)[: max(_MOST_LABELED, 4 * labels.classes)]
    labeled, groups = weighting.apply(features[rows]), labels.groups[rows]
    between = _squared_distances(labeled, labeled)
    to_labeled = np.where(groups[:, None] == groups, np.inf, between).min(1)
    if np.isinf(to_labeled).all():  # one group gives no distance to go by
        return np.ones(len(pool), bool)
    # A handful of images lie nearer to their own mean than new ones do.
    limit = _MARGIN * (1 + 3 / len(rows)) * np.quantile(to_labeled, 0.9)

    near, to_pool = np.zeros(len(pool), bool), np.full(len(rows), np.inf)
    for start in range(0, len(pool), _ROWS):
        distances = _squared_distances(weighting.apply(pool[start : start + _ROWS]), labeled)
        near[start : start + _ROWS] = kept = distances.min(1) <= limit
        to_pool = np.minimum(to_pool, distances[kept].min(0, initial=np.inf))
    expected = near.sum() / (near.sum() + len(rows))
    return near & ((to_pool <= to_labeled).mean() >= _LEAST_MIXING * expected)


def matching_names(names: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Return a mask of the pool's images that match one of `names` (classes, D) well enough."""
    matches = (pool @ names.T).max(1)
    good = np.quantile(matches, 0.9)
    return matches >= min(good, _LEAST_MATCH * good)


def _squared_distances(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    squares = (rows**2).sum(1)[:, None] + (columns**2).sum(1)
    return np.maximum(squares - 2 * rows @ columns.T, 0)
