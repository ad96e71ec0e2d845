"""Any `Network` as a torch module."""

import re

import torch
from torch import Tensor, nn

from fewlabel.backbones.layers import Layer, list_layers
from fewlabel.backbones.trunk import Normalize, build_trunk, load_tensors, with_channels
from fewlabel.darknet.network import DarknetNetwork
from fewlabel.darknet.spec import parse_cfg
from fewlabel.data.preprocess import Preprocessing
from fewlabel.detect.dense_network import DenseModule
from fewlabel.runtime.manifest import DarknetModel, DenseDetector
from fewlabel.runtime.network import Network

_STATISTIC = re.compile(r"(running_mean|running_var|num_batches_tracked)$")


class DarknetModule(nn.Module):
    """(N, H, W, 3) in 0..255 to probabilities, or to decoded boxes and scores."""

    def __init__(self, net: DarknetNetwork, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.normalize, self.net = Normalize(preprocessing), net
        self.output_names = (
            ["boxes", "scores"] if net.spec.kind == "detector" else ["probabilities"]
        )

    def forward(self, pixels: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        raw = self.net(with_channels(self.normalize(pixels), self.net.spec.channels))
        if self.net.spec.kind == "detector":
            return self.net.decode(raw)
        return self.net.probabilities(raw) if self.net.spec.kind == "classifier" else raw


def build_module(network: Network) -> nn.Module:
    """A new module with the network's weights, in evaluation mode."""
    if isinstance(network.architecture, DenseDetector):
        return DenseModule(network).eval()
    if not isinstance(network.architecture, DarknetModel):
        return build_trunk(network)
    spec = parse_cfg(network.architecture.darknet.text)
    module = DarknetModule(DarknetNetwork(spec), network.preprocessing)
    load_tensors(module, network.tensors)
    return module.eval()


def layers_of(network: Network) -> list[Layer]:
    if network.graph is not None and network.own_module is None:  # only its totals are known
        (tower,) = network.towers
        learned = (t for name, t in network.tensors.items() if not _STATISTIC.search(name))
        parameters = sum(tensor.size for tensor in learned)
        return [Layer(tower.name, "your module", tower.widths, parameters, tower.multiply_adds)]
    example = torch.zeros(1, network.preprocessing.height, network.preprocessing.width, 3)
    return list_layers(build_module(network), example)
