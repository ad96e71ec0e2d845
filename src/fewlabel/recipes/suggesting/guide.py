"""The model that the next labels should improve."""

from collections.abc import Sequence

import numpy as np

from fewlabel.choosing.doubts import BoxDoubts, ClassDoubts
from fewlabel.data.dataset import Sample
from fewlabel.recipes.suggesting.candidates import has_features
from fewlabel.runtime.engine import Engine
from fewlabel.runtime.manifest import Suppression
from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import predictions
from fewlabel.store.engines import engine_for

_FAINT = 0.5  # of a detector's threshold: boxes down to it count as doubts


class Guide:
    """A model, and what it makes of the images so far."""

    def __init__(self, model: Model, device: str) -> None:
        manifest = model.manifest
        self.model = model
        self.engine: Engine | None = None  # where its head reads the candidates' features
        if not has_features(model):
            self.engine = engine_for(model.network, manifest.precision, device)
        self.doubts = (BoxDoubts if manifest.task == "detect" else ClassDoubts)(manifest.classes)

    def look_at(self, samples: Sequence[Sample], features: np.ndarray) -> None:
        model, doubts, sources = self.model, self.doubts, (sample.source for sample in samples)
        if isinstance(doubts, BoxDoubts):
            assert self.engine
            faint = _FAINT * (model.manifest.suppression or Suppression()).threshold
            for prediction in predictions(model, self.engine, sources, faint):
                boxes = prediction.detections or ()
                doubts.add([box.class_id for box in boxes], [box.confidence for box in boxes])
        elif self.engine:
            blank = np.zeros(len(doubts.classes))
            for prediction in predictions(model, self.engine, sources):
                found = prediction.probabilities
                doubts.add((blank if found is None else found)[None])
        else:
            assert model.head
            doubts.add(model.head.probabilities(features))
