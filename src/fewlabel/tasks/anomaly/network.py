"""An anomaly detector as a torch module."""

from torch import Tensor, cat, nn, tensor

from fewlabel.backbones.backbone_maps import BackboneMaps
from fewlabel.backbones.trunk import Normalize, load_tensors
from fewlabel.runtime.network import Network, under
from fewlabel.tasks.anomaly.architecture import PatchMemory

# The share of an image's mean that is taken off its patches. A change of light or finish then
# counts less than a local one, but still counts.
_CENTRING = 0.5


class PatchDistances(nn.Module):
    """(N, H, W, 3) in 0..255 to each patch's squared distance from the bank (N, rows, columns).

    Without a bank, it gives the patches' features (N, rows, columns, 2 D): those of the middle
    blocks, which see fine marks, then those of the last, which see what a thing is.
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
        *middle, last = (each.permute(0, 2, 3, 1) for each in self.maps(self.normalize(pixels)))
        fine = sum(middle[1:], middle[0]) / len(middle) if middle else last
        fine = fine - _CENTRING * fine.mean((1, 2), keepdim=True)
        return self.memory(cat([fine, nn.functional.normalize(last, dim=-1)], -1))


class _Memory(nn.Module):
    """Does what `MemoryBank.distances` does."""

    mean: Tensor

    def __init__(self, network: Network) -> None:
        super().__init__()
        tensors = under("memory.", network.tensors)
        bank = tensors["patches"].astype("float32")
        self.register_buffer("mean", tensor(tensors["mean"]))
        self._scale = tensors["scale"].item()
        width = len(tensors["whitening"])
        self.whiten = nn.Linear(width, width, bias=False)
        load_tensors(self.whiten, {"weight": tensors["whitening"].T})
        self.compare = nn.Linear(*bank.shape[::-1])
        load_tensors(self.compare, {"weight": 2 * bank, "bias": -(bank**2).sum(1)})

    def forward(self, features: Tensor) -> Tensor:
        centred, width = features - self.mean, self.whiten.in_features
        points = cat([self.whiten(centred[..., :width]), self._scale * centred[..., width:]], -1)
        return ((points * points).sum(-1) - self.compare(points).amax(-1)).relu()
