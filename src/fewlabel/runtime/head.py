"""A classifier's last layers. They run outside the graph, so a new head needs no compiling."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewlabel.runtime.network import Tensors


@dataclass(frozen=True, eq=False)
class Head:
    """Linear layers as (weight (out, in), bias), with ReLU between them."""

    layers: tuple[tuple[np.ndarray, np.ndarray], ...]

    def logits(self, features: np.ndarray) -> np.ndarray:
        for index, (weight, bias) in enumerate(self.layers):
            features = (np.maximum(features, 0) if index else features) @ weight.T + bias
        return features

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return softmax(self.logits(features))

    def scaled(self, logit_scale: float) -> Self:
        """Return the head whose logits are so many times larger, as temperature scaling asks."""
        *earlier, (weight, bias) = self.layers
        return type(self)((*earlier, (weight * logit_scale, bias * logit_scale)))

    def tensors(self) -> dict[str, np.ndarray]:
        """Return the weights, named as in a `torch.nn.Sequential` of these layers and ReLUs."""
        return {
            f"{2 * index}.{name}": np.ascontiguousarray(tensor, np.float32)
            for index, layer in enumerate(self.layers)
            for name, tensor in zip(("weight", "bias"), layer, strict=True)
        }

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        indices = range(0, len(tensors), 2)
        return cls(tuple((tensors[f"{i}.weight"], tensors[f"{i}.bias"]) for i in indices))


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)
