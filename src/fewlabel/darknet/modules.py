"""A torch module for each kind of layer. Maps are (N, C, H, W), of any size that fits."""

import math
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel.darknet import layers
from fewlabel.darknet.activations import ACTIVATION_MODULES

L = TypeVar("L", bound=layers.Layer)


def build_module(layer: layers.Layer) -> nn.Module:
    """Build a layer's module, which takes one argument for each of `layer.inputs`."""
    return _BUILDERS[type(layer)](layer)


def _convolutional(layer: layers.Convolutional) -> nn.Module:
    conv = nn.Conv2d(
        layer.in_channels,
        layer.shape.channels,
        layer.size,
        layer.stride,
        layer.padding,
        layer.dilation,
        layer.groups,
        bias=not layer.normalize,
    )
    return _weighted(layer, conv.weight, conv=conv)


def _connected(layer: layers.Connected) -> nn.Module:
    linear = nn.Linear(layer.in_features, layer.shape.channels, bias=not layer.normalize)
    as_map = nn.Unflatten(1, tuple(layer.shape))
    return _weighted(layer, linear.weight, flatten=nn.Flatten(), linear=linear, as_map=as_map)


def _weighted(
    layer: layers.Convolutional | layers.Connected, weight: Tensor, **steps: nn.Module
) -> nn.Module:
    # Widen torch's draw to He's, so that the signal also survives layers with no batch norm.
    weight.detach().mul_(math.sqrt(3 if layer.activation == "linear" else 6))
    if layer.normalize:
        steps["norm"] = nn.BatchNorm2d(layer.shape.channels)
    steps["activation"] = ACTIVATION_MODULES[layer.activation]()
    return nn.Sequential(OrderedDict(steps))


class _FromSpec(nn.Module, Generic[L]):
    """A module that keeps its layer's spec, and has the activation that this names, if any."""

    def __init__(self, layer: L) -> None:
        super().__init__()
        self.layer = layer
        self.activation = ACTIVATION_MODULES[getattr(layer, "activation", "linear")]()


class MaxPool(_FromSpec[layers.MaxPool]):
    def forward(self, x: Tensor) -> Tensor:
        size, stride, padding = self.layer.size, self.layer.stride, self.layer.padding
        before = padding // 2
        # An odd total puts one more pixel after the map. Mostly no window reaches it, and then
        # the pool's own even padding does the job without a copy of the map.
        reaches_extra = padding % 2 and any(
            (n + padding - size) % step == 0 for n, step in zip(x.shape[2:], stride, strict=True)
        )
        if reaches_extra or before > size // 2:
            x = functional.pad(x, (before, padding - before) * 2, value=-math.inf)
            before = 0
        return functional.max_pool2d(x, size, stride, before)


class Upsample(_FromSpec[layers.Upsample]):
    def forward(self, x: Tensor) -> Tensor:
        x = functional.interpolate(x, scale_factor=self.layer.stride, mode="nearest")
        return _scaled(x, self.layer.scale)


class Route(_FromSpec[layers.Route]):
    def forward(self, *maps: Tensor) -> Tensor:
        if self.layer.groups > 1:
            share = [x.shape[1] // self.layer.groups for x in maps]
            first = self.layer.group_id
            maps = tuple(
                x[:, first * n : (first + 1) * n] for x, n in zip(maps, share, strict=True)
            )
        return torch.cat(maps, 1) if len(maps) > 1 else maps[0]


class Shortcut(_FromSpec[layers.Shortcut]):
    def __init__(self, layer: layers.Shortcut) -> None:
        super().__init__(layer)
        self.weight = nn.Parameter(torch.ones(layer.arrays[0].shape)) if layer.arrays else None

    def forward(self, total: Tensor, *sources: Tensor) -> Tensor:
        shares = None if self.weight is None else self._shares(self.weight)
        if shares is not None:
            total = total * shares[0]
        for number, source in enumerate(sources, 1):
            if self.layer.alpha != 1:
                touched = _laid_over(torch.ones_like(source[:1]), total)
                total = total * (1 + (self.layer.alpha - 1) * touched)
            term = _scaled(_laid_over(source, total), self.layer.beta)
            total = total + (term if shares is None else term * shares[number])
        return self.activation(total)

    def _shares(self, weight: Tensor) -> Tensor:
        """Normalise (inputs, 1 or C) to (inputs, 1 or C, 1, 1), summing to nearly 1 over inputs."""
        if self.layer.normalization == "relu":
            weight = weight.clamp(min=0.001)
        else:
            weight = (weight - weight.amax(0)).exp()
        return (weight / (weight.sum(0) + 0.0001))[..., None, None]


def _laid_over(source: Tensor, target: Tensor) -> Tensor:
    """Fit `source` to the shape of `target`: subsample or spread it, and pad with zeros."""
    _, channels, height, width = target.shape
    if source.shape[1] > channels:
        source = source[:, :channels]
    if source.shape[2] > height or source.shape[3] > width:
        step = source.shape[3] // width
        source = source[:, :, : height * step : step, : width * step : step]
    elif (step := width // source.shape[3]) > 1:
        cells = functional.pad(source[:, :, :, None, :, None], (0, step - 1, 0, 0, 0, step - 1))
        source = cells.flatten(4, 5).flatten(2, 3)
    c, h, w = source.shape[1:]
    missing = (0, width - w, 0, height - h, 0, channels - c)
    return functional.pad(source, missing) if any(missing) else source


def _scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor


class Product(_FromSpec[layers.Product]):
    def forward(self, gate: Tensor, source: Tensor) -> Tensor:
        return self.activation(source * gate)


class Reorg(_FromSpec[layers.Reorg]):
    def forward(self, x: Tensor) -> Tensor:
        _, c, h, w = x.shape
        s = self.layer.stride
        view = (c // s**2, h, s, w, s) if self.layer.scrambled else (c, h // s, s, w // s, s)
        return x.reshape(-1, *view).permute(0, 3, 5, 1, 2, 4).reshape(-1, c * s * s, h // s, w // s)


class Crop(_FromSpec[layers.Crop]):
    def forward(self, x: Tensor) -> Tensor:
        _, height, width = self.layer.shape
        top, left = (x.shape[2] - height) // 2, (x.shape[3] - width) // 2
        x = x[:, :, top : top + height, left : left + width]
        return 2 * x - 1 if self.layer.rescale else x


class Softmax(_FromSpec[layers.Softmax]):
    def forward(self, x: Tensor) -> Tensor:
        groups = _scaled(x, 1 / self.layer.temperature).flatten(1)
        groups = groups.unflatten(1, (self.layer.groups, -1))
        return groups.softmax(2).flatten(1)[:, :, None, None]


_BUILDERS: dict[type[layers.Layer], Callable[[Any], nn.Module]] = {
    layers.Convolutional: _convolutional,
    layers.Connected: _connected,
    layers.MaxPool: MaxPool,
    layers.Upsample: Upsample,
    layers.Route: Route,
    layers.Shortcut: Shortcut,
    layers.Product: Product,
    layers.Reorg: Reorg,
    layers.Crop: Crop,
    layers.Softmax: Softmax,
    layers.BatchNorm: lambda layer: nn.Sequential(
        OrderedDict(norm=nn.BatchNorm2d(layer.shape.channels))
    ),
    layers.AvgPool: lambda _: nn.AdaptiveAvgPool2d(1),
    layers.Activation: lambda layer: ACTIVATION_MODULES[layer.activation](),
    layers.Dropout: lambda layer: nn.Dropout(layer.probability),
    layers.Identity: lambda _: nn.Identity(),
    layers.Head: lambda _: nn.Identity(),  # decoding is a step of its own
}
