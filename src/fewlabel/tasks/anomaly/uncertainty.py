"""Which images an anomaly detector would gain most from having judged."""

from collections.abc import Sequence

import numpy as np

from fewlabel.active_learning.uncertainty import Uncertainty
from fewlabel.backbones.engines import open_engine
from fewlabel.data.dataset import Sample
from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import Output, predictions
from fewlabel.tasks.anomaly.postprocess import AlarmRule

_NEAR = 0.04  # to the threshold, in score


class AlarmUncertainty(Uncertainty):
    """Images near the threshold count most, and those above it more than those below."""

    def __init__(self, model: Model, device: str) -> None:
        self._model, self._threshold = model, AlarmRule.of(model).threshold
        self._engine = open_engine(model.network, model.manifest.precision, device)
        self._margins: list[float] = []

    def add_images(self, samples: Sequence[Sample], features: np.ndarray) -> None:
        found = predictions(self._model, self._engine, (sample.source for sample in samples))
        self._margins += [(prediction.score or 0) - self._threshold for prediction in found]

    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        margins = np.array(self._margins)
        nearness = np.exp(-((margins / _NEAR) ** 2) / 2)
        return np.maximum(nearness, np.where(margins > 0, 0.5, 0)), np.ones(len(margins))

    def reason(self, row: int) -> str | None:
        if abs(self._margins[row]) < _NEAR:
            return "scores near the threshold"
        return (
            "anomalous: a defect, or a new kind of good image" if self._margins[row] > 0 else None
        )

    def guesses(self, rows: Sequence[int], samples: Sequence[Sample]) -> list[Output | None]:
        found = predictions(self._model, self._engine, (samples[row].source for row in rows))
        return [prediction.output for prediction in found]
