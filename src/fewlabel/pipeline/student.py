"""A student: its network, its schedule and its first head."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fewlabel.backbones.loading import load_backbone
from fewlabel.backbones.mobilenet import with_stage_taps
from fewlabel.data.dataset import Sample
from fewlabel.pipeline.costs import MOBILENET, Cost, known_cost, typical_side
from fewlabel.pipeline.feature_run import FeatureRun
from fewlabel.pipeline.plan import Stage
from fewlabel.pipeline.tuning import tuning_schedule
from fewlabel.probing.feature_weighting import feature_blocks, fit_weighting
from fewlabel.probing.ridge import solve
from fewlabel.runtime.head import Head
from fewlabel.runtime.network import Network

if TYPE_CHECKING:
    from fewlabel.training.head import TrainableHead

_SECONDS = 90  # of the reference machine, for the steps of a default run
_FROZEN, _FROZEN_COST = 0.385, 0.42  # of the default student; its first layers are the slowest
_MOST_FOR_HEAD = 1000  # images
_PENALTY = 0.3


@dataclass(frozen=True)
class Student:
    """The network to be taught: by default MobileNetV3, the best for its time on a CPU."""

    run: FeatureRun
    samples: Sequence[Sample]  # like those that it will see

    @cached_property
    def network(self) -> Network:
        run, window = self.run, self.run.splits.window
        request = run.config.backbone.request(self.samples, window, run.seed)
        if not self._is_default:
            return load_backbone(request, window)
        request = replace(request, backbone=MOBILENET, size=self._default_size)
        return with_stage_taps(load_backbone(request, window))

    @property
    def cost(self) -> Cost:
        if self._is_default:
            return known_cost(MOBILENET, self._default_size)
        return Cost.of(self.network)

    def stage(self, method: str, why: str, images: int, seconds: float, rounds: int = 1) -> Stage:
        """Plan one round's schedule. `seconds` is what the budget leaves for all rounds."""
        run, options, cost = self.run, self.run.config.optimizer, self.cost
        frozen = _FROZEN if self._is_default and self._is_pretrained else 0
        view_seconds = cost.train * (_FROZEN_COST if frozen else 1)
        affordable = _SECONDS * run.typical_speed / view_seconds / rounds
        views = options.epochs * images if options.epochs else min(affordable, 60 * images)
        overhead = (rounds + 1) * cost.compile + (rounds * images + _MOST_FOR_HEAD) * cost.embed
        left = max(0.9 * seconds - overhead, seconds / 4)
        views = min(views, left * run.speed / view_seconds / rounds)
        batch_size = max(2, min(options.batch_size or 32, images))
        own = None if self._is_default else self.network
        return Stage(
            method=method,
            backbone=own.architecture.name if own else MOBILENET,
            size=math.isqrt(cost.pixels),
            why=why,
            seconds=overhead + rounds * views * view_seconds / run.speed,
            schedule=tuning_schedule(run, views, batch_size, own, self._is_pretrained, 0.15, 0.01),
            settings={"frozen": frozen, "rounds": rounds},
        )

    def first_head(
        self,
        samples: Sequence[Sample],
        logits: np.ndarray,
        dropout: float = 0,
        softmax: bool = True,
    ) -> "TrainableHead":
        """Fit the linear map nearest to the teacher, so that no early step harms a layer.

        Without `softmax`, each logit stands alone, as a sigmoid's does.
        """
        from fewlabel.training.head import TrainableHead, fresh_head

        network, seed = self.network, self.run.seed
        if not self._is_pretrained:
            return TrainableHead(
                fresh_head([network.width, logits.shape[1]], seed), dropout=dropout
            )
        rows = np.random.default_rng(seed).permutation(len(samples))[:_MOST_FOR_HEAD]
        features = self.run.embedder(network).embed([samples[row] for row in rows])
        goals = logits[rows] - logits[rows].max(1, keepdims=True) if softmax else logits[rows]
        goals = np.clip(goals, -12, 12)
        one_class = np.zeros(len(rows), int)  # so that each block keeps its prior weight
        weighting = fit_weighting(features, one_class, feature_blocks(network.towers), seed)
        scaled = weighting.apply(features)
        weight = solve(scaled @ scaled.T, goals - goals.mean(0), _PENALTY).T @ scaled
        head = Head((weighting.fold_into(weight, goals.mean(0)),))
        return TrainableHead(head, features, dropout)

    @property
    def _is_default(self) -> bool:
        return self.run.config.backbone.backbone is None

    @property
    def _default_size(self) -> int:
        side = typical_side(self.samples)
        return self.run.config.backbone.size or (160 if side >= 224 else 128)

    @property
    def _is_pretrained(self) -> bool:
        """Take a user's own module for new, though it may be trained."""
        is_own = not self._is_default and self.network.own_module is not None
        return self.run.config.backbone.pretrained and not is_own
