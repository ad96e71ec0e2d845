"""Labels that the other labels speak against."""

from typing import NamedTuple

import numpy as np
import scipy  # it loads each part on first use

from fewlabel.runtime.head import softmax

FEWEST_OF_A_CLASS = 4  # labels; with fewer, the others say too little of what it looks like
_PENALTY = 1.0
_LOGIT_SCALE = 10.0  # a ridge's scores lie in about 0..1
_SET_ASIDE = 0.1  # the lead of another class at which a label no longer vouches for others
_WORTH_A_LOOK = 0.1
_RATES = np.geomspace(0.002, 0.4, 24)  # of wrong labels
_LOGIT_SCALES = np.r_[0.02, 0.1, 0.2, np.geomspace(0.4, 3, 9)]
_MOST_SCORES = 100_000  # from which those two are chosen


class LabelError(NamedTuple):
    """A row whose label may be wrong, and its likelier class."""

    row: int
    likely: int
    chance: float  # that the label is wrong


def leave_one_out_logits(points: np.ndarray, ids: np.ndarray, classes: int) -> np.ndarray:
    """Return each point's logits from all other points, but for those that look wrong."""
    counts = np.bincount(ids, minlength=classes)
    weights = (np.median(counts[counts > 0]) / counts[ids]).astype(np.float32)
    rows = np.hstack([points, np.ones((len(ids), 1), np.float32)])
    targets = (ids[:, None] == np.arange(classes)).astype(np.float32)
    scores = _leave_one_out(rows, targets, weights)
    trusted = scores.max(1) - scores[np.arange(len(ids)), ids] < _SET_ASIDE
    # A hard class that lost most of its labels would be doubted all the more.
    trusted |= (2 * np.bincount(ids, trusted, classes) < counts)[ids]
    return _LOGIT_SCALE * _leave_one_out(rows, targets, weights * trusted)


def rank_label_errors(logits: np.ndarray, ids: np.ndarray) -> list[LabelError]:
    """Rank the labels that are worth a look, given logits that did not learn from them.

    A label is taken to be either drawn from those logits or wrong at random. The rate of the
    second kind is fitted, so that a model which is merely unsure accuses nobody.
    """
    others = max(1, logits.shape[1] - 1)

    def belief(logit_scale: float, rows: slice) -> np.ndarray:
        chances = softmax(logit_scale * logits[rows].astype(np.float64))
        return np.take_along_axis(chances, ids[rows, None], 1)[:, 0]

    some = slice(None, None, 1 + logits.size // _MOST_SCORES)
    beliefs = np.array([belief(logit_scale, some) for logit_scale in _LOGIT_SCALES])[:, None]
    rates = _RATES[:, None]
    fits = np.log((1 - rates) * beliefs + rates * (1 - beliefs) / others).sum(2)
    fits += np.log(_RATES) + 50 * np.log1p(-_RATES)  # before any label is seen, about 2%
    # One blatant error among few labels is explained as well by doubting every answer.
    fits -= np.log(_LOGIT_SCALES)[:, None] ** 2
    sharpest, likeliest = np.unravel_index(fits.argmax(), fits.shape)
    own, rate = belief(_LOGIT_SCALES[sharpest], slice(None)), _RATES[likeliest]
    wrong = rate * (1 - own) / others
    chances = wrong / (wrong + (1 - rate) * own)
    best = logits.argmax(1)
    return [
        LabelError(row, int(best[row]), min(0.99, float(chances[row])))
        for row in np.argsort(own, kind="stable").tolist()
        if best[row] != ids[row] and chances[row] >= _WORTH_A_LOOK
    ]


def find_label_errors(points: np.ndarray, ids: np.ndarray, classes: int) -> list[LabelError] | None:
    """Find wrong labels in the classes that have labels enough. None unless two have."""
    common = np.flatnonzero(np.bincount(ids, minlength=classes) >= FEWEST_OF_A_CLASS)
    if len(common) < 2:
        return None
    rows = np.flatnonzero(np.isin(ids, common))
    ids = np.searchsorted(common, ids[rows])
    found = rank_label_errors(leave_one_out_logits(points[rows], ids, len(common)), ids)
    return [
        LabelError(int(rows[row]), int(common[likely]), chance) for row, likely, chance in found
    ]


def _leave_one_out(rows: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a weighted ridge's scores for each row, had it been fitted without that row."""
    weighted = rows * np.sqrt(weights)[:, None]
    gram = weighted.T @ weighted
    gram[np.diag_indices_from(gram)] += max(_PENALTY, 1e-6 * np.trace(gram))
    whitened = scipy.linalg.solve_triangular(np.linalg.cholesky(gram), rows.T, lower=True).T
    scores = whitened @ (whitened.T @ (targets * weights[:, None]))
    leverage = (np.einsum("nd,nd->n", whitened, whitened) * weights)[:, None].clip(max=0.999)
    return (scores - leverage * targets) / (1 - leverage)
