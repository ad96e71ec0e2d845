"""The default detector's network, as `model.json` describes it."""

from typing import Literal

from fewlabel.runtime.manifest import Architecture, Record, Tower


class MapSource(Record):
    """A backbone, and where its feature maps are read."""

    tower: Tower
    modules: tuple[str, ...] = ()  # whose outputs are read; none for a transformer
    block: int = -1  # at which a transformer is read
    scale: float = 1  # of the image that a transformer sees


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

    @property
    def name(self) -> str:
        return "+".join(source.tower.name for source in self.sources)

    @property
    def backbones(self) -> tuple[Tower, ...]:
        return tuple(source.tower for source in self.sources)
