"""Asking any classifier, with a head of ours or imported whole, for its answers."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewlabel.backbones.embedding import Embedder
from fewlabel.data.dataset import Sample
from fewlabel.errors import FewlabelError
from fewlabel.progress import track
from fewlabel.recipes.classifiers.candidate import probabilities_of
from fewlabel.recipes.classifiers.judging import FEWEST_SCORED
from fewlabel.recipes.costs import Cost
from fewlabel.runtime.engine import Engine
from fewlabel.runtime.manifest import Precision
from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import predictions
from fewlabel.store.engines import engine_for
from fewlabel.store.modules import layers_of


@dataclass(frozen=True)
class Answering:
    model: Model
    precision: Precision
    device: str

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.model.network, self.precision, self.device)

    @cached_property
    def engine(self) -> Engine:
        if self.model.head:
            return self.embedder.engine
        return engine_for(self.model.network, self.model.manifest.precision, self.device)

    @cached_property
    def seconds(self) -> float:
        """For one image, on the reference machine."""
        cost = Cost.of(self.model.network)
        if self.model.head:
            return cost.embed
        work = sum(layer.multiply_adds for layer in layers_of(self.model.network))
        return 2 * replace(cost, multiply_adds=work).embed  # Darknet's run in float32

    def probabilities(self, samples: Sequence[Sample], deadline: float) -> np.ndarray:
        """For the samples, or for as many as the deadline allows."""
        if head := self.model.head:
            return probabilities_of(self.embedder, head, samples, deadline, FEWEST_SCORED)
        rows = []
        answers = predictions(self.model, self.engine, (sample.source for sample in samples))
        for sample, answer in zip(samples, track(answers, "Asking", len(samples)), strict=True):
            if answer.probabilities is None:
                raise FewlabelError(f"the teacher cannot read {sample.name}: {answer.error}")
            rows.append(answer.probabilities)
            if len(rows) >= FEWEST_SCORED and time.monotonic() > deadline:
                break
        return np.array(rows, np.float32).reshape(len(rows), len(self.model.manifest.classes))
