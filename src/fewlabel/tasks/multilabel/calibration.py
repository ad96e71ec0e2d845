"""Platt scaling for each class, and the threshold that each then gets."""

from collections.abc import Mapping

import numpy as np
import scipy  # it loads each part on first use

from fewlabel.probing.recall import fit_recall_target
from fewlabel.tasks.multilabel.held_out import LabelPredictions
from fewlabel.tasks.multilabel.postprocess import LabelThresholds
from fewlabel.tasks.multilabel.predict import sigmoid

# A ridge's scores lie in about 0..1. These hold until a class's own labels say otherwise.
_MIDPOINT, _SLOPE = 0.45, 9.0
_DEVIATIONS = np.array([[0.35], [0.1]])  # of the slope's logarithm, and of the midpoint
_LOWEST_THRESHOLD = 0.1


def fit_platt(scores: np.ndarray, truths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's slope and midpoint, from (N, classes) held-out scores. NaN is skipped."""
    known, scores = ~np.isnan(scores), np.nan_to_num(scores).astype(np.float64)
    start = np.repeat([[np.log(_SLOPE)], [_MIDPOINT]], scores.shape[1], axis=1)

    def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
        log_slopes, midpoints = start + steps.reshape(2, -1) * _DEVIATIONS
        logits = np.exp(log_slopes) * (scores - midpoints)
        errors = known * (sigmoid(logits) - truths)
        gradient = np.stack([(errors * logits).sum(0), -errors.sum(0) * np.exp(log_slopes)])
        value = (known * (np.logaddexp(0, logits) - truths * logits)).sum() + steps @ steps / 2
        return value, (gradient * _DEVIATIONS).ravel() + steps

    limits = scipy.optimize.Bounds(-8, 8)
    found = scipy.optimize.minimize(loss, np.zeros(start.size), jac=True, bounds=limits).x
    log_slopes, midpoints = start + found.reshape(2, -1) * _DEVIATIONS
    return np.exp(log_slopes), midpoints


def fit_thresholds(held: LabelPredictions, recall: Mapping[int, float]) -> LabelThresholds:
    """Give each class the threshold of its recall target, or else that of the best expected F1.

    For calibrated scores that is half of the best F1 (Lipton et al., 2014). Few images tell it
    far better than a search among thresholds does.
    """
    ranked = -np.sort(-held.scores, axis=0)
    expected = 2 * ranked.cumsum(0) / (np.arange(1, len(held) + 1)[:, None] + ranked.sum(0))
    halves = expected.max(0) / 2 if held else np.full(len(held.classes), 0.5)
    thresholds, targets = np.maximum(halves, _LOWEST_THRESHOLD).round(2).tolist(), []
    for class_id, share in recall.items():
        scores, own = held.scores[:, class_id], held.truths[:, class_id]
        usual = thresholds[class_id]
        target = fit_recall_target(scores[own], held.subset.groups[own], class_id, share, usual)
        thresholds[class_id] = target.threshold
        if not own.all():
            alarms = [float((scores[~own] >= each).mean()) for each in (target.threshold, usual)]
            costs = {"false_alarms": alarms[0], "usual_false_alarms": alarms[1]}
            target = target.model_copy(update=costs)
        targets.append(target)
    return LabelThresholds(thresholds=tuple(thresholds), recall_targets=tuple(targets))
