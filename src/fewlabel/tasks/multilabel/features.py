"""How a backbone is read when a label may concern only a small part of the image."""

from dataclasses import replace

from fewlabel.backbones.siglip import SIGLIP
from fewlabel.probing.feature_weighting import FeatureBlock, feature_blocks
from fewlabel.runtime.manifest import Pooling, Towers
from fewlabel.runtime.network import Network

# The embedding comes first, for the class names. A maximum notices what only a few patches show.
_TAPS: tuple[tuple[int, Pooling], ...] = (
    (11, "class"),
    (5, "mean"),
    (7, "max"),
    (9, "max"),
    (11, "max"),
)


def with_max_pooling(network: Network) -> Network:
    """Read SigLIP's patches by their maxima too. The weights, and so the cost, stay the same."""
    first, *others = network.towers
    if first.name != SIGLIP:
        return network
    first = first.model_copy(update={"taps": _TAPS, "widths": first.widths[:1] * len(_TAPS)})
    return replace(network, architecture=Towers(towers=(first, *others)))


def blocks_of(network: Network) -> list[FeatureBlock]:
    """Return the blocks of the features, with their weights."""
    first, *others = blocks = feature_blocks(network.towers)
    if network.towers[0].taps != _TAPS:
        return blocks
    return [first, *(replace(block, weight=first.weight / 2) for block in others)]
