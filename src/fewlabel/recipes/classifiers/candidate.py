"""A trained classifier that may yet lose to another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fewlabel.backbones.embedding import Embedder
from fewlabel.classify.weighting import Weighting
from fewlabel.data.dataset import Sample
from fewlabel.recipes.options import Options
from fewlabel.recipes.plan import Plan, Stage, loss_curve
from fewlabel.runtime.head import Head
from fewlabel.runtime.manifest import Manifest
from fewlabel.runtime.model import Model
from fewlabel.training.augment import Augmentation

_CHUNK = 20_000  # images whose features are held at once


@dataclass(frozen=True, eq=False)
class Candidate:
    """For a fine-tune, `rows` and all from `features` on are those of its probe."""

    stage: Stage
    embedder: Embedder
    head: Head
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # of the training images
    holds_out: bool = False  # it did not learn the fifth that can judge it
    losses: tuple[float, ...] = ()
    augmentation: Augmentation | None = None
    features: np.ndarray | None = None
    weighting: Weighting | None = None
    fit_seconds: float = 0
    out_of_fold: np.ndarray | None = None
    cross_validated: np.ndarray | None = None  # logits, where they came with the work

    @property
    def is_tuned(self) -> bool:
        return bool(self.losses)

    def probabilities(
        self, samples: Sequence[Sample], deadline: float = math.inf, at_least: int = 0
    ) -> np.ndarray:
        return probabilities_of(self.embedder, self.head, samples, deadline, at_least)

    def as_model(self, classes: Sequence[str], plan: Plan, options: Options, images: int) -> Model:
        network = self.embedder.network
        manifest = Manifest(
            task="classify",
            classes=tuple(classes),
            architecture=network.architecture,
            preprocessing=network.preprocessing,
            precision=options.prediction_precision,
            training={
                "method": self.stage.method,
                "backbone": network.architecture.name,
                "why": self.stage.why,
                "images": images,
                "engine": self.embedder.engine.name,
                "options": options.as_history(),
                "plan": plan.model_dump(mode="json"),
                "losses": loss_curve(self.losses),
                "augmentation": self.augmentation and self.augmentation.model_dump(mode="json"),
            },
        )
        return Model(manifest, network, self.head)


def probabilities_of(
    embedder: Embedder,
    head: Head,
    samples: Sequence[Sample],
    deadline: float = math.inf,
    at_least: int = 0,
) -> np.ndarray:
    """For the samples, or for as many as the deadline allows."""
    found = [np.zeros((0, len(head.layers[-1][1])), np.float32)]
    for start in range(0, len(samples), _CHUNK):
        chunk = samples[start : start + _CHUNK]
        features = embedder.embed(chunk, deadline, at_least - start)
        found.append(head.probabilities(features))
        if len(features) < len(chunk):
            break
    return np.concatenate(found)
