"""A network's layers, with their shapes, parameters and multiply-adds."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from fewlabel.runtime.network import Network

_STATISTIC = re.compile(r"(running_mean|running_var|num_batches_tracked)$")


@dataclass(frozen=True)
class Layer:
    """One row of a network's summary."""

    name: str
    kind: str
    shape: tuple[int, ...]  # of the output, without the batch
    parameters: int
    multiply_adds: int


@contextmanager
def forward_hooks(modules: Iterable[nn.Module], hook: Callable[..., None]) -> Iterator[None]:
    """Call `hook` after the forward pass of each module, inside the block."""
    with ExitStack() as handles:
        for module in modules:
            handles.enter_context(module.register_forward_hook(hook))
        yield


@contextmanager
def multiply_adds() -> Iterator[Callable[[], int]]:
    """Count multiply-adds inside the block, and yield a function that reads the count."""
    # The counter does not see inside the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        yield lambda: counter.get_total_flops() // 2


def list_layers(module: nn.Module, example: Tensor) -> list[Layer]:
    """List the layers as they finish. A container appears for what it holds or does itself."""
    layers: list[Layer] = []
    names = {part: name for name, part in module.named_modules()}
    starts: list[tuple[int, int]] = []  # the count and the layers so far, as each module began
    uncounted = set(module.parameters())

    def before(*_: object) -> None:
        starts.append((so_far(), len(layers)))

    def after(part: nn.Module, _: object, output: object) -> None:
        start, first = starts.pop()
        own = so_far() - start - sum(layer.multiply_adds for layer in layers[first:])
        claimed = uncounted.intersection(part.parameters())
        uncounted.difference_update(claimed)
        is_leaf = not list(part.children()) and not isinstance(part, nn.Identity | nn.Dropout)
        if is_leaf or own or claimed:
            shape = tuple(output.shape[1:]) if isinstance(output, Tensor) else ()
            parameters = sum(parameter.numel() for parameter in claimed)
            layers.append(Layer(names[part], type(part).__name__, shape, parameters, own))

    hooks = [part.register_forward_pre_hook(before) for part in names]
    hooks += [part.register_forward_hook(after, always_call=True) for part in names]
    with torch.no_grad(), multiply_adds() as so_far:
        module(example)
    for hook in hooks:
        hook.remove()
    return layers


def layers_of(network: Network) -> list[Layer]:
    """List a network's layers, or only its totals where its code is not at hand."""
    if network.graph is not None and network.own_module is None:  # only its totals are known
        (tower,) = network.towers
        learned = (t for name, t in network.tensors.items() if not _STATISTIC.search(name))
        parameters = sum(tensor.size for tensor in learned)
        return [Layer(tower.name, "your module", tower.widths, parameters, tower.multiply_adds)]
    example = torch.zeros(1, network.preprocessing.height, network.preprocessing.width, 3)
    return list_layers(network.build_module(), example)
