"""A whole Darknet network as a torch module, from pixels to its answers."""

from torch import Tensor, nn

from fewlabel.backbones.trunk import Normalize, load_tensors, with_channels
from fewlabel.darknet.network import DarknetNetwork
from fewlabel.darknet.spec import parse_cfg
from fewlabel.data.images.preprocess import Preprocessing
from fewlabel.runtime.manifest import DarknetModel
from fewlabel.runtime.network import Network


class DarknetModule(nn.Module):
    """Maps (N, H, W, 3) in 0..255 to probabilities, or to decoded boxes and scores."""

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


def build_darknet_module(network: Network) -> DarknetModule:
    assert isinstance(network.architecture, DarknetModel)
    spec = parse_cfg(network.architecture.darknet.text)
    module = DarknetModule(DarknetNetwork(spec), network.preprocessing)
    load_tensors(module, network.tensors)
    return module
