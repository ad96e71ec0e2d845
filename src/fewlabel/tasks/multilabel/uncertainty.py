"""How unsure a saved model is of each image's labels."""

from collections.abc import Sequence

import numpy as np

from fewlabel.active_learning.uncertainty import ClassGuess, Uncertainty
from fewlabel.data.dataset import Sample
from fewlabel.runtime.model import Model
from fewlabel.tasks.multilabel.predict import answer_for, scores_of


class LabelUncertainty(Uncertainty):
    """The chance that at least one of an image's labels is answered wrongly."""

    def __init__(self, model: Model, device: str) -> None:
        self._model = model
        self._scores: list[np.ndarray] = []  # of each image

    def add_images(self, samples: Sequence[Sample], features: np.ndarray) -> None:
        self._scores += list(scores_of(self._model, features))

    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        all_right = np.array([np.maximum(s, 1 - s).prod() for s in self._scores])
        return 1 - all_right, np.ones(len(all_right))

    def reason(self, row: int) -> str | None:
        margins = abs(2 * self._scores[row] - 1)
        name = self._model.manifest.classes[margins.argmin()]
        return f"unsure whether it shows {name}" if margins.min() <= 0.5 else None

    def guesses(self, rows: Sequence[int], samples: Sequence[Sample]) -> list[ClassGuess]:
        unsure = self.weights()[0]
        labels = (answer_for(self._model, self._scores[row]).labels for row in rows)
        return [
            ClassGuess(";".join(names) or "[]", float(1 - unsure[row]))
            for row, names in zip(rows, labels, strict=True)
        ]
