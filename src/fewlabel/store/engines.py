"""An engine for a network of any kind."""

from typing import TYPE_CHECKING

from fewlabel.backbones import engines
from fewlabel.runtime.engine import Engine
from fewlabel.runtime.graphs import Graph
from fewlabel.runtime.manifest import Precision
from fewlabel.runtime.network import Network

if TYPE_CHECKING:
    from torch import nn


def engine_for(network: Network, precision: Precision = "auto", device: str = "cpu") -> Engine:
    return engines.open_engine(network, precision, device, _build)


def own_engine_for(network: Network, precision: Precision, device: str) -> Engine:
    """One process's, for its share of the work."""
    return engines.own_engine(network, precision, device, _build, shared=True)


def graph_for(network: Network) -> Graph:
    return engines.graph_of(network, _build)


def _build(network: Network) -> "nn.Module":
    from fewlabel.store.modules import build_module

    return build_module(network)
