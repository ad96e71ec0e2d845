"""A calibrated ridge regression for each class, from labels, class names and unlabeled images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # it loads each part on first use

from fewlabel.distributed import from_rank_zero
from fewlabel.probing.feature_weighting import FeatureBlock, fit_weighting
from fewlabel.probing.group_ridge import GroupRidge
from fewlabel.probing.labels import Labels
from fewlabel.probing.pool_filter import near_labels
from fewlabel.probing.ridge import solve
from fewlabel.runtime.head import Head
from fewlabel.tasks.multilabel.calibration import fit_platt
from fewlabel.tasks.multilabel.held_out import strata_of
from fewlabel.tasks.multilabel.predict import sigmoid

_PENALTY = 0.15
# A name's strength is what one standard deviation of its scores adds to a label of 0 or 1.
_STRENGTHS = np.linspace(0, 0.45, 19)
_CHANCE_USELESS = 0.5
_MOST_FOR_NAMES = 500  # images
_UNSEEN_STRENGTH, _UNSEEN_SHARE = 0.3, 0.25  # of a class that has only its name
_POOL_WEIGHT, _POOL_AS_IMAGES = 0.1, 50  # of a pool's image; all weigh as the labels, or as these
_POOL_ROUNDS, _POOL_SLOPE = 2, 20


@dataclass(frozen=True)
class LabelProbe:
    """A head, and what was found in fitting it."""

    head: Head
    left_out: np.ndarray  # (N, classes): each image's probabilities, had its group not been learned
    taught: np.ndarray  # a mask of the pool's images that it learned from


@from_rank_zero
def fit_label_probe(
    features: np.ndarray,
    truths: np.ndarray,
    groups: np.ndarray,
    blocks: Sequence[FeatureBlock],
    names: np.ndarray | None = None,
    pool: np.ndarray | None = None,
) -> LabelProbe:
    """Fit (N, classes) `truths`. A class that no image has is learned from its row of `names`."""
    count, is_seen = len(features), truths.any(0)
    pool = features[:0] if pool is None else pool
    sample = features if count > 1 or not len(pool) else pool
    weighting = fit_weighting(sample, np.zeros(len(sample), int), blocks, 0)
    taught = np.ones(len(pool), bool)
    if len(pool) and count and (is_seen.all() or names is None):
        labels = Labels(strata_of(truths), groups, truths.shape[1] + 1)
        taught = near_labels(features, labels, pool, weighting, 0)
    images = np.vstack([features, pool[taught]]) if taught.any() else features
    points = weighting.apply(images)
    weight, bias = _name_prior(names, images, points[:count], truths)
    prior = images @ weight.T + bias

    # Where a class has only its name, the labels say nothing of it.
    is_told = is_seen | ~weight.any(1)
    errors = np.where(is_told, truths - prior[:count], 0)
    # More images bring more mislabeled and odd ones, which must not be fitted exactly.
    penalty = _PENALTY * np.clip(count / 100, 1, 50) ** 0.25

    def fitted(ridge: GroupRidge, errors: np.ndarray) -> LabelProbe:
        left_out = prior[:count] + ridge.left_out(errors)[:count]
        slopes, midpoints = fit_platt(np.where(is_seen, left_out, np.nan), truths)
        own_weight, own_bias = weighting.fold_into(*ridge.layer(errors))
        layer = (own_weight + weight) * slopes[:, None], (own_bias + bias - midpoints) * slopes
        head = Head(((layer[0].astype(np.float32), layer[1].astype(np.float32)),))
        return LabelProbe(head, sigmoid(slopes * (left_out - midpoints)), taught)

    scores = prior[count:]
    if count:
        ridge = GroupRidge(points[:count], np.ones(count), groups, penalty)
        teacher = fitted(ridge, errors)
        if not taught.any():
            return teacher
        scores = scores + Head((ridge.layer(errors),)).logits(points[count:])
        shares = sigmoid(teacher.head.logits(images[count:])).mean(0)
    else:
        shares = (scores > 0.5).mean(0)

    # Each of the pool's images is labeled again by all the others, so none confirms itself.
    share = min(_POOL_WEIGHT, max(count, _POOL_AS_IMAGES) / len(scores))
    weights = np.r_[np.ones(count), np.full(len(scores), share)]
    singles = groups.max(initial=0) + 1 + np.arange(len(scores))
    ridge = GroupRidge(points, weights, np.r_[groups, singles], penalty)
    for _ in range(_POOL_ROUNDS):
        # Ridge regression shrinks rare classes, so each keeps the share that it had.
        cuts = [np.quantile(s, 1 - share) for s, share in zip(scores.T, shares, strict=True)]
        joined = np.vstack([errors, sigmoid(_POOL_SLOPE * (scores - cuts)) - prior[count:]])
        scores = (prior + ridge.left_out(joined))[count:]
    return fitted(ridge, joined)


def _name_prior(
    names: np.ndarray | None, images: np.ndarray, labeled: np.ndarray, truths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the layer that gives each class its share of the images, moved by its name's score."""
    shares = truths.sum(0) / max(len(truths), 1)
    if names is None:
        return np.zeros((truths.shape[1], images.shape[1]), np.float32), shares
    # Some images score high on every name. Taking all of that off would make the names exclusive.
    named = np.asarray(names.any(1))
    names = np.where(named[:, None], names - names[named].mean(0) / 2, 0)
    scores = images @ names.T
    mean, spread = scores.mean(0), scores.std(0) + 1e-6
    strengths, is_seen = np.full(len(names), _UNSEEN_STRENGTH), truths.any(0)
    if is_seen.any():
        rows = np.arange(0, len(truths), 1 + len(truths) // _MOST_FOR_NAMES)
        found = _strengths((scores[rows] - mean) / spread, truths[rows] - shares, labeled[rows])
        strengths = np.where(is_seen, found, strengths)
    gains = strengths / spread
    shares = np.where(is_seen | ~named, shares, _UNSEEN_SHARE)
    return (names * gains[:, None]).astype(np.float32), shares - gains * mean


def _strengths(scores: np.ndarray, targets: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the posterior mean of each name's strength, under the ridge's Gaussian process."""
    inverse = solve((points @ points.T + 1).astype(np.float64), np.eye(len(points)), _PENALTY)
    agreement, size, total = (
        (a * (inverse @ b)).sum(0)
        for a, b in ((scores, targets), (scores, scores), (targets, targets))
    )
    grid = _STRENGTHS[:, None]
    misfit = np.maximum(total - 2 * grid * agreement + grid**2 * size, 1e-9)
    chances = np.full(len(grid), (1 - _CHANCE_USELESS) / (len(grid) - 1))
    chances[0] = _CHANCE_USELESS
    logs = np.log(chances)[:, None] - (len(points) - 1) / 2 * np.log(misfit)
    return _STRENGTHS @ scipy.special.softmax(logs, axis=0)
