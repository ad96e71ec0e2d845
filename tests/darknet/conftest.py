import numpy as np
import pytest
import torch

from fewlabel.darknet.cfg_sections import read_cfg
from fewlabel.darknet.network import DarknetNetwork
from fewlabel.darknet.spec import parse_cfg
from fewlabel.darknet.weights import read_weights


@pytest.fixture(scope="session")
def reference(shared):
    return shared / "darknet" / "reference"


@pytest.fixture(scope="session")
def cfg():
    """Cfg text from words, one line each: `cfg("[conv] filters=2")`. [net] takes lines 1 to 4."""

    def text(words, width=8, height=8, channels=3):
        net = f"[net] width={width} height={height} channels={channels} "
        return "\n".join((net + words).split()) + "\n"

    return text


@pytest.fixture(scope="session")
def build():
    """A network in evaluation mode in which no array has its neutral value."""

    def network(text):
        torch.manual_seed(0)
        result = DarknetNetwork(parse_cfg(text)).eval().requires_grad_(False)
        for key, tensor in result.state_dict().items():
            if ".norm." in key and tensor.ndim:
                tensor.add_(torch.rand_like(tensor) * 0.2)
        return result

    return network


@pytest.fixture(scope="session")
def load():
    """The network and record of a folder with model.cfg and model.weights."""

    def network_and_record(folder, weights=None, **options):
        network = DarknetNetwork(parse_cfg(read_cfg(folder / "model.cfg")))
        record = read_weights(weights or folder / "model.weights", network, **options)
        return network.eval().requires_grad_(False), record

    return network_and_record


@pytest.fixture(scope="session")
def relative_error():
    def error(actual, expected):
        actual, expected = np.ravel(actual), np.ravel(expected)
        assert actual.shape == expected.shape
        return np.abs(actual - expected).max() / np.abs(expected).max()

    return error
