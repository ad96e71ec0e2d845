"""A model in memory: what a model folder holds."""

from dataclasses import dataclass

from fewlabel.runtime.head import Head
from fewlabel.runtime.manifest import Manifest
from fewlabel.runtime.network import Network


@dataclass(frozen=True, eq=False)
class Model:
    manifest: Manifest
    network: Network
    head: Head | None = None  # None where the network gives the answers itself
