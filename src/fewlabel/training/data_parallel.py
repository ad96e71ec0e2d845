"""A loss under DistributedDataParallel, with the gradient that one process would compute.

A loss that is a mean over its rows needs nothing more. One that divides by a count, such as that
of the objects in the batch, passes the count through `normalizer`.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from fewlabel.distributed import shard, world_size
from fewlabel.distributed.backend import tensor_group
from fewlabel.training.objective import Learner, Objective

_batch_share: ContextVar[float] = ContextVar("batch_share", default=1)  # of this process


def normalizer(count: Tensor, at_least: float = 0) -> Tensor:
    """Return what a sum over these rows is divided by, for a mean over the whole batch's count."""
    if (share := _batch_share.get()) == 1:
        return count.clamp(min=at_least)
    total = count.detach().float().clone()
    torch.distributed.all_reduce(total, group=tensor_group(total.device.type))
    return share * total.clamp(min=at_least)


def own_rows(batch_size: int, device: str) -> range:
    """Return this process's rows of each batch. All take the whole of one too small to divide."""
    fewest = 1 if device.startswith("cuda") else 2  # batch norm on a CPU sees only these rows
    rows = range(batch_size)
    return rows if batch_size < fewest * world_size() else rows[shard(batch_size)]


class _LossModule(nn.Module):
    """The loss as a forward pass, so that DDP sees whichever parts of the learner it calls."""

    def __init__(self, learner: Learner, objective: Objective, weight: float) -> None:
        super().__init__()
        self.learner, self._objective, self._weight = learner, objective, weight

    def forward(self, *batch: Tensor) -> Tensor:
        return self._weight * self._objective.loss(self.learner, *batch)


@contextmanager
def parallel_loss(
    learner: Learner, objective: Objective, batch_size: int, device: str
) -> Iterator[Callable[..., Tensor]]:
    """Yield the loss of this process's rows. Its mean over the processes is the whole batch's."""
    if world_size() == 1:
        yield lambda *batch: objective.loss(learner, *batch)
        return
    share = len(own_rows(batch_size, device)) / batch_size
    module = _LossModule(learner, objective, 1 if share == 1 else share * world_size())
    with ExitStack() as stack:
        stack.callback(_batch_share.reset, _batch_share.set(share))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Grad strides do not match")  # 1x1 kernels, channels-last
        if device.startswith("cuda") and share < 1:
            _sync_batch_norm(learner, stack)
        # A static graph may have parameters that the loss never uses.
        wrapper = DistributedDataParallel(
            module, process_group=tensor_group(torch.device(device).type), static_graph=True
        )
        # A traceback would keep the wrapper's connections open, and the others waiting.
        stack.callback(vars(wrapper).clear)
        yield wrapper


def _sync_batch_norm(learner: Learner, stack: ExitStack) -> None:
    """Swap in SyncBatchNorm, which shares each layer's tensors, until `stack` closes."""
    from timm.layers import convert_sync_batchnorm  # torch's own drops a fused activation

    for parent in list(learner.modules()):
        for name, layer in list(parent.named_children()):
            if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.training:
                setattr(parent, name, convert_sync_batchnorm(layer, tensor_group("cuda")))
                stack.callback(setattr, parent, name, layer)
