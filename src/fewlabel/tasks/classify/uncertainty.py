"""How unsure a saved classifier is of each image: the margin between its two best classes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fewlabel.active_learning.uncertainty import MarginUncertainty, Uncertainty
from fewlabel.backbones.engines import open_engine
from fewlabel.data.dataset import Sample
from fewlabel.runtime.engine import Engine
from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import predictions
from fewlabel.tasks.classify.predict import ClassAnswer


class ClassifierUncertainty(MarginUncertainty, Uncertainty):
    def __init__(self, model: Model, device: str) -> None:
        super().__init__(model.manifest.classes)
        self._model, self._device = model, device

    def add_images(self, samples: Sequence[Sample], features: np.ndarray) -> None:
        if head := self._model.head:
            self.add(head.probabilities(features))
            return
        for prediction in predictions(self._model, self._engine, (s.source for s in samples)):
            found = prediction.probabilities
            self.add((np.zeros(len(self.classes)) if found is None else found)[None])

    def guesses(self, rows: Sequence[int], samples: Sequence[Sample]) -> list[ClassAnswer]:
        return [
            ClassAnswer(name, sure, self.classes.index(name))
            for name, sure in map(self.guess, rows)
        ]

    @cached_property
    def _engine(self) -> Engine:
        return open_engine(self._model.network, self._model.manifest.precision, self._device)
