"""An anomaly detector's network, as `model.json` describes it."""

from typing import Literal

from fewlabel.backbones.map_source import MapSource
from fewlabel.runtime.manifest import Architecture, Tower


class PatchMemory(Architecture):
    """A frozen backbone, and a memory bank of good patches to compare its patches with."""

    builder = "fewlabel.tasks.anomaly.network:PatchDistances"

    kind: Literal["memory"] = "memory"
    source: MapSource
    patches: int = 0  # in the bank; with none, the network gives the patches' features

    @property
    def name(self) -> str:
        return self.source.tower.name

    @property
    def backbones(self) -> tuple[Tower, ...]:
        return (self.source.tower,)
