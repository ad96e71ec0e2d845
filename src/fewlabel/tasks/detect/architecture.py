"""The default detector's network, as `model.json` describes it."""

from typing import Literal

from fewlabel.backbones.map_source import MapSource
from fewlabel.runtime.manifest import Architecture, Tower


class DenseDetector(Architecture):
    """An anchor-free head on the maps of frozen backbones."""

    builder = "fewlabel.tasks.detect.methods.dense.network:DenseModule"

    kind: Literal["dense"] = "dense"
    sources: tuple[MapSource, ...]
    stride: int
    width: int  # of the head
    classes: int
    channels: tuple[int, ...] = ()  # of each map
    map_values: int = 0  # for one image
    multiply_adds: int = 0  # of the backbones
    joins_maps: bool = False  # a finer map is folded onto the grid, and maps of one size are joined
    prototypes: int = 0  # patches of labeled objects, which a box must resemble
    describes_image: bool = False  # it has a third output: the whole image's features

    @property
    def name(self) -> str:
        return "+".join(source.tower.name for source in self.sources)

    @property
    def backbones(self) -> tuple[Tower, ...]:
        return tuple(source.tower for source in self.sources)
