"""MobileNetV3 as a student or a light model, read at several depths."""

from dataclasses import replace

from fewlabel.runtime.manifest import Towers
from fewlabel.runtime.network import Network

# Its usual features and the means of its stages, which are less bound to ImageNet's classes.
_TAPS = ((4, "class"), (4, "mean"), (3, "mean"), (2, "mean"), (1, "mean"))
WIDTHS = (1280, 960, 112, 40, 24)


def with_stage_taps(mobilenet: Network) -> Network:
    """Return MobileNetV3-large with more features, which take next to no more time."""
    tower = mobilenet.towers[0].model_copy(update={"taps": _TAPS, "widths": WIDTHS})
    return replace(mobilenet, architecture=Towers(towers=(tower,)))
