"""Class activation maps: how much each place in an image speaks for a class."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn
from torch.nn import functional

from fewlabel.backbones.layers import forward_hooks
from fewlabel.backbones.trunk import TowerModule, Trunk
from fewlabel.devices import autocast, trains_in_bf16
from fewlabel.runtime.head import Head
from fewlabel.runtime.manifest import Towers
from fewlabel.runtime.network import Network

_SIDE = 112  # of a map
_BLUR = 0.7  # of a cell of the feature map
_LAST_BLOCKS = 3  # of a transformer
_BORDER_SHARE = 0.2  # of the border's patches, the nearest, that a patch is compared with
_FEWEST_CELLS = 4  # along a side; of a coarser feature map, an earlier one says more


class ClassMapper:
    """Maps the evidence of a classifier, whose `head` is None if its network gives the answers."""

    def __init__(self, network: Network, head: Head | None) -> None:
        self._module, self._head = _unpruned(network).build_module().requires_grad_(False), head

    def maps(self, pixels: np.ndarray, class_ids: list[int]) -> list[np.ndarray]:
        """Return a square map of the (H, W, 3) input for each class; none without feature maps."""
        batch = torch.tensor(pixels[None], dtype=torch.float32)
        if self._head is None:
            views: list[_Convolutions | _Patches] = [_Convolutions(self._module, batch)]
            directions = torch.diag(1 / views[0].features.detach().clamp(min=1e-30))[class_ids]
        else:
            assert isinstance(self._module, Trunk)
            images = self._module.normalize(batch)
            views = [_view(tower, images) for tower in self._module.towers]
            features = torch.cat([view.features for view in views]).detach().numpy()
            directions = torch.tensor(class_directions(self._head, features)[class_ids])
        maps = []
        for direction in directions.float():
            parts = direction.split([len(view.features) for view in views])
            found = [view.evidence(part) for view, part in zip(views, parts, strict=True)]
            if smooth := [_smoothed(each) for each in found if each is not None]:
                maps.append(np.sum(smooth, 0))
        return maps


def class_directions(head: Head, features: np.ndarray) -> np.ndarray:
    """Return the gradient (classes, D) of the logits at these features."""
    (gradient, bias), *later = head.layers
    values = gradient @ features + bias
    for weight, bias in later:
        gradient = (weight * (values > 0)) @ gradient
        values = weight @ np.maximum(values, 0) + bias
    return gradient


def _unpruned(network: Network) -> Network:
    """Return the network with every patch kept, so that its maps have no holes."""
    if not isinstance(network.architecture, Towers):
        return network
    towers = tuple(tower.model_copy(update={"pruning_block": None}) for tower in network.towers)
    return replace(network, architecture=Towers(towers=towers))


def _smoothed(evidence: Tensor) -> np.ndarray:
    """Enlarge a map of the cells' shares of a logit, so that maps of any grid can be added."""
    density = evidence.detach()[None, None] * evidence.numel()
    enlarged = functional.interpolate(density, (_SIDE, _SIDE), mode="bilinear")[0, 0].numpy()
    return gaussian_filter(enlarged, _BLUR * _SIDE / np.array(evidence.shape))


def _view(tower: Any, images: Tensor) -> "_Convolutions | _Patches":
    is_transformer = hasattr(tower.net, "patch_embed") and tower.tower.taps
    return _Patches(tower, images) if is_transformer else _Convolutions(tower, images)


class _Convolutions:
    """Gradient times activation on the last feature map, as in HiResCAM."""

    def __init__(self, module: nn.Module, images: Tensor) -> None:
        self._maps: list[Tensor] = []
        formats = (getattr(layer, "output_fmt", None) for layer in module.modules())
        self._channel_axis = 3 if "NHWC" in formats else 1
        with torch.enable_grad(), forward_hooks(module.modules(), self._keep):
            self.features: Tensor = module(images.clone().requires_grad_())[0]

    def _keep(self, _: nn.Module, __: object, output: object) -> None:
        if isinstance(output, Tensor) and output.ndim == 4 and output.requires_grad:
            self._maps.append(output)

    def evidence(self, direction: Tensor) -> Tensor | None:
        for fewest in (_FEWEST_CELLS, 2):
            for maps in reversed(self._maps):
                if min(maps.movedim(self._channel_axis, 1).shape[2:]) < fewest:
                    continue
                (gradient,) = torch.autograd.grad(
                    self.features, maps, direction, retain_graph=True, allow_unused=True
                )
                if gradient is not None:
                    return (gradient * maps).sum(self._channel_axis)[0]
        return None


class _Patches:
    """The head applied to each of a transformer's last patch tokens, as if it were the image.

    Gradients and attention would peak on the background patches that serve as registers, and the
    tokens of earlier blocks say little about objects.
    """

    def __init__(self, tower: TowerModule, images: Tensor) -> None:
        net: Any = tower.net
        pool, outputs = getattr(net, "attn_pool", None), list[Tensor]()
        last_blocks = net.blocks[-_LAST_BLOCKS:]
        with (
            autocast("cpu", trains_in_bf16("cpu", "auto")),
            forward_hooks(last_blocks, lambda _, __, output: outputs.append(output[0])),
        ):
            self.features: Tensor = tower(images)[0].float()
            tokens = torch.stack(outputs)[:, net.num_prefix_tokens :]
            patches = net.norm(tokens)
            if pool:
                patches = pool(patches.flatten(0, 1)[:, None]).reshape(patches.shape)
        last = len(net.blocks) - 1
        self._taps = [
            index
            for index, (block, pooling) in enumerate(tower.tower.taps)
            if block == last and (pooling == "class" or not pool)
        ]
        # At the length of the image's own vector, a patch gives a logit on the same scale.
        length = self.features.reshape(-1, patches.shape[2])[self._taps].norm(dim=1).mean()
        self._patches = length * functional.normalize(patches.float(), dim=2).mean(0)
        self._grid = net.patch_embed.grid_size
        self._foreground = _foreground(tokens.float(), self._grid)

    def evidence(self, direction: Tensor) -> Tensor | None:
        count, width = self._patches.shape
        logits = self._patches @ direction.reshape(-1, width)[self._taps].sum(0)
        shares = (logits - logits.mean()).relu() * self._foreground / count
        return shares.reshape(self._grid) if self._taps else None


def _foreground(tokens: Tensor, grid: tuple[int, int]) -> Tensor:
    """Weigh each of the (blocks, patches, D) tokens, from 0 to 2, by how unlike the border it is.

    Attention spreads an object's class over the background. This only weighs evidence that is
    there, so a model that has none on the object is still seen to look at the background.
    """
    normed = functional.layer_norm(tokens, tokens.shape[2:])
    points = functional.normalize(normed - normed.mean(1, keepdim=True), dim=2)
    is_border = torch.ones(grid, dtype=torch.bool)
    is_border[1:-1, 1:-1] = False
    cosines = (points @ points[:, is_border.flatten()].mT).mean(0)
    likeness = cosines.topk(math.ceil(_BORDER_SHARE * cosines.shape[1])).values.mean(1)
    return 2 * torch.sigmoid(2 * (likeness.mean() - likeness) / (likeness.std(correction=0) + 1e-6))
