"""Finding the training images whose features are nearest to an image's."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fewlabel.backbones.embedding import Embedder
from fewlabel.data.dataset import Sample
from fewlabel.explaining.training_list import label_text
from fewlabel.neighbours import nearest, unit
from fewlabel.pipeline.budget import Budget
from fewlabel.runtime.model import Model


@dataclass(frozen=True)
class Neighbour:
    """A training image that is near the explained one."""

    sample: Sample = field(repr=False)
    name: str
    label: str  # empty for an unlabeled image
    similarity: float  # the cosine of the standardised features; 1 for the same image

    @property
    def path(self) -> Path | None:
        return self.sample.source if isinstance(self.sample.source, Path) else None

    def as_json(self) -> dict[str, object]:
        path = self.path and str(self.path)
        return {"path": path, "label": self.label, "similarity": self.similarity}


class TrainingIndex:
    """The features of surveyed training images, as many as the budget allows."""

    def __init__(
        self, model: Model, embedder: Embedder, samples: list[Sample], budget: Budget
    ) -> None:
        features = embedder.embed(samples, budget)
        self.samples, self._mean = samples[: len(features)], features.mean(0)
        # The exemplars' scale weighs the features as the classifier does.
        variance = features.var(0)
        even = 1 / np.sqrt(variance + variance.mean() + 1e-12)
        self._scale = model.exemplars.scale if model.exemplars else even
        self._points = self._standardised(features)

    def nearest(self, features: np.ndarray, count: int) -> list[Neighbour]:
        """Return the training images nearest to one vector of features, the nearest first."""
        rows, cosines = nearest(self._standardised(features[None]), count, self._points)
        found = zip((self.samples[row] for row in rows[0]), cosines[0].tolist(), strict=True)
        return [Neighbour(s, s.name, label_text(s), round(cosine, 3)) for s, cosine in found]

    def _standardised(self, features: np.ndarray) -> np.ndarray:
        return unit((features - self._mean) * self._scale).astype(np.float32)
