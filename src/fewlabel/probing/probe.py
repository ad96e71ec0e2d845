"""A head on frozen features."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fewlabel.distributed import from_rank_zero
from fewlabel.probing.calibration import calibrate
from fewlabel.probing.feature_weighting import FeatureBlock, Weighting, fit_weighting
from fewlabel.probing.labels import Labels
from fewlabel.probing.name_prior import fit_name_prior
from fewlabel.probing.ridge import fit_ridge
from fewlabel.runtime.head import Head

HeadKind = Literal["linear", "hidden"]

_RIDGE_LOGIT_SCALE = 11.0  # its scores lie in about 0..1
HIDDEN_UNITS = 256


@dataclass(frozen=True)
class Probe:
    """A fitted head, with its out-of-fold logits and its feature weighting."""

    head: Head
    # (N, classes) logits from linear heads that saw neither the image nor its group. The scaling
    # saw every label, so they guide choices but give no score. NaN where there can be none.
    out_of_fold: np.ndarray
    weighting: Weighting


@from_rank_zero
def fit_probe(
    features: np.ndarray,
    labels: Labels,
    blocks: Sequence[FeatureBlock],
    kind: HeadKind,
    seed: int,
    names: np.ndarray | None = None,
) -> Probe:
    """Fit a calibrated head on frozen features.

    A linear one starts from the vectors of the class `names`, as far as the labels agree with them.
    """
    weighting = fit_weighting(features, labels.ids, blocks, seed)
    scaled = weighting.apply(features)
    folds = labels.folds(seed)
    # More images bring more mislabeled and odd ones, which must not be fitted exactly.
    penalty = float(np.clip(0.15 * (len(labels) / 100) ** 0.25, 0.1, 0.4))
    name_weight, name_bias = fit_name_prior(names, features, labels, weighting, seed)
    prior = features @ name_weight.T + name_bias
    ridge = fit_ridge(scaled, labels.ids, labels.classes, penalty, folds, prior)
    scores, fair = ridge.out_of_fold + prior, labels.learnable(folds)
    calibration = calibrate(scores[fair], labels.ids[fair], labels.counts, _RIDGE_LOGIT_SCALE)
    out_of_fold = np.where(fair[:, None], calibration.apply(scores), np.nan)
    if kind == "hidden":
        first, last = _hidden_head(scaled, labels, folds, seed)
        return Probe(Head((weighting.fold_into(*first), last)), out_of_fold, weighting)
    weight, bias = weighting.fold_into(ridge.weight, ridge.bias)
    layer = calibration.logit_scale * (weight + name_weight), calibration.apply(bias + name_bias)
    return Probe(Head((layer,)), out_of_fold, weighting)


@from_rank_zero
def cross_validate(
    fit: Callable[[np.ndarray], Head],
    features: np.ndarray,
    classes: int,
    folds: Iterable[tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """Return each row's logits from a head that was `fit` without its fold, or NaN."""
    logits = np.full((len(features), classes), np.nan, np.float32)
    for learned, scored in folds:
        logits[scored] = fit(learned).logits(features[scored])
    return logits


def _hidden_head(
    scaled: np.ndarray, labels: Labels, folds: np.ndarray, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    hidden, (weight, bias) = with_hidden_layer(scaled, labels, seed)
    halves = folds % 2
    fair = labels.learnable(halves)
    if labels.counts.max() > 2 * labels.counts.min() and fair.any():  # even classes need no care
        scores = np.zeros((len(labels), labels.classes), np.float32)
        for held in (halves == half for half in np.unique(halves[fair])):
            layers = with_hidden_layer(scaled[~held], labels[~held], seed)
            scores[held] = Head(tuple(layers)).logits(scaled[held])
        calibration = calibrate(scores[fair], labels.ids[fair], labels.counts, 1.0)
        weight, bias = calibration.logit_scale * weight, calibration.apply(bias)
    return [hidden, (weight, bias)]


@from_rank_zero
def with_hidden_layer(
    scaled: np.ndarray, labels: Labels, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Fit a perceptron with one hidden layer, and return its two layers."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    gain = np.float32(np.sqrt(scaled.shape[1]) / 4)
    rows = labels.evened(power=1.0)
    batch = min(128, len(rows))
    epochs = max(2, min(60, 400 * batch // len(rows)))
    network = MLPClassifier(
        (HIDDEN_UNITS,), alpha=0.05, batch_size=batch, max_iter=epochs, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(scaled[rows] * gain, labels.ids[rows])
    (hidden, output), (hidden_bias, output_bias) = network.coefs_, network.intercepts_
    weight = np.zeros((labels.classes, HIDDEN_UNITS), np.float32)
    bias = np.full(labels.classes, -30, np.float32)  # for a class that these images lack
    # For two classes scikit-learn has one output, the second class's.
    bias[network.classes_] = 0
    learned = network.classes_[-output.shape[1] :]
    weight[learned], bias[learned] = output.T, output_bias
    return [(hidden.T * gain, hidden_bias), (weight, bias)]
