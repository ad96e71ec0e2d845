"""What the training loop needs to know of a task."""

from typing import Protocol

import numpy as np
from torch import Tensor, nn


class Learner(nn.Module):
    """A backbone and a head, which train at different rates."""

    def __init__(self, backbone: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.backbone(pixels))


class Objective(Protocol):
    """A dataset and its loss."""

    @property
    def epoch(self) -> np.ndarray:
        """Return the indices of one pass over the data. A rare example may appear several times."""

    def example(self, index: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return one augmented example. All chance comes from `random`, so that a run repeats."""

    def loss(self, learner: Learner, *batch: Tensor) -> Tensor:
        """Return the mean loss of `batch`, which holds each array of `example`, stacked.

        With several processes it holds a part of the rows; see `data_parallel`.
        """
