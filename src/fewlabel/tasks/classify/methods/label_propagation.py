"""Label propagation and plain pseudo-labeling, as self-training on frozen features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from fewlabel.distributed import from_rank_zero
from fewlabel.neighbours import PrincipalComponents, nearest, unit
from fewlabel.pipeline.self_training import class_thresholds
from fewlabel.probing.feature_weighting import FeatureBlock, fit_weighting
from fewlabel.probing.labels import Labels
from fewlabel.probing.probe import HeadKind, with_hidden_layer
from fewlabel.probing.ridge import solve
from fewlabel.runtime.head import Head, softmax

_FEWEST_AXES, _MOST_AXES, _GRAPH_AXES = 256, 1024, 128
_NEIGHBOURS = 7
_LABEL_WEIGHT = 5  # of a person's label, against a pseudo-label
_PENALTY, _SHARPNESS, _RARITY = 0.5, 9, 0.3
_BOLDNESS = 1.6  # a teacher's answers spread better when they are surer than they should be
_LEAST_REACH = 0.1  # of that of a typical labeled image
_LEAST_AGREEMENT = 0.7
_EVENING = 0.3  # 1 would force the classes to be even, which real pools are not
_BAR, _FLOOR = 0.9, 0.5
_ROWS = 65_536  # at a time


@dataclass(frozen=True)
class PoolTargets:
    """What a teacher says of each image of the pool."""

    probabilities: np.ndarray  # (pool, classes)
    confidences: np.ndarray
    taught: np.ndarray  # the others are unsure, or of none of the classes


class PseudoLabeling:
    """The confident images join the labels, and the head is fitted again."""

    def __init__(
        self,
        features: np.ndarray,
        labels: Labels,
        pool: np.ndarray,
        blocks: Sequence[FeatureBlock],
        kind: HeadKind,
        seed: int,
    ) -> None:
        self._labels, self._pool, self._kind, self._seed = labels, pool, kind, seed
        self._weighting = fit_weighting(features, labels.ids, blocks, seed)
        count = np.clip(max(4 * labels.classes, len(labels) // 2), _FEWEST_AXES, _MOST_AXES)
        sample = np.vstack([each[:: 1 + len(each) // 4096] for each in (features, pool)])
        self._axes = PrincipalComponents.fit(self._weighting.apply(sample), int(count))
        weight, bias = self._on_features(np.eye(self._axes.directions.shape[1]), 0)
        # The labeled images, then the pool, with a last column of ones for the bias.
        self._points = np.ones((len(features) + len(pool), len(weight) + 1), np.float32)
        np.matmul(features, weight.T, out=self._points[: len(features), :-1])
        np.matmul(pool, weight.T, out=self._points[len(features) :, :-1])
        self._points[:, :-1] += bias

    def targets(self, teacher: Head) -> PoolTargets | None:
        probabilities = teacher.probabilities(self._pool)
        sure = confident(probabilities) & self._belongs
        hard = self._one_hot(probabilities.argmax(1))
        return PoolTargets(hard, probabilities.max(1), sure) if sure.any() else None

    def student(self, targets: PoolTargets, number: int) -> Head:
        labels = self._labels
        goals = np.vstack([self._one_hot(labels.ids), targets.probabilities])
        ids = goals.argmax(1)
        weights = np.concatenate([np.full(len(labels), _LABEL_WEIGHT), targets.taught])
        counts = np.maximum(1, np.bincount(ids, weights, labels.classes))
        weights = (weights * (counts.mean() / counts)[ids]).astype(np.float32)
        gram, moments = 0, 0
        for start in range(0, len(ids), _ROWS):
            block = slice(start, start + _ROWS)
            weighted = self._points[block].T * weights[block]
            gram, moments = gram + weighted @ self._points[block], moments + weighted @ goals[block]
        solution = _SHARPNESS * solve(np.asarray(gram), np.asarray(moments), _PENALTY).T
        bias = solution[:, -1] + _RARITY * np.log(counts.max() / counts)
        linear = Head((self._on_features(solution[:, :-1], bias),))
        return linear if self._kind == "linear" else self._with_hidden_layer(linear, targets.taught)

    def _with_hidden_layer(self, linear: Head, taught: np.ndarray) -> Head:
        """It would learn wrong pseudo-labels by heart, so it learns those of the linear head."""
        labels = self._labels
        ids = np.append(labels.ids, linear.logits(self._pool).argmax(1))
        rows = np.repeat(
            np.arange(len(ids)), np.append(np.full(len(labels), _LABEL_WEIGHT), taught)
        )
        points, labels = self._points[rows, :-1], Labels(ids[rows], rows, labels.classes)
        hidden, last = with_hidden_layer(points, labels, self._seed)
        return Head((self._on_features(*hidden), last))

    def _one_hot(self, ids: np.ndarray) -> np.ndarray:
        return (ids[:, None] == np.arange(self._labels.classes)).astype(np.float32)

    def _on_features(
        self, weight: np.ndarray, bias: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        """A layer on the axes as one on the raw features."""
        weight = weight @ self._axes.directions.T
        return self._weighting.fold_into(weight, bias - weight @ self._axes.mean)

    @cached_property
    def _graph(self) -> scipy.sparse.csr_array:
        """Each image is tied to its nearest, more loosely the farther they are."""
        deviations = self._axes.deviations[:_GRAPH_AXES]
        # Half-way whitening, so that the few widest axes do not decide everything.
        scales = (deviations + 0.01 * deviations[0] + 1e-12) ** -0.5
        rows, cosines = nearest(unit(self._points[:, : len(scales)] * scales), _NEIGHBOURS)
        distances = np.maximum(1 - cosines, 0)
        ties = np.exp(-2 * distances / np.maximum(distances.max(1, keepdims=True), 1e-6))
        starts = np.arange(len(rows) + 1) * rows.shape[1]
        graph = scipy.sparse.csr_array((ties.ravel(), rows.ravel(), starts), (len(rows),) * 2)
        return (graph + graph.T).astype(np.float32)

    @cached_property
    def _belongs(self) -> np.ndarray:
        """Pictures of none of the classes lie where a walk on the graph meets no label.

        How many labels it should meet is learned from the labeled images, a quarter at a time.
        """
        count = len(self._labels)
        own = np.arange(count), np.unique(self._labels.groups, return_inverse=True)[1] % 4
        marks = np.zeros((len(self._points), 4), np.float32)
        marks[own] = 1
        walk = scipy.sparse.diags_array(1 / self._graph.sum(1)) @ self._graph
        reach = _diffused(walk, marks, keep_going=0.95, steps=20)
        usual = np.median(reach[:count].sum(1) - reach[own])
        return reach[count:].sum(1) > _LEAST_REACH * usual


class LabelPropagation(PseudoLabeling):
    """The labels and the teacher's answers flow along the graph, so neighbours correct it."""

    def targets(self, teacher: Head) -> PoolTargets | None:
        if not (belongs := self._belongs).any():
            return None
        answers = softmax(_BOLDNESS * teacher.logits(self._pool)) * belongs[:, None]
        seeds = np.vstack([_LABEL_WEIGHT * self._one_hot(self._labels.ids), answers])
        scale = scipy.sparse.diags_array(self._graph.sum(1) ** -0.5)
        votes = _diffused(scale @ self._graph @ scale, seeds, keep_going=0.7, steps=10)
        shares = _normalized(_normalized(votes[len(self._labels) :] + 1e-12) ** 2.5)
        shares[belongs] = _evened(shares[belongs])
        taught = belongs & (shares.max(1) >= _LEAST_AGREEMENT)
        return PoolTargets(shares, shares.max(1), taught) if taught.any() else None


def confident(probabilities: np.ndarray) -> np.ndarray:
    """Mark the rows that pass the threshold of their class."""
    ids, confidences = probabilities.argmax(1), probabilities.max(1)
    thresholds = class_thresholds(confidences, ids, probabilities.shape[1], _BAR, _FLOOR)
    return confidences >= thresholds[ids]


@from_rank_zero
def _diffused(
    step: scipy.sparse.csr_array, seeds: np.ndarray, keep_going: float, steps: int
) -> np.ndarray:
    values, restart = seeds, (1 - keep_going) * seeds
    for _ in range(steps):
        values = keep_going * (step @ values) + restart
    return values


def _evened(shares: np.ndarray) -> np.ndarray:
    """A nudge towards even classes: Sinkhorn's iteration with a soft constraint."""
    boosts = np.ones(shares.shape[1], np.float32)
    for _ in range(8):
        sizes = _normalized(shares * boosts).mean(0) * len(boosts)
        boosts = (boosts / (sizes + 1e-3)) ** _EVENING
    return _normalized(shares * boosts)


def _normalized(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(1, keepdims=True)
