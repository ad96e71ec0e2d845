"""The classifier behind the labeling page: a ridge probe, which starts from any class names."""

from collections.abc import Mapping, Sequence

import numpy as np

from fewlabel.active_learning.name_uncertainty import GuessesOnly, prior_from_names
from fewlabel.active_learning.online_model import Examples, Mark, OnlineModel, Proposal
from fewlabel.active_learning.uncertainty import LOGIT_SCALE, PENALTY, MarginUncertainty
from fewlabel.neighbours import unit
from fewlabel.probing.ridge import fit_ridge
from fewlabel.runtime.head import softmax

_STAND_INS = 5  # best matches of its name, which stand for a class that has no label yet


class OnlineClassifier(OnlineModel):
    """Gives each image one class."""

    def fit(self, examples: Examples) -> bool:
        self._classes = list(examples.classes)
        index = {name: class_id for class_id, name in enumerate(self._classes)}
        labeled = np.array(list(examples.marks), int)
        rows, ids = labeled, np.array([index[m[0].label] for m in examples.marks.values()], int)
        prior = np.zeros((len(examples.vectors), len(index)), np.float32)
        if examples.name_scores is not None:
            prior = prior_from_names(examples.name_scores, examples.vectors, rows, ids)
            rows, ids = _with_stand_ins(prior, rows, ids)
        if len(set(ids)) < 2:
            return False
        self._has_labels = bool(examples.marks)
        points = unit(examples.vectors)
        folds = np.pad(examples.folds, (0, len(rows) - len(labeled)), constant_values=-1)
        ridge = fit_ridge(points[rows], ids, len(index), PENALTY, folds, prior[rows])
        scores = prior + ridge.scores(points)
        for row, names in examples.rejected.items():
            scores[row, [index[name] for name in names if name in index]] -= 10
        self._chances = softmax(LOGIT_SCALE * scores)
        unseen = softmax(LOGIT_SCALE * (prior[labeled] + ridge.out_of_fold[: len(labeled)]))
        self._held_out = dict(zip(labeled.tolist(), self._proposals(unseen), strict=True))
        return True

    def propose(self, rows: Sequence[int]) -> list[Proposal]:
        return self._proposals(self._chances[list(rows)])

    def uncertainty(self, rows: Sequence[int]) -> MarginUncertainty:
        kind = MarginUncertainty if self._has_labels else GuessesOnly
        uncertainty = kind(self._classes, lambda _, chances: chances)
        uncertainty.add_images((), self._chances[list(rows)])
        return uncertainty

    def held_out(self) -> Mapping[int, Proposal]:
        return self._held_out

    def _proposals(self, chances: np.ndarray) -> list[Proposal]:
        marks = [(Mark(name),) for name in self._classes]
        best = zip(chances.argmax(1).tolist(), chances.max(1).tolist(), strict=True)
        return [Proposal(marks[class_id], confidence) for class_id, confidence in best]


def _with_stand_ins(
    prior: np.ndarray, rows: np.ndarray, ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add pseudo-labels for the classes without a label, which the probe would else rule out."""
    margins = prior - prior.mean(1, keepdims=True)
    guessed = prior.argmax(1)
    guessed[rows] = -1
    for class_id in np.setdiff1d(np.arange(prior.shape[1]), ids):
        own = np.flatnonzero(guessed == class_id)
        best = own[np.argsort(-margins[own, class_id])[:_STAND_INS]]
        rows, ids = np.append(rows, best), np.append(ids, np.full(len(best), class_id))
    return rows, ids
