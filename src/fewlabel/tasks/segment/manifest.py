"""A segmenter's network and its scale, as `model.json` describes them."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from fewlabel.backbones.map_source import MapSource
from fewlabel.runtime.manifest import Architecture, Postprocess, Tower


class PixelClassifier(Architecture):
    """A perceptron on the colours and the frozen backbones' features at each pixel."""

    builder = "fewlabel.tasks.segment.network:build_segmenter"

    kind: Literal["pixels"] = "pixels"
    sources: tuple[MapSource, ...]
    classes: int
    width: int  # of the first hidden layer
    channels: tuple[int, ...] = ()  # of each map

    @property
    def name(self) -> str:
        return "+".join(source.tower.name for source in self.sources)

    @property
    def backbones(self) -> tuple[Tower, ...]:
        return tuple(source.tower for source in self.sources)


class MaskPostprocess(Postprocess):
    """At which scale images are seen, and whether that takes tiles."""

    scale: Annotated[float, Field(gt=0, le=2048)] = 1  # at which a typical training image was seen
    tiled: bool = False  # otherwise an image is stretched to the input, unless it shows much more
    detail: float = 0  # of the training images at that scale; see `predict.detail_of`

    def facts(self, classes: Sequence[str]) -> dict[str, str]:
        if not self.tiled:
            return {}
        return {"Tiles": f"Images are cut into tiles, at {self.scale:.2f} of their full size."}

    def summary(self, classes: Sequence[str]) -> list[str]:
        return list(self.facts(classes).values())

    def check_onnx_export(self, suppress: bool) -> list[str]:
        notes = super().check_onnx_export(suppress)
        if self.tiled:
            notes.append(f"The file takes one tile of an image that is scaled by {self.scale:.3f}.")
        return notes

    def usage(self, classes: Sequence[str]) -> dict[str, Any]:
        return {"tile_scale": self.scale if self.tiled else None}
