"""A model as a torch module on normalised (N, C, H, W) images, with no softmax or decoding."""

from torch import nn

from fewlabel.backbones.trunk import build_trunk, load_tensors
from fewlabel.darknet.trunk import DarknetTrunk
from fewlabel.errors import FewlabelError
from fewlabel.runtime.model import Model
from fewlabel.store.darknet_files import darknet_network


def bare_module(model: Model) -> nn.Module:
    """Return the model as a torch module, with a linear head where it has one."""
    towers = model.network.towers
    if model.head is None or towers[0].darknet:
        net, record, _ = darknet_network(model)
        if record is None or record.layer_count is None:
            return net
        trunk = DarknetTrunk(net.spec, record.layer_count)  # the layers that have weights
        trunk.load_state_dict(net.state_dict(), strict=False)
        return trunk.eval()
    if len(towers) > 1 or towers[0].source != "timm" or towers[0].taps:
        raise FewlabelError(
            f"{model.manifest.architecture.name} cannot be transplanted from a folder. "
            "Export it as .pth, load that into its own network, and pass the module."
        )
    layers: list[nn.Module] = []
    for weight, _ in model.head.layers:
        layers += [nn.Linear(*weight.shape[::-1]), nn.ReLU()]
    head = nn.Sequential(*layers[:-1])
    load_tensors(head, model.head.tensors())
    return nn.Sequential(build_trunk(model.network).get_submodule("towers.0.net"), head).eval()
