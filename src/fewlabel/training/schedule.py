"""The settings of one run of the training loop."""

import math
from typing import Literal, Self

from fewlabel.runtime.manifest import Record

Optimizer = Literal["adamw", "sgd"]


class Schedule(Record):
    """The number of steps, the batch size and the optimizer's settings."""

    steps: int
    batch_size: int
    lr: float
    backbone_lr: float
    optimizer: Optimizer | Literal["muon"] = "adamw"
    weight_decay: float = 0.05
    warmup: float = 0.1  # of the steps
    frozen_statistics: bool = True  # of the backbone's batch normalisation
    seed: int = 0

    def scaled(self, steps: int, rate: float = 1) -> Self:
        """Return a schedule of so many steps, at a multiple of these rates."""
        rates = {"lr": rate * self.lr, "backbone_lr": rate * self.backbone_lr}
        return self.model_copy(update={"steps": steps, **rates})

    def rate_factor(self, step: int, steps: int) -> float:
        """Return the factor of a linear warm-up and a cosine decay over `steps`."""
        rise = (step + 1) / (1 + self.warmup * steps)
        return min(1, rise) * (1 + math.cos(math.pi * step / steps)) / 2
