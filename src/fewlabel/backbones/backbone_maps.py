"""A frozen backbone's feature maps at an image's own shape, as a torch module."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from fewlabel.backbones.feature_maps import read_maps
from fewlabel.backbones.map_source import MapSource
from fewlabel.backbones.trunk import TowerModule, load_tensors, untrained, with_channels
from fewlabel.data.images.decode import Size
from fewlabel.runtime.network import Tensors


class BackboneMaps(nn.Module):
    """Normalised images of one `size` to a backbone's maps (N, C, rows, columns)."""

    def __init__(
        self, source: MapSource, tensors: Tensors, size: Size, own: nn.Module | None
    ) -> None:
        super().__init__()
        tower = source.tower
        net: Any = TowerModule(tower, untrained(tower, own)).net
        self.net = net
        if not source.modules and source.block >= 0:
            del net.blocks[source.block + 1 :]
        load_tensors(self.net, source.without_unread_blocks(tensors))
        self._source = source
        if not source.modules:
            patch = net.patch_embed.patch_size[0]
            self._shape = tuple(patch * max(2, round(n * source.scale / patch)) for n in size[::-1])
            net.set_input_size(self._shape)

    def forward(self, images: Tensor) -> list[Tensor]:
        if self._source.modules:
            return read_maps(
                self.net, self._source.modules, with_channels(images, self._source.tower.channels)
            )
        smaller = functional.interpolate(images, self._shape, mode="bilinear")
        return self.net.forward_intermediates(
            smaller,
            indices=[*self._source.earlier_blocks, self._source.block],
            stop_early=True,
            norm=True,
            intermediates_only=True,
        )
