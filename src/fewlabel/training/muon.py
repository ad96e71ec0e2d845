"""Muon (Jordan et al., 2024): momentum whose singular values are all made about one."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9


class Muon(torch.optim.Optimizer):
    """Muon for convolution kernels, which torch's own does not take."""

    def __init__(self, groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                velocity.mul_(_MOMENTUM).add_(weight.grad)
                ahead = weight.grad.add(velocity, alpha=_MOMENTUM).reshape(len(weight), -1)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(_orthogonal(ahead).reshape(weight.shape), alpha=group["lr"])


def _orthogonal(matrix: Tensor) -> Tensor:
    """Orthogonalise a matrix by Newton-Schulz steps, with the paper's coefficients."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        square = matrix @ matrix.T
        polynomial = torch.addmm(square, square, square, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
