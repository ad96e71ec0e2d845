"""A transformer's features for each patch of an image, compiled and cached as any others are."""

from dataclasses import replace
from typing import Any, Self

from fewlabel.backbones.embedding import Embedder
from fewlabel.runtime.manifest import Towers
from fewlabel.runtime.network import Network

_PATCH = 14  # px, DINOv2's
_SKIPPED_BLOCKS = 2  # the last ones describe the scene more than the patch


class PatchTower(Towers):
    """A transformer whose patches are not pooled."""

    builder = "fewlabel.backbones.patch_features:build_unpooled"


class PatchEmbedder(Embedder):
    """An embedder whose features are the rows of patches, laid end to end."""

    @classmethod
    def of(cls, backbone: Network) -> Self:
        (tower,) = backbone.towers
        patches = (tower.size[0] // _PATCH) ** 2
        tap = (tower.taps[0][0] - _SKIPPED_BLOCKS, "mean")
        tower = tower.model_copy(update={"taps": (tap,), "widths": (patches * tower.widths[0],)})
        return cls(replace(backbone, architecture=PatchTower(towers=(tower,))))

    @property
    def side(self) -> int:
        """Return the side of the grid of patches."""
        return self.network.preprocessing.width // _PATCH


def build_unpooled(network: Network) -> Any:
    """Build a trunk that gives every patch's token."""
    from fewlabel.backbones.trunk import build_trunk

    trunk: Any = build_trunk(network)
    (tower,) = trunk.towers
    reading = {"indices": [tower.tower.taps[0][0]], "norm": True, "stop_early": True}
    tower.parts = lambda images: [
        tokens.flatten(1)
        for tokens in tower.net.forward_intermediates(
            images, output_fmt="NLC", intermediates_only=True, **reading
        )
    ]
    return trunk
