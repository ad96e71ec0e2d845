"""Feature maps from any backbone, for detectors and segmenters."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor, nn

from fewlabel.backbones.layers import forward_hooks
from fewlabel.errors import FewlabelError


class _StopForward(Exception):
    """Ends a forward pass whose last layers nobody reads."""


def find_maps(net: nn.Module, channels: int, strides: Sequence[int]) -> tuple[str, ...]:
    """Name the module that ends each stage, for those of the strides that the network has."""
    height, width = 256, 320  # unequal, so that a map with its channels last is not mistaken
    names = {module: name for name, module in net.named_modules()}
    calls: list[tuple[str, int | None]] = []

    def record(module: nn.Module, _: object, output: object) -> None:
        rows, columns = (
            output.shape[2:] if isinstance(output, Tensor) and output.ndim == 4 else (0, 0)
        )
        is_map = 1 < rows < columns and abs(columns - rows * width / height) < 2
        calls.append((names[module], 2 ** round(math.log2(height / rows)) if is_map else None))

    # A head of fixed size may fail, but by then the maps are in.
    with suppress(RuntimeError, AssertionError), forward_hooks(names, record), torch.no_grad():
        net.eval()(torch.zeros(1, channels, height, width))
    uses = Counter(name for name, _ in calls)
    last: dict[int, str] = {}
    for name, stride in calls:
        if stride and uses[name] == 1 and stride >= max(last, default=0):  # a neck may climb back
            is_inner = name.count(".") > last.get(stride, name).count(".")
            last[stride] = last[stride] if is_inner else name
    if not (found := tuple(last[stride] for stride in strides if stride in last)):
        raise FewlabelError(
            "this backbone gives no feature maps. Use a convolutional one, or a ViT."
        )
    return found


def read_maps(net: nn.Module, names: Sequence[str], images: Tensor) -> list[Tensor]:
    """Return the outputs (N, C, H, W) of the named modules, which finish in that order."""
    maps: dict[nn.Module, Tensor] = {}
    modules = [net.get_submodule(name) for name in names]

    def keep(module: nn.Module, _: object, output: Tensor) -> None:
        maps[module] = output.clone()  # an in-place activation may follow
        if module is modules[-1]:
            raise _StopForward

    with forward_hooks(modules, keep), suppress(_StopForward):
        net(images)
    return [maps[module] for module in modules]


class Standardize(nn.Module):
    """Standardises each channel, since some are a hundred times larger than the rest."""

    mean: Tensor
    scale: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(1, channels, 1, 1))
        self.register_buffer("scale", torch.ones(1, channels, 1, 1))

    def fit(self, maps: Tensor) -> None:
        variance, self.mean = torch.var_mean(maps, (0, 2, 3), correction=0, keepdim=True)
        floor = 0.1 * variance.mean().clamp(max=10 * variance.median()) + 1e-8
        self.scale = (variance + floor).rsqrt()

    def forward(self, maps: Tensor) -> Tensor:
        return (maps - self.mean) * self.scale
