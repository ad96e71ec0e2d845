"""Less arithmetic for the default backbones, where only a head is trained on their features."""

from dataclasses import replace

from fewlabel.runtime.manifest import Tower, Towers
from fewlabel.runtime.network import Network

_MOSTLY_LINEAR_LAYERS = ("vit_", "convnext_")  # how timm's names for such networks begin


def accelerated(network: Network) -> Network:
    """Return the network with the same weights, and towers that are cheaper to run."""
    return replace(network, architecture=Towers(towers=tuple(map(_accelerated, network.towers))))


def _accelerated(tower: Tower) -> Tower:
    return tower.model_copy(update={"allows_int8": tower.name.startswith(_MOSTLY_LINEAR_LAYERS)})
