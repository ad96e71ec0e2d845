"""New rows for a head whose old rows stay as they are, so old classes keep their order."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy  # it loads each part on first use

from fewlabel.probing.feature_weighting import FeatureBlock, fit_weighting
from fewlabel.runtime.head import Head

OLD, UNSURE = -1, -2  # beside the new classes, which count from 0

_PENALTY = 0.002
_OLD_WEIGHT = 2  # of all the old classes together, against one new class
_OVERCONFIDENCE = 2.0  # by which a head's logits are too high for the images that it learned
_SURE = 0.7


@dataclass(frozen=True)
class NewClassTraining:
    """Self-training of new classes on labeled images, the old model's exemplars and a pool."""

    old: Head
    features: np.ndarray
    blocks: list[FeatureBlock]
    ids: np.ndarray  # `OLD` or a new class; `UNSURE` for the pool
    learned: np.ndarray  # the rows that the old head was fitted on
    new_classes: int

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(
            self, features=self.features[rows], ids=self.ids[rows], learned=self.learned[rows]
        )

    def targets(self, teacher: Head) -> np.ndarray:
        """Pseudo-label the pool, which may hold new classes that the old model cannot know."""
        in_pool = self.ids == UNSURE
        if teacher is self.old:
            return self.ids if (self.ids == OLD).any() else np.where(in_pool, OLD, self.ids)
        chances = teacher.probabilities(self.features)
        old, new = np.split(chances, [-self.new_classes], axis=1)
        chances = np.column_stack([old.sum(1), new])
        return np.where(in_pool & (chances.max(1) >= _SURE), chances.argmax(1) - 1, self.ids)

    def student(self, targets: np.ndarray, number: int) -> Head:
        """Fit a logistic regression, with the old classes as one rival whose logit is fixed."""
        *earlier, (weight, bias) = self.old.layers
        rows = targets != UNSURE
        points, ids = self.features[rows], targets[rows] + 1
        if earlier:
            points = np.maximum(Head(tuple(earlier)).logits(points), 0)
        rival = (
            scipy.special.logsumexp(points @ weight.T + bias, axis=1)
            - _OVERCONFIDENCE * self.learned[rows]
        )
        blocks = [FeatureBlock(points.shape[1])] if earlier else self.blocks
        weighting = fit_weighting(points, ids, blocks, 0)
        points = weighting.apply(points)
        counts = np.bincount(ids, minlength=1 + self.new_classes)
        goals = ids[:, None] == np.arange(1 + self.new_classes)
        # A pool that was all taken for old has wrong labels, which must not be fitted.
        is_guesswork = number == 0 and not (self.ids == OLD).any()
        penalty, old_weight = (20 * _PENALTY, 1) if is_guesswork else (_PENALTY, _OLD_WEIGHT)
        weights = 10 * np.where(ids == 0, old_weight, 1) / counts[ids]

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            layer = flat.reshape(self.new_classes, -1).astype(np.float32)
            logs = scipy.special.log_softmax(
                np.column_stack([rival, points @ layer[:, 1:].T + layer[:, 0]]), 1
            )
            slopes = ((np.exp(logs) - goals) * weights[:, None])[:, 1:].T.astype(np.float32)
            value = -weights @ logs[goals] + penalty * (layer[:, 1:] ** 2).sum() / 2
            slope = np.column_stack([slopes.sum(1), slopes @ points + penalty * layer[:, 1:]])
            return value, slope.ravel().astype(np.float64)

        start = np.zeros((self.new_classes, 1 + points.shape[1]))
        start[:, 0] = rival.mean()
        found = scipy.optimize.minimize(
            loss, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 60}
        )
        layer = found.x.reshape(start.shape)
        new_weight, new_bias = weighting.fold_into(layer[:, 1:], layer[:, 0])
        return Head((*earlier, (np.vstack([weight, new_weight]), np.append(bias, new_bias))))
