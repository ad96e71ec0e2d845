"""The default detector as a torch module: frozen backbones, and the head on their maps."""

from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel.backbones.backbone_maps import BackboneMaps
from fewlabel.backbones.trunk import Normalize, load_tensors
from fewlabel.cache.digests import digest
from fewlabel.data.images.preprocess import Preprocessing
from fewlabel.runtime.network import Network, under
from fewlabel.tasks.detect.architecture import DenseDetector
from fewlabel.tasks.detect.methods.dense.head import DenseHead
from fewlabel.tasks.detect.methods.dense.prototypes import PrototypeGate

_REMEMBERED_BYTES = 400 << 20


class FeatureMaps(nn.Module):
    """(N, H, W, 3) in 0..255 to every tower's maps, the first of them at the detector's stride."""

    def __init__(self, network: Network, preprocessing: Preprocessing) -> None:
        super().__init__()
        assert isinstance(network.architecture, DenseDetector)
        size, self.stride = (preprocessing.width, preprocessing.height), network.architecture.stride
        self._grid = (size[1] // self.stride, size[0] // self.stride)
        self._joins = network.architecture.joins_maps
        self.normalize = Normalize(preprocessing)
        self.towers = nn.ModuleList(
            BackboneMaps(
                source, under(f"towers.{index}.net.", network.tensors), size, network.own_module
            )
            for index, source in enumerate(network.architecture.sources)
        )

    def forward(self, pixels: Tensor) -> list[Tensor]:
        images = self.normalize(pixels)
        by_tower = (tower(images) for tower in self.towers)
        first, *others = (level for maps in by_tower for level in self._joined(maps))
        if tuple(first.shape[2:]) != self._grid:
            first = functional.interpolate(first, self._grid, mode="bilinear")
        return [first, *others]

    def _joined(self, maps: list[Tensor]) -> list[Tensor]:
        """Fold a map of twice the grid's size onto the grid, and join the maps of each size."""
        if not self._joins:
            return maps
        if _size(maps[0]) == (2 * self._grid[0], 2 * self._grid[1]):
            maps = [functional.pixel_unshuffle(maps[0], 2), *maps[1:]]
        return [torch.cat(list(alike), dim=1) for _, alike in groupby(maps, _size)]


def _size(maps: Tensor) -> tuple[int, ...]:
    return tuple(map(int, maps.shape[2:]))


class DenseModule(nn.Module):
    """(N, H, W, 3) in 0..255 to fractional boxes (N, cells, 4) and scores (N, cells, classes).

    One that `describes_image` also returns (N, channels) features. `maps` replaces the backbones.
    """

    def __init__(self, network: Network, maps: nn.Module | None = None) -> None:
        super().__init__()
        architecture, rule = network.architecture, network.preprocessing
        assert isinstance(architecture, DenseDetector)
        self.maps = maps or FeatureMaps(network, rule)
        self.head = DenseHead(architecture.channels, architecture.classes, architecture.width)
        load_tensors(self.head, under("dense.", network.tensors))
        self.gate = None
        if architecture.prototypes:
            self.gate = PrototypeGate(architecture.prototypes, architecture.channels[-1])
            load_tensors(self.gate, under("gate.", network.tensors))
        self._cell = [architecture.stride / rule.width, architecture.stride / rule.height] * 2
        self.output_names: Sequence[str] = ("boxes", "scores")
        if architecture.describes_image:
            self.output_names = (*self.output_names, "features")

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        pairs = zip(self.head.standardize, self.maps(pixels), strict=True)
        maps = [standardize(level) for standardize, level in pairs]
        cells = self.head(maps)
        boxes = cells.boxes * torch.tensor(self._cell, device=pixels.device)
        scores = cells.logits.sigmoid()
        if self.gate:
            scores = scores * self.gate(maps[-1], boxes)[..., None]
        return (boxes, scores, maps[-1].mean((2, 3)))[: len(self.output_names)]


class RememberedMaps(nn.Module):
    """`FeatureMaps` that computes each input's maps once, for the many heads that read them."""

    def __init__(self, maps: FeatureMaps) -> None:
        super().__init__()
        self.maps = maps
        self._known: dict[str, list[Tensor]] = {}
        self._room = _REMEMBERED_BYTES

    def forward(self, pixels: Tensor) -> list[Tensor]:
        keys = [digest(image.tobytes()) for image in pixels.cpu().numpy()]
        found = {key: self._known[key] for key in keys if key in self._known}
        if new := [row for row, key in enumerate(keys) if key not in found]:
            for row, *levels in zip(new, *self.maps(pixels[new]), strict=True):
                found[keys[row]] = levels
                self._room -= sum(level.nbytes for level in levels)
                if self._room > 0:
                    self._known[keys[row]] = levels
        return [torch.stack(level) for level in zip(*(found[key] for key in keys), strict=True)]
