"""How unsure a saved classifier is of each image."""

from collections.abc import Sequence

import numpy as np

from fewlabel.active_learning.uncertainty import MarginUncertainty
from fewlabel.backbones.engines import open_engine
from fewlabel.data.dataset import Sample
from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import predictions


def classifier_uncertainty(model: Model, device: str) -> MarginUncertainty:
    """Apply the model's head to the pool's features, or run the whole network if it has none."""
    classes = model.manifest.classes
    if head := model.head:
        return MarginUncertainty(classes, lambda _, features: head.probabilities(features))
    engine = open_engine(model.network, model.manifest.precision, device)

    def predict(samples: Sequence[Sample], features: np.ndarray) -> np.ndarray:
        probabilities = np.zeros((len(samples), len(classes)))
        for row, answer in enumerate(predictions(model, engine, (s.source for s in samples))):
            if answer.error is None:
                probabilities[row] = answer.probabilities
        return probabilities

    return MarginUncertainty(classes, predict)
