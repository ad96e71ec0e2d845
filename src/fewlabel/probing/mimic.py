"""A linear head that mimics a teacher's logits, and the confidence from which it may answer."""

from dataclasses import dataclass

import numpy as np
import scipy  # it loads each part on first use

from fewlabel.distributed import from_rank_zero
from fewlabel.probing.feature_weighting import Weighting
from fewlabel.probing.ridge import solve
from fewlabel.runtime.head import Head, softmax

_PENALTY = 0.15


@dataclass(frozen=True)
class Mimic:
    """A head, and its leave-one-group-out probabilities for the training images."""

    head: Head
    held_out: np.ndarray


@from_rank_zero
def fit_mimic(
    features: np.ndarray, logits: np.ndarray, groups: np.ndarray, weighting: Weighting
) -> Mimic:
    """Fit by ridge regression onto the teacher's logits, then scale to its probabilities."""
    targets = logits - logits.mean(1, keepdims=True)
    rows = weighting.apply(features)
    # The added 1 is a constant feature, which gives the bias.
    inverse = solve(rows @ rows.T + 1, np.eye(len(rows), dtype=np.float32), _PENALTY)
    dual, held_out = inverse @ targets, targets.copy()
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)
        held_out[own] -= np.linalg.solve(inverse[np.ix_(own, own)], dual[own])

    teacher = softmax(logits)

    def cross_entropy(scale: float) -> float:
        return -float((teacher * scipy.special.log_softmax(scale * held_out, axis=1)).sum())

    scale = float(scipy.optimize.minimize_scalar(cross_entropy, bounds=(0, 4)).x)
    layer = weighting.fold_into(scale * dual.T @ rows, scale * dual.sum(0))
    return Mimic(Head((layer,)), softmax(scale * held_out))


def confidence_threshold(student: np.ndarray, teacher: np.ndarray, tolerance: float) -> float:
    """Return the lowest confidence from which the student's answers cost at most `tolerance`.

    Both are probabilities for the same images. By the teacher's own, another answer is less
    likely to be right, and that difference is its cost in accuracy. The tolerance holds for the
    mean over the images and for that over the classes, so that no rare class is given up.
    """
    best, confidences = teacher.argmax(1), student.max(1)
    costs = teacher.max(1) - teacher[np.arange(len(best)), student.argmax(1)]
    counts = np.bincount(best)
    order = np.argsort(-confidences)
    over_images = costs[order].cumsum() / len(best)
    over_classes = (costs / counts[best])[order].cumsum() / np.count_nonzero(counts)
    refused = confidences[order][np.maximum(over_images, over_classes) > tolerance]
    # The margin is for rounding, and keeps out the images that tie with the first one refused.
    return float(refused[0]) + 1e-6 if len(refused) else 0.0
