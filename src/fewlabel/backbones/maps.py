"""Feature maps from any backbone, for detectors."""

import math
from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor, nn

from fewlabel.errors import FewlabelError


class _Enough(Exception):
    """Ends a forward pass whose last layers nobody reads."""


def find_maps(net: nn.Module, channels: int, strides: Sequence[int]) -> tuple[str, ...]:
    """For each of the strides that the network has, the module that ends its stage."""
    side = 256
    last: dict[int, str] = {}
    names = {module: name for name, module in net.named_modules()}

    def record(module: nn.Module, _: object, output: object) -> None:
        if (
            isinstance(output, Tensor)
            and output.ndim == 4
            and output.shape[2] == output.shape[3] > 1
        ):
            stride, name = 2 ** round(math.log2(side / output.shape[2])), names[module]
            is_inner = name.count(".") > last.get(stride, name).count(".")
            if max(last, default=0) <= stride and not is_inner:  # a neck may climb back
                last[stride] = name

    hooks = [module.register_forward_hook(record) for module in names]
    with suppress(RuntimeError), torch.no_grad():  # a head of fixed size may fail; the maps are in
        net.eval()(torch.zeros(1, channels, side, side))
    for hook in hooks:
        hook.remove()
    if not (found := tuple(last[stride] for stride in strides if stride in last)):
        raise FewlabelError(
            "this backbone gives no feature maps. Use a convolutional one, or a ViT."
        )
    return found


def read_maps(net: nn.Module, names: Sequence[str], images: Tensor) -> list[Tensor]:
    """The outputs (N, C, H, W) of the named modules, which finish in that order."""
    maps: dict[nn.Module, Tensor] = {}
    modules = [net.get_submodule(name) for name in names]

    def keep(module: nn.Module, _: object, output: Tensor) -> None:
        maps[module] = output.clone()  # an in-place activation may follow
        if module is modules[-1]:
            raise _Enough

    hooks = [module.register_forward_hook(keep) for module in modules]
    try:
        with suppress(_Enough):
            net(images)
    finally:
        for hook in hooks:
            hook.remove()
    return [maps[module] for module in modules]
