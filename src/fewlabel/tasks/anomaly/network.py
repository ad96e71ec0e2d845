"""An anomaly detector as a torch module."""

from torch import Tensor, nn, tensor

from fewlabel.backbones.backbone_maps import BackboneMaps
from fewlabel.backbones.trunk import Normalize, load_tensors
from fewlabel.runtime.network import Network, under
from fewlabel.tasks.anomaly.architecture import PatchMemory


class PatchDistances(nn.Module):
    """(N, H, W, 3) in 0..255 to each patch's squared distance from the bank (N, rows, columns).

    Without a bank, it gives the patches' features (N, rows, columns, D).
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        architecture, rule = network.architecture, network.preprocessing
        assert isinstance(architecture, PatchMemory)
        self.normalize = Normalize(rule)
        backbone = under("towers.0.net.", network.tensors)
        self.maps = BackboneMaps(architecture.source, backbone, (rule.width, rule.height), None)
        self.output_names = ["distances" if architecture.patches else "features"]
        self.memory = _Memory(network) if architecture.patches else nn.Identity()

    def forward(self, pixels: Tensor) -> Tensor:
        maps = self.maps(self.normalize(pixels))
        return self.memory(sum(each.permute(0, 2, 3, 1) for each in maps) / len(maps))


class _Memory(nn.Module):
    """Does what `MemoryBank.distances` does."""

    mean: Tensor

    def __init__(self, network: Network) -> None:
        super().__init__()
        tensors = under("memory.", network.tensors)
        bank = tensors["patches"].astype("float32")
        self.register_buffer("mean", tensor(tensors["mean"]))
        self.whiten = nn.Linear(*tensors["whitening"].shape, bias=False)
        load_tensors(self.whiten, {"weight": tensors["whitening"].T})
        self.compare = nn.Linear(*bank.shape[::-1])
        load_tensors(self.compare, {"weight": 2 * bank, "bias": -(bank**2).sum(1)})

    def forward(self, features: Tensor) -> Tensor:
        points = self.whiten(features - self.mean)
        return ((points * points).sum(-1) - self.compare(points).amax(-1)).relu()
