"""Class names as a prior for a linear head, weighted by how well they agree with the labels.

A text-image backbone scores an image against each name, and that score is linear in its features.
The head starts from those scores and learns only what they get wrong, so it stays one layer.
"""

import numpy as np
import scipy  # it loads each part on first use

from fewlabel.probing.feature_weighting import Weighting
from fewlabel.probing.labels import Labels, interleaved
from fewlabel.probing.ridge import solve

Layer = tuple[np.ndarray, np.ndarray]  # weight (classes, D) and bias, on the raw features

_MOST_IMAGES = 500  # that the weights are estimated from
_PENALTY = 0.3
# A strength is the spread of the names' scores, as a multiple of that of one-hot labels.
_STRENGTHS = np.linspace(0, 1.2, 25)
_USUAL_STRENGTH = 0.8
_CHANCE_ALL_USELESS, _CHANCE_ONE_MISLEADS = 0.5, 0.1


def fit_name_prior(
    names: np.ndarray | None, features: np.ndarray, labels: Labels, weighting: Weighting, seed: int
) -> Layer:
    """Return the layer that scores `features` against `names` (classes, D), on the labels' scale.

    A name that the labels contradict gets no weight, and so do all names if most are useless.
    """
    if names is None:
        weight = np.zeros((labels.classes, features.shape[1]), np.float32)
        return weight, np.zeros(labels.classes, np.float32)
    rows = interleaved(labels.ids, seed)[:_MOST_IMAGES]
    features, ids = features[rows], labels.ids[rows]
    mean = features.mean(0)  # some names score high on every image
    weight = _standardised(names, features - mean)
    bias = -weight @ mean
    one_hot = ids[:, None] == np.arange(labels.classes)
    strengths = _expected_strengths(features @ weight.T + bias, one_hot, weighting.apply(features))
    return weight * strengths[:, None], bias * strengths


def zero_shot_prior(names: np.ndarray, pool: np.ndarray) -> Layer:
    """Return the layer that scores images against `names`, where there are no labels at all.

    The scores are not centred: a name that scores high on average may simply fill the pool.
    """
    weight = _USUAL_STRENGTH * _standardised(names, pool)
    return weight, np.zeros(len(names), np.float32)


def _standardised(names: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return weights whose scores of `features` have the spread of one-hot labels.

    Names of fine distinctions score nearly alike, so no one scale would serve all.
    """
    named = np.asarray(names.any(1))
    weight = np.where(named[:, None], names - names[named].mean(0), 0)
    spread = np.sqrt(((features @ weight[named].T) ** 2).mean())
    gain = np.sqrt(len(names) - 1) / len(names) / spread if spread > 1e-6 else 0
    return np.float32(gain) * weight


def _expected_strengths(scores: np.ndarray, one_hot: np.ndarray, scaled: np.ndarray) -> np.ndarray:
    """Return the posterior mean of each name's strength.

    Each class's labels are modelled as its name's scores, times a strength, plus the Gaussian
    process that ridge regression is. The scores saw no label, so even one image a class tells.
    """
    count, classes = one_hot.shape
    scores, targets = scores.astype(np.float64), one_hot - one_hot.mean(0)
    kernel = (scaled @ scaled.T).astype(np.float64)
    inverse = solve(kernel, np.eye(count), _PENALTY)
    agreement, size = ((scores * (inverse @ other)).sum(0) for other in (targets, scores))
    explained = max(agreement.sum(), 0) ** 2 / max(size.sum(), 1e-12)
    total = (targets * (inverse @ targets)).sum()
    noise = max(total - explained, 0.1 * total, 1e-12) / max((count - 1) * (classes - 1), 1)

    # (strengths, classes): the log-odds of the labels if that name holds, against no name.
    strengths = _STRENGTHS[:, None]
    holds = (strengths * agreement - strengths**2 * size / 2) / noise
    holds += np.log(1 - _CHANCE_ONE_MISLEADS)
    either = np.logaddexp(holds, np.log(_CHANCE_ONE_MISLEADS))
    chances = np.full(len(strengths), (1 - _CHANCE_ALL_USELESS) / (len(strengths) - 1))
    chances[0] = _CHANCE_ALL_USELESS
    posterior = scipy.special.softmax(either.sum(1) + np.log(chances))
    return (posterior @ (strengths * np.exp(holds - either))).astype(np.float32)
