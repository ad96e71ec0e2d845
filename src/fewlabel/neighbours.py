"""Feature vectors made short, and the nearest of each. Nothing here is n by n."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewlabel.parallel import cores

_MOST_TO_FIT = 4096  # vectors; more do not move the leading axes
_MOST_EXACT = 2_000_000_000  # pairs, up to which comparing them all is faster than an index
_BLOCK = 1 << 23  # similarities held at once


@dataclass(frozen=True)
class Axes:
    """The leading principal components of some vectors."""

    mean: np.ndarray
    directions: np.ndarray  # (D, count), the widest first
    deviations: np.ndarray

    @classmethod
    def fit(cls, vectors: np.ndarray, count: int) -> Self:
        """By a randomised range finder, which needs no import of scikit-learn."""
        sample = np.asarray(vectors[:: 1 + len(vectors) // _MOST_TO_FIT], np.float32)
        mean = sample.mean(0)
        sample = sample - mean
        basis = np.random.default_rng(0).standard_normal((len(sample), count + 16), np.float32)
        for _ in range(2):
            basis = np.linalg.qr(sample @ (sample.T @ basis))[0]
        directions, values, _ = np.linalg.svd(sample.T @ basis, full_matrices=False)
        return cls(mean, directions[:, :count], values[:count] / np.float32(len(sample) ** 0.5))

    def project(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.directions - self.mean @ self.directions


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def nearest(
    points: np.ndarray, count: int, among: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For unit vectors: the rows (N, count) of the nearest, nearest first, and their cosines.

    Without `among`, they are sought among the other points. There may be fewer than `count`.
    """
    own = among is None
    base = points if among is None else among
    count = min(count + own, len(base))
    search = _exact if len(points) * len(base) <= _MOST_EXACT else _approximate
    rows, cosines = search(points, base, count)
    if not own:
        return rows, cosines
    # A point's exact copy may come before the point itself.
    others = np.argsort(rows == np.arange(len(rows))[:, None], axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(rows, others, 1), np.take_along_axis(cosines, others, 1)


def _exact(points: np.ndarray, base: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.empty((len(points), count), np.int64)
    cosines = np.empty((len(points), count), np.float32)
    step = 1 + _BLOCK // max(1, len(base))
    for start in range(0, len(points) * bool(count), step):
        block = points[start : start + step] @ base.T
        best = np.argpartition(block, -count, axis=1)[:, -count:]
        found = np.take_along_axis(block, best, 1)
        order = np.argsort(-found, axis=1, kind="stable")
        rows[start : start + step] = np.take_along_axis(best, order, 1)
        cosines[start : start + step] = np.take_along_axis(found, order, 1)
    return rows, cosines


def _approximate(points: np.ndarray, base: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    from usearch.index import Index

    index = Index(ndim=base.shape[1], metric="cos", dtype="i8", expansion_add=48)
    index.add(np.arange(len(base)), base, threads=1)  # more threads give another graph each time
    found = index.search(points, count, threads=cores())
    return found.keys.astype(np.int64), 1 - found.distances
