"""Weighted ridge regression onto any targets, with each group left out in closed form."""

import numpy as np
import scipy  # it loads each part on first use


class GroupRidge:
    """A regression on centred (N, D) points of about unit length, solved once for all targets."""

    def __init__(
        self, points: np.ndarray, weights: np.ndarray, groups: np.ndarray, penalty: float
    ) -> None:
        self._roots = np.sqrt(weights, dtype=np.float32)[:, None]
        rows = np.hstack([points, np.ones((len(points), 1), np.float32)])  # ones give the bias
        rows *= self._roots
        self._basis = None
        if len(rows) < rows.shape[1]:  # the solution lies in the span of the rows
            self._basis, upper = scipy.linalg.qr(rows.T, mode="economic")
            rows = upper.T
        gram = rows.T @ rows
        gram[np.diag_indices_from(gram)] += max(penalty, 1e-6 * np.trace(gram))
        self._factor = np.linalg.cholesky(gram)
        # The hat matrix is the product of these with their transpose.
        self._whitened = scipy.linalg.solve_triangular(self._factor, rows.T, lower=True).T
        order = np.argsort(groups, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
        self._shared = [rows for rows in members if len(rows) > 1]

    def layer(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weight (outputs, D) and the bias that fit (N, outputs) targets."""
        moments = self._whitened.T @ (targets.astype(np.float32) * self._roots)
        solution = scipy.linalg.solve_triangular(self._factor.T, moments)
        if self._basis is not None:
            solution = self._basis @ solution
        return solution[:-1].T, solution[-1]

    def left_out(self, targets: np.ndarray) -> np.ndarray:
        """Return each row's answers from the regression that did not learn its group."""
        whitened, weighted = self._whitened, targets.astype(np.float32) * self._roots
        residuals = weighted - whitened @ (whitened.T @ weighted)
        errors = residuals / (1 - np.einsum("nd,nd->n", whitened, whitened))[:, None]
        for rows in self._shared:
            own, left = whitened[rows].astype(np.float64), residuals[rows]
            if len(own) <= own.shape[1]:
                errors[rows] = np.linalg.solve(np.eye(len(own)) - own @ own.T, left)
            else:  # the same by Woodbury's identity, in a smaller system
                inner = np.eye(own.shape[1]) - own.T @ own
                errors[rows] = left + own @ np.linalg.solve(inner, own.T @ left)
        return targets - errors / self._roots
