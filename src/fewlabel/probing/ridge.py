"""Ridge regression onto the classes, with the out-of-fold scores that come almost free with it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # it loads each part on first use


@dataclass(frozen=True)
class Ridge:
    """A fitted ridge classifier."""

    weight: np.ndarray  # (classes, D)
    bias: np.ndarray
    out_of_fold: np.ndarray  # (N, classes); NaN where all the images are in one fold

    def scores(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weight.T + self.bias


def fit_ridge(
    features: np.ndarray,
    labels: np.ndarray,
    classes: int,
    penalty: float,
    folds: Sequence[int] | np.ndarray = (),
    prior: np.ndarray | None = None,
) -> Ridge:
    """Fit centred features of about unit length, with the same total weight for every class.

    Given `prior` scores (N, classes), it learns what they get wrong, and is to be added to them.
    """
    counts = np.bincount(labels, minlength=classes)
    roots = np.sqrt(np.median(counts[counts > 0]) / counts[labels]).astype(np.float32)
    # A last feature of ones gives the bias.
    rows = np.hstack([features, np.ones((len(labels), 1), np.float32)])
    rows *= roots[:, None]
    targets = (labels[:, None] == np.arange(classes)).astype(np.float32)
    if prior is not None:
        targets -= prior
    targets *= roots[:, None]
    in_dual = len(rows) <= rows.shape[1]
    gram = rows @ rows.T if in_dual else rows.T @ rows

    def fitted(kept: np.ndarray) -> np.ndarray:
        """Return the (classes, D + 1) solution for the rows in a mask."""
        if in_dual:
            dual = np.zeros((len(rows), classes), np.float32)
            dual[kept] = solve(gram[kept][:, kept], targets[kept], penalty)
            return dual.T @ rows
        left_out = rows[~kept]
        moments = (targets * kept[:, None]).T @ rows
        return solve(gram - left_out.T @ left_out, moments.T, penalty).T

    out_of_fold = np.full((len(labels), classes), np.nan, np.float32)
    for fold in np.unique(folds):
        if not (held := folds == fold).all():
            out_of_fold[held] = rows[held] @ fitted(~held).T / roots[held, None]
    solution = fitted(np.ones(len(labels), bool))
    return Ridge(solution[:, :-1], solution[:, -1], out_of_fold)


def solve(gram: np.ndarray, right: np.ndarray, penalty: float) -> np.ndarray:
    """Solve the ridge system. `gram` is overwritten."""
    # The floor keeps float32's rounding from making the matrix indefinite.
    gram[np.diag_indices_from(gram)] += max(penalty, 1e-6 * np.trace(gram))
    factor = scipy.linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
    return scipy.linalg.cho_solve(factor, right, check_finite=False)
