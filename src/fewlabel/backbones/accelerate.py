"""Less arithmetic for the default backbones, where only a head is trained on their features."""

from dataclasses import replace

from fewlabel.backbones.siglip import SIGLIP
from fewlabel.runtime.manifest import Tower, Towers
from fewlabel.runtime.network import Network

_MOSTLY_LINEAR_LAYERS = ("vit_", "convnext_")  # how timm's names for such networks begin
SMALLEST_PRUNED = 224  # px
# Pruning before the last block that is read for textures cost a point on cells and leaves.
_PRUNING_BLOCK, _WORK_LEFT = 9, 0.89  # of SigLIP's 12 blocks, and of its multiply-adds


def accelerated(network: Network) -> Network:
    """Return the network with the same weights, and towers that are cheaper to run."""
    return replace(network, architecture=Towers(towers=tuple(map(_accelerated, network.towers))))


def _accelerated(tower: Tower) -> Tower:
    changes: dict[str, object] = {"allows_int8": tower.name.startswith(_MOSTLY_LINEAR_LAYERS)}
    if tower.name == SIGLIP and min(tower.size) >= SMALLEST_PRUNED:
        changes["pruning_block"] = _PRUNING_BLOCK
        changes["multiply_adds"] = round(_WORK_LEFT * tower.multiply_adds)
    return tower.model_copy(update=changes)
