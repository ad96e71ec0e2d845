"""Darknet's activations as torch modules."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn


class Ramp(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.relu() + 0.1 * x


class Loggy(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return 2 * x.sigmoid() - 1


class RoundedSelu(nn.Module):
    """SELU with Darknet's five-digit constants."""

    def forward(self, x: Tensor) -> Tensor:
        return 1.0507 * nn.functional.elu(x, 1.6732)


class HardMish(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * (x + 2).clamp(0, 2) / 2


ACTIVATION_MODULES: dict[str, Callable[[], nn.Module]] = {
    "linear": nn.Identity,
    "leaky": partial(nn.LeakyReLU, 0.1),
    "revleaky": partial(nn.LeakyReLU, 0.1),
    "relie": partial(nn.LeakyReLU, 0.01),
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "logistic": nn.Sigmoid,
    "swish": nn.SiLU,
    "mish": nn.Mish,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "gelu": partial(nn.GELU, "tanh"),
    "hardtan": nn.Hardtanh,
    "ramp": Ramp,
    "loggy": Loggy,
    "selu": RoundedSelu,
    "hard_mish": HardMish,
}
