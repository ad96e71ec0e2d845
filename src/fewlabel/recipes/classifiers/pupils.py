"""A classifier's student: its network, its schedule and its first head."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from fewlabel.backbones.embedding import Embedder
from fewlabel.backbones.request import load_backbone
from fewlabel.classify.ridge import solve
from fewlabel.data.dataset import Sample
from fewlabel.data.images import Window
from fewlabel.recipes.backbone_choice import backbone_request
from fewlabel.recipes.classifiers.schedules import tuning_schedule
from fewlabel.recipes.costs import MOBILENET, Cost, known_cost, typical_side, typical_speed
from fewlabel.recipes.options import Options
from fewlabel.recipes.plan import Stage
from fewlabel.runtime.head import Head
from fewlabel.runtime.network import Network

if TYPE_CHECKING:
    from fewlabel.classify.finetune import TrainableHead

_SECONDS = 90  # of the reference machine, for the steps of a default run
_FROZEN, _FROZEN_COST = 0.385, 0.42  # of the default student; its first layers are the slowest
_MOST_FOR_HEAD = 1000  # images


@dataclass(frozen=True)
class Pupil:
    """By default MobileNetV3, which of the networks tried gives most for its time on a CPU."""

    options: Options
    samples: Sequence[Sample]  # like those that it will see
    window: Window | None

    @cached_property
    def network(self) -> Network:
        request = backbone_request(self.options, self.samples, self.window)
        if request.backbone is None:
            request = replace(request, backbone=MOBILENET, size=self._default_size)
        return load_backbone(request, self.window)

    @property
    def _default_size(self) -> int:
        side = typical_side(self.samples)
        return self.options.size or (160 if side >= 256 else 128 if side > 96 else 96)

    @property
    def _is_trained(self) -> bool:
        """A user's own module may be trained or not, and is taken for new."""
        own = self.options.backbone is not None and self.network.own_module is not None
        return self.options.pretrained and not own

    @property
    def cost(self) -> Cost:
        if self.options.backbone is None:
            return known_cost(MOBILENET, self._default_size)
        return Cost.of(self.network)

    def stage(
        self,
        method: Literal["distill", "self-train"],
        why: str,
        images: int,
        device: str,
        speed: float,
        seconds: float,
        rounds: int = 1,
    ) -> Stage:
        """The schedule is one round's. `seconds` is what the budget leaves for them all."""
        options, cost, trained = self.options, self.cost, self._is_trained
        default = options.backbone is None
        frozen = _FROZEN * (default and trained)
        view_seconds = cost.train * (_FROZEN_COST if frozen else 1)
        affordable = _SECONDS * typical_speed(device, speed) / view_seconds / rounds
        views = options.epochs * images if options.epochs else min(affordable, 60 * images)
        around = (rounds + 1) * cost.compile + (rounds * images + _MOST_FOR_HEAD) * cost.embed
        views = min(views, max(0.9 * seconds - around, seconds / 4) * speed / view_seconds / rounds)
        batch_size = max(2, min(options.batch_size or 32, images))
        own = None if default else self.network
        schedule = tuning_schedule(options, views, batch_size, own, trained, share=0.15, decay=0.01)
        return Stage(
            method=method,
            backbone=MOBILENET if default else self.network.architecture.name,
            size=math.isqrt(cost.pixels),
            why=why,
            seconds=around + rounds * views * view_seconds / speed,
            schedule=schedule,
            settings={"frozen": frozen, "rounds": rounds},
        )

    def first_head(
        self, samples: Sequence[Sample], logits: np.ndarray, device: str, dropout: float = 0
    ) -> "TrainableHead":
        """The linear map that comes nearest to the teacher, so that no early step harms a layer."""
        from fewlabel.classify.finetune import TrainableHead, fresh_head

        network, options = self.network, self.options
        if not self._is_trained:
            head = fresh_head([network.width, logits.shape[1]], options.seed)
            return TrainableHead(head, dropout=dropout)
        rows = np.random.default_rng(options.seed).permutation(len(samples))[:_MOST_FOR_HEAD]
        features = Embedder(network, options.precision, device).embed([samples[r] for r in rows])
        goals = np.maximum(logits[rows] - logits[rows].max(1, keepdims=True), -12)
        centred = features - features.mean(0)
        penalty = 0.5 * float(centred.var(0).sum()) + 1e-9
        weight = solve(centred @ centred.T, goals - goals.mean(0), penalty).T @ centred
        head = Head(((weight, goals.mean(0) - weight @ features.mean(0)),))
        return TrainableHead(head, features, dropout)
