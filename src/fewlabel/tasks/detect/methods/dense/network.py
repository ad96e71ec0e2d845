"""The default detector as a torch module: frozen backbones, and the head on their maps."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel.backbones.backbone_maps import BackboneMaps
from fewlabel.backbones.trunk import Normalize, load_tensors
from fewlabel.data.images.preprocess import Preprocessing
from fewlabel.runtime.network import Network, under
from fewlabel.tasks.detect.architecture import DenseDetector
from fewlabel.tasks.detect.methods.dense.head import DenseHead


class FeatureMaps(nn.Module):
    """(N, H, W, 3) in 0..255 to every tower's maps, the first of them at the detector's stride."""

    def __init__(self, network: Network, preprocessing: Preprocessing) -> None:
        super().__init__()
        assert isinstance(network.architecture, DenseDetector)
        size, self.stride = (preprocessing.width, preprocessing.height), network.architecture.stride
        self._grid = (size[1] // self.stride, size[0] // self.stride)
        self.normalize = Normalize(preprocessing)
        self.towers = nn.ModuleList(
            BackboneMaps(
                source, under(f"towers.{index}.net.", network.tensors), size, network.own_module
            )
            for index, source in enumerate(network.architecture.sources)
        )

    def forward(self, pixels: Tensor) -> list[Tensor]:
        images = self.normalize(pixels)
        first, *others = (maps for tower in self.towers for maps in tower(images))
        if tuple(first.shape[2:]) != self._grid:
            first = functional.interpolate(first, self._grid, mode="bilinear")
        return [first, *others]


class DenseModule(nn.Module):
    """(N, H, W, 3) in 0..255 to fractional boxes (N, cells, 4) and scores (N, cells, classes)."""

    output_names: Sequence[str] = ("boxes", "scores")

    def __init__(self, network: Network) -> None:
        super().__init__()
        architecture, rule = network.architecture, network.preprocessing
        assert isinstance(architecture, DenseDetector)
        self.maps = FeatureMaps(network, rule)
        self.head = DenseHead(architecture.channels, architecture.classes, architecture.width)
        load_tensors(self.head, under("dense.", network.tensors))
        self._cell = [architecture.stride / rule.width, architecture.stride / rule.height] * 2

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        pairs = zip(self.head.standardize, self.maps(pixels), strict=True)
        cells = self.head([standardize(maps) for standardize, maps in pairs])
        return cells.boxes * torch.tensor(self._cell, device=pixels.device), cells.logits.sigmoid()
