"""A head as a torch module that can be trained."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel.runtime.head import Head


class TrainableHead(nn.Module):
    """A `Head` over standardised features, so that one rate suits any backbone."""

    mean: Tensor
    spread: Tensor

    def __init__(self, head: Head, features: np.ndarray | None = None, dropout: float = 0) -> None:
        super().__init__()
        self._dropout = dropout
        (weight, bias), *rest = head.layers
        mean, spread = np.zeros(weight.shape[1]), np.ones(weight.shape[1])
        if features is not None:
            variance = features.var(0)
            mean, spread = features.mean(0), np.sqrt(variance + variance.mean() + 1e-12)
            spread *= np.sqrt(max(1, len(spread) / 256))  # more features, a smaller step for each
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("spread", torch.tensor(spread, dtype=torch.float32))
        self.layers = nn.ModuleList()
        for layer in [(weight * spread, bias + weight @ mean), *rest]:
            linear = nn.utils.skip_init(nn.Linear, *layer[0].shape[::-1])
            linear.load_state_dict(
                {"weight": torch.tensor(layer[0]), "bias": torch.tensor(layer[1])}
            )
            self.layers.append(linear)

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            features = (features.float() - self.mean) / self.spread
            features = functional.dropout(features, self._dropout, self.training)
            for index, layer in enumerate(self.layers):
                features = layer(features.relu() if index else features)
        return features

    def plain(self) -> Head:
        """Return it as a NumPy `Head`, with the standardisation folded in."""
        arrays = [parameter.detach().numpy().copy() for parameter in self.parameters()]
        arrays[0] /= self.spread.numpy()
        arrays[1] -= arrays[0] @ self.mean.numpy()
        return Head(tuple(zip(arrays[::2], arrays[1::2], strict=True)))


def fresh_head(widths: list[int], seed: int) -> Head:
    """Return small random layers from `widths[0]` features to `widths[-1]` classes."""
    random = np.random.default_rng(seed)
    return Head(
        tuple(
            (random.normal(0, (3 * inputs) ** -0.5, (outputs, inputs)), np.zeros(outputs))
            for inputs, outputs in pairwise(widths)
        )
    )
