"""Damaged input gives a FewlabelError or a working network, and never anything else."""

from contextlib import suppress

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fewlabel.darknet.network import DarknetNetwork
from fewlabel.darknet.spec import parse_cfg
from fewlabel.darknet.trunk import DarknetTrunk
from fewlabel.darknet.weights import read_weights, write_weights
from fewlabel.errors import FewlabelError

BODY = """
    [crop] crop_height=8 crop_width=8 [conv] filters=4 size=3 pad=1 batch_normalize=1 dilation=1
    activation=leaky [max] size=2 stride=2 padding=1 [conv] filters=4 groups=2 stride_x=1
    [shortcut] from=-3 alpha=2 weights_type=per_channel weights_normalization=relu [batchnorm]
    [upsample] stride=2 [reorg] stride=2 [route] layers=-1,3 groups=2 group_id=1 [avg]
    [scale_channels] from=-2 [dropout] probability=.1 [sam] from=-2
"""
ENDS = [
    "[conn] output=4 [soft] groups=2 temperature=2 [cost]",
    "[conv] filters=6 [yolo] classes=1 num=2 mask=1 anchors=1,2,3,4 nms_kind=diounms beta_nms=1",
    "[conv] filters=7 [region] classes=2 softmax=1 coords=4",
]
VALUES = st.integers(-4, 12).map(str) | st.sampled_from(
    ["", "x", "1e999", "nan", "-1,", "0,0,0", "256", "2147483647", "9" * 30, "٣", "\0"]
)


@st.composite
def damaged(draw, texts):
    lines = draw(st.sampled_from(texts)).split("\n")
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(lines) - 1))
        new_value = VALUES.map(lambda value, line=lines[at]: f"{line.split('=')[0]}={value}")
        lines[at] = draw(new_value | st.sampled_from(lines) | st.text(max_size=4))
    return "\n".join(lines)


@settings(max_examples=500)
@given(data=st.data())
def test_damaged_cfgs(cfg, data):
    text = data.draw(damaged([cfg(BODY + end) for end in ENDS]))
    with suppress(FewlabelError):
        spec = parse_cfg(text)
        largest = max(layer.shape.height * layer.shape.width for layer in spec.layers)
        small = spec.float_count < 1e5 and max(largest, spec.width * spec.height) < 1e4
        with torch.device("cpu" if small else "meta"):
            network = DarknetNetwork(spec).eval()
            images = torch.zeros(1, spec.channels, spec.height, spec.width)
            shapes = [
                output.shape[1:]
                for output in network.outputs_of(images, range(len(network.layers)))
            ]
            assert shapes == [layer.shape for layer in spec.layers]
            if spec.kind == "detector":
                assert network.decode(network(images))[1].shape[2] == spec.classes
            trunk = DarknetTrunk(spec).eval()
            assert trunk(images).shape == (1, trunk.width)


@pytest.fixture(scope="module")
def intact(cfg, build, tmp_path_factory):
    network, path = build(cfg(BODY + ENDS[0])), tmp_path_factory.mktemp("damage") / "x.weights"
    write_weights(path, network)
    return network, path, path.read_bytes()


@settings(max_examples=300)
@given(
    at=st.integers(0, 24) | st.integers(0, 4000),
    patch=st.binary(max_size=8) | st.just(b"\xff" * 8),
    end=st.none() | st.integers(0, 4000),
)
def test_damaged_weights(intact, at, patch, end):
    network, path, data = intact
    data = (data[:at] + patch + data[at + len(patch) :])[:end]
    path.write_bytes(data)
    try:
        record = read_weights(path, network, allow_partial=True)
    except FewlabelError:
        return
    write_weights(path, network, record)
    assert path.read_bytes() == data
