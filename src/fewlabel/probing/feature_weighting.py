"""Putting the parts of a feature vector on one scale, each by how much it tells of the labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # it loads each part on first use

from fewlabel.distributed import from_rank_zero
from fewlabel.runtime.manifest import Tower

_NOISE = 0.15  # of the labels, beside features of unit length
_PRIOR_DEVIATION = 0.5  # how far the labels may move a weight: the deviation of its logarithm
_MOST_IMAGES, _MOST_CLASSES = 300, 20
_POOLING_WEIGHTS = {"class": 1.0, "mean": 0.22, "max": 0.12}


@dataclass(frozen=True)
class FeatureBlock:
    """A run of features from one layer, and its weight before any label is seen."""

    width: int
    weight: float = 1.0


@dataclass(frozen=True)
class Weighting:
    """A centre and a scale for each feature."""

    mean: np.ndarray
    scale: np.ndarray

    def apply(self, features: np.ndarray) -> np.ndarray:
        scaled = features - self.mean
        scaled *= self.scale
        return scaled

    def fold_into(self, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Convert a layer on scaled features to one on the raw features."""
        weight = weight * self.scale
        return weight.astype(np.float32), (bias - weight @ self.mean).astype(np.float32)


def feature_blocks(towers: Sequence[Tower]) -> list[FeatureBlock]:
    return [
        FeatureBlock(width, _POOLING_WEIGHTS[pooling])
        for tower in towers
        for width, (_, pooling) in zip(tower.widths, tower.taps or [(0, "class")], strict=True)
    ]


@from_rank_zero
def fit_weighting(
    features: np.ndarray, labels: np.ndarray, parts: Sequence[FeatureBlock], seed: int
) -> Weighting:
    """Standardise each block of features, and weight it by how well it explains the labels."""
    mean, variance = features.mean(0, dtype=np.float64), features.var(0)
    bounds = np.cumsum([part.width for part in parts])[:-1]
    scales = []
    for spread in np.split(variance.astype(np.float64), bounds):
        # Half-way standardising: a quiet feature is raised, but its noise is not made a signal.
        squares = 1 / (spread + spread.mean() + 1e-12)
        scales.append(np.sqrt(squares / max((squares * spread).sum(), 1e-6)))

    rows = _fitting_rows(labels, seed)
    blocks = np.split((features[rows] - mean) * np.concatenate(scales), bounds, axis=1)
    prior = np.array([part.weight for part in parts])
    weights = _block_weights(blocks, labels[rows], np.append(prior / prior.sum(), _NOISE))
    scale = np.concatenate([s * np.sqrt(w) for s, w in zip(scales, weights, strict=True)])
    return Weighting(mean.astype(np.float32), scale.astype(np.float32))


def _fitting_rows(labels: np.ndarray, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    classes = random.permutation(np.unique(labels))[:_MOST_CLASSES]
    each = _MOST_IMAGES // max(len(classes), 5)
    return np.concatenate([random.permutation(np.flatnonzero(labels == c))[:each] for c in classes])


def _block_weights(blocks: list[np.ndarray], labels: np.ndarray, prior: np.ndarray) -> list[float]:
    """Return the block weights that best explain the labels. `prior` ends with the noise.

    Ridge regression is a Gaussian process, whose marginal likelihood is smooth where
    cross-validation on a few labels is too coarse to choose anything.
    """
    targets = (labels[:, None] == np.unique(labels)).astype(np.float64)
    count, classes = targets.shape
    if count < 2 * classes or classes < 2:
        return prior[:-1].tolist()
    targets -= targets.mean(0)
    kernels = np.stack([block @ block.T for block in blocks] + [np.eye(count)])
    start = np.log(prior)

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        kernel = np.tensordot(np.exp(logs), kernels, 1) + 1
        inverse = np.linalg.inv(kernel)
        dual = inverse @ targets
        misfit = (dual * targets).sum()
        value = np.linalg.slogdet(kernel)[1] + (count - 1) * np.log(misfit)
        slope = np.exp(logs) * np.tensordot(kernels, inverse - dual @ dual.T * (count - 1) / misfit)
        drift = (logs - start) / _PRIOR_DEVIATION
        half = (classes - 1) / 2
        return half * value + drift @ drift / 2, half * slope + drift / _PRIOR_DEVIATION

    bounds = [(log - 4, log + 4) for log in start]
    found = scipy.optimize.minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 10})
    weights = np.exp(found.x[:-1])
    return (weights / weights.sum()).tolist()
