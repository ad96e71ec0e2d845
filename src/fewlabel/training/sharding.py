"""One step of training, shared by several processes with the result of one.

Each process runs the network on its rows of the batch. The outputs are joined, and each computes
the whole loss, so a task may normalise it as it likes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fewlabel.processes.team import Team
from fewlabel.training.objective import Learner

_DROPOUTS = (functional.dropout, functional.dropout1d, functional.dropout2d)


@contextmanager
def sharded(learner: Learner, team: Team) -> Iterator[None]:
    """Calls of the learner, its backbone or its head are split. Every process repeats the rest."""
    inside = False

    def forward(module: nn.Module, whole: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
        nonlocal inside
        first = next((leaf for leaf in tree_leaves(inputs) if isinstance(leaf, Tensor)), None)
        # Outputs that have a row for each example are known by their gradients.
        learns = torch.is_grad_enabled() and any(p.requires_grad for p in module.parameters())
        if inside or not learns or first is None or len(first) < team.size:
            return whole(*inputs, **options)
        rows, inside = _Rows(team, len(first)), True
        try:
            inputs, options = tree_map_only(Tensor, rows.cut, (inputs, options))
            with rows:
                outputs = whole(*inputs, **options)
        finally:
            inside = False
        return tree_map_only(Tensor, rows.joined, outputs)

    modules = {module: vars(module).get("forward") for module in (learner, *learner.children())}
    for module in modules:
        module.forward = partial(forward, module, module.forward)
    try:
        yield
    finally:
        for module, own in modules.items():
            del module.forward
            if own:
                module.forward = own


def average_gradients(learner: Learner, team: Team) -> None:
    gradients = [p.grad for p in learner.parameters() if p.grad is not None]
    flat = team.summed(torch.cat([gradient.flatten() for gradient in gradients])).div_(team.size)
    parts = flat.split([gradient.numel() for gradient in gradients])
    for gradient, part in zip(gradients, parts, strict=True):
        gradient.copy_(part.view(gradient.shape))


class _Sum(torch.autograd.Function):
    """Over the processes. So is its gradient, since each one's loss depends on the sum."""

    @staticmethod
    def forward(context: Any, tensor: Tensor, team: Team) -> Tensor:
        context.team = team
        return team.summed(tensor)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.team.summed(gradients[0]), None


class _Rows(TorchFunctionMode):
    """This process's rows. While it is active, layers that see the whole batch still do."""

    def __init__(self, team: Team, total: int) -> None:
        super().__init__()
        self._team, self._total = team, total
        self._start, self._stop = (total * rank // team.size for rank in (team.rank, team.rank + 1))

    def cut(self, tensor: Tensor) -> Tensor:
        return self._own(tensor) if tensor.shape[:1] == (self._total,) else tensor

    def joined(self, output: Tensor) -> Tensor:
        if not output.requires_grad:
            return output
        return _Sum.apply(self._padded(output.float()), self._team).to(output.dtype)

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.batch_norm and kwargs["training"]:
            return self._batch_norm(*args, **kwargs)
        if func in _DROPOUTS and kwargs["training"] and kwargs["p"] and self._has_rows(args[0]):
            mask = func(self._padded(torch.ones_like(args[0])), kwargs["p"])
            return args[0] * self._own(mask)
        if func is Tensor.bernoulli_ and self._has_rows(args[0]):  # stochastic depth
            return args[0].copy_(self._own(func(self._padded(args[0]), *args[1:], **kwargs)))
        return func(*args, **kwargs)

    def _has_rows(self, tensor: Tensor) -> bool:
        return tensor.ndim > 0 and len(tensor) % (self._stop - self._start) == 0

    def _own(self, whole: Tensor) -> Tensor:
        each = len(whole) // self._total  # an example may have become several windows
        return whole[self._start * each : self._stop * each]

    def _padded(self, own: Tensor) -> Tensor:
        """With zeros for the rows of the others."""
        each = len(own) // (self._stop - self._start)
        margins = (self._start * each, (self._total - self._stop) * each)
        return functional.pad(own, (0, 0) * (own.ndim - 1) + margins)

    def _batch_norm(
        self,
        values: Tensor,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        *,
        weight: Tensor | None,
        bias: Tensor | None,
        training: bool,
        momentum: float,
        eps: float,
    ) -> Tensor:
        """torch's own `SyncBatchNorm` does not run on a CPU."""
        share = (self._stop - self._start) / self._total
        wide = values.float()
        variance, mean = torch.var_mean(wide, [0, *range(2, wide.ndim)], correction=0)
        moments = torch.stack([mean.double(), variance + mean.double().square()])
        mean, square = _Sum.apply(share * moments, self._team)
        mean, variance = mean.float(), (square - mean.square()).clamp(min=0).float()
        if running_mean is not None and running_var is not None:
            count = values[:, 0].numel() / share
            running_mean.lerp_(mean.detach(), momentum)
            running_var.lerp_(variance.detach() * count / (count - 1), momentum)
        scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
        shape = (-1, *[1] * (wide.ndim - 2))
        normed = (wide - mean.view(shape)) * scale.view(shape)
        return (normed if bias is None else normed + bias.view(shape)).to(values.dtype)
