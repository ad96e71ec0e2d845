"""The multi-label model behind the labeling page: a ridge probe for each class."""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy  # it loads each part on first use

from fewlabel.active_learning.online_model import Examples, Mark, OnlineModel, Proposal
from fewlabel.active_learning.uncertainty import LOGIT_SCALE, PENALTY, MarginUncertainty
from fewlabel.neighbours import unit
from fewlabel.probing.ridge import solve


class OnlineLabeler(OnlineModel):
    """Gives each image any number of classes."""

    def fit(self, examples: Examples) -> bool:
        self._marks = [Mark(name) for name in examples.classes]
        sets = [frozenset(mark.label for mark in marks) for marks in examples.marks.values()]
        if len(set(sets)) < 2 and examples.name_scores is None:
            return False
        rows = np.array(list(examples.marks), int)
        targets = np.array([[name in own for name in examples.classes] for own in sets], np.float32)
        points = np.pad(unit(examples.vectors), [(0, 0), (0, 1)], constant_values=1)
        prior = np.zeros((len(points), len(self._marks)), np.float32)
        if (scores := examples.name_scores) is not None:
            centred = scores - scores.mean(0)
            prior = 0.25 + 0.25 * centred / (centred.std(0) + 1e-9)
        residuals = targets.reshape(len(rows), len(self._marks)) - prior[rows]
        projection = solve(points[rows].T @ points[rows], points[rows].T, PENALTY)
        scores = prior + points @ (projection @ residuals)
        self._chances = _chances(scores)
        # Ridge regression gives its leave-one-out errors in closed form.
        leverages = (points[rows] * projection.T).sum(1, keepdims=True)
        errors = (residuals + prior[rows] - scores[rows]) / (1 - leverages)
        unseen = self._proposals(_chances(residuals + prior[rows] - errors))
        self._held_out = dict(zip(rows.tolist(), unseen, strict=True))
        return True

    def propose(self, rows: Sequence[int]) -> list[Proposal]:
        return self._proposals(self._chances[list(rows)])

    def uncertainty(self, rows: Sequence[int]) -> MarginUncertainty:
        sure = _all_right(self._chances[list(rows)])
        uncertainty = MarginUncertainty(["these labels", "others"], lambda _, chances: chances)
        uncertainty.add_images((), np.column_stack([1 + sure, 1 - sure]) / 2)
        return uncertainty

    def held_out(self) -> Mapping[int, Proposal]:
        return self._held_out

    def _proposals(self, chances: np.ndarray) -> list[Proposal]:
        return [
            Proposal(tuple(self._marks[i] for i in np.flatnonzero(own > 0.5)), sure)
            for own, sure in zip(chances, _all_right(chances).tolist(), strict=True)
        ]


def _chances(scores: np.ndarray) -> np.ndarray:
    return scipy.special.expit(LOGIT_SCALE * (scores - 0.5))


def _all_right(chances: np.ndarray) -> np.ndarray:
    return np.maximum(chances, 1 - chances).prod(1)
