"""A model in memory: what a model folder holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fewlabel.runtime.exemplars import Exemplars
from fewlabel.runtime.head import Head
from fewlabel.runtime.manifest import Manifest
from fewlabel.runtime.network import Network


@dataclass(frozen=True, eq=False)
class Model:
    manifest: Manifest
    network: Network
    head: Head | None = None  # None where the network gives the answers itself
    # Of the images that it learned from; see `recipes.learned`.
    learned: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    # The other files of its folder, such as the report, by name.
    papers: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    exemplars: Exemplars | None = field(default=None, repr=False)
