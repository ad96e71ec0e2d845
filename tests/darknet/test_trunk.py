import cv2
import numpy as np
import pytest
import torch

from fewlabel.darknet.backbone_cut import find_cut
from fewlabel.darknet.builtin_cfgs import builtin_cfg
from fewlabel.darknet.cfg_sections import cfg_bytes, read_cfg
from fewlabel.darknet.spec import parse_cfg
from fewlabel.darknet.trunk import DarknetTrunk, with_classifier_head
from fewlabel.darknet.weights import write_weights
from fewlabel.errors import FewlabelError

UNIT = "[convolutional] batch_normalize=1 filters=4 size=3 stride=1 pad=1 activation=leaky "
LINEAR = "[convolutional] filters=6 size=1 stride=1 pad=1 activation=linear "


@pytest.fixture
def rebuild(tmp_path):
    """Give a network a head of 3 classes; check it against trunk and Linear, and in OpenCV."""

    def check(network, layer_count=None, size=None):
        spec = network.spec
        width, height = size or (spec.width, spec.height)
        trunk = DarknetTrunk(spec, layer_count).eval().requires_grad_(False)
        assert not trunk.load_state_dict(network.state_dict(), strict=False).missing_keys
        head = torch.nn.Linear(trunk.width, 3).requires_grad_(False)
        rebuilt, changes = with_classifier_head(
            spec,
            layer_count,
            trunk.state_dict(),
            head.weight,
            head.bias,
            width=width,
            height=height,
        )
        images = torch.rand(2, 3, height, width)
        expected = head(trunk(images)).softmax(1)
        torch.testing.assert_close(rebuilt.probabilities(rebuilt(images)), expected)

        (tmp_path / "x.cfg").write_bytes(cfg_bytes(rebuilt.spec.text))
        write_weights(tmp_path / "x.weights", rebuilt)
        reader = cv2.dnn.readNetFromDarknet(str(tmp_path / "x.cfg"), str(tmp_path / "x.weights"))
        reader.setInput(images.numpy())
        np.testing.assert_allclose(reader.forward().reshape(2, 3), expected, atol=2e-3)
        return rebuilt.spec.text, changes

    return check


@pytest.mark.parametrize(
    ("tail", "changes"),
    [
        (LINEAR + "[avgpool] [softmax] [cost]", ["line 13: filters=6 -> filters=3"]),
        ("[avgpool] " + LINEAR + "[softmax]", ["line 14: filters=6 -> filters=3"]),
        (
            "[connected] output=3 [softmax] temperature=2",
            ["after line 12: added activation=linear", "line 15: temperature=2 -> temperature=1"],
        ),
        (
            UNIT + "[avgpool] [softmax] groups=2",
            [
                "line 13: batch_normalize=1 -> batch_normalize=0",
                "line 14: filters=4 -> filters=3",
                "line 15: size=3 -> size=1",
                "line 18: activation=leaky -> activation=linear",
                "line 21: groups=2 -> groups=1",
            ],
        ),
        (
            "dontload=1 [avgpool] [connected] output=3 activation=linear [softmax]",
            ["line 12: dontload=1 -> dontload=0"],
        ),
    ],
)
def test_a_classifier_changes_only_where_it_must(cfg, build, rebuild, tail, changes):
    assert rebuild(build(cfg(UNIT + tail)))[1] == changes


@pytest.mark.parametrize(
    ("tail", "layer_count", "removed"),
    [
        ("", None, []),
        (LINEAR + "[yolo] classes=1", None, ["lines 12-19: removed"]),
        (LINEAR + "[maxpool] size=8 stride=8 [softmax]", None, ["lines 12-21: removed"]),
        (UNIT + "[avgpool] " + LINEAR + "[softmax]", 1, ["lines 12-26: removed"]),
    ],
)
def test_other_models_are_cut_and_get_a_head(cfg, build, rebuild, tail, layer_count, removed):
    text, changes = rebuild(build(cfg(UNIT + tail).rstrip()), layer_count)
    assert text.startswith(cfg(UNIT))
    assert changes[:-1] == removed
    assert changes[-1].startswith("at the end: added [avgpool] [convolutional] filters=3")


def test_comments_and_line_endings_stay(cfg, build, rebuild):
    text = cfg("#mine " + UNIT + LINEAR + "[avgpool] [softmax]").replace("\n", "\r\n")
    text = text.replace("filters=6", "filters = 6 # classes")
    expected = text.replace("= 6 #", "= 3 #").replace("width=8", "width=16")
    assert rebuild(build(text), size=(16, 8))[0] == expected


def test_a_flattening_network_keeps_its_size(cfg):
    spec = parse_cfg(cfg(UNIT + "[connected] output=5 [connected] output=2 [softmax]"))
    trunk = DarknetTrunk(spec)
    assert trunk.fixed_size
    with pytest.raises(FewlabelError, match="its own size, 8x8"):
        with_classifier_head(
            spec, None, trunk.state_dict(), torch.ones(3, 5), torch.ones(3), width=9, height=9
        )


@pytest.mark.parametrize(
    ("name", "layer_count", "cut"),
    [
        ("darknet53", None, (76, True)),
        ("darknet53", 74, (76, True)),
        ("yolov3", None, (75, False)),
        ("yolov3", 74, (75, False)),
        ("yolov3-tiny", None, (13, False)),
        ("yolov3-tiny", 11, (11, False)),
    ],
)
def test_where_the_built_in_models_are_cut(name, layer_count, cut):
    assert find_cut(parse_cfg(builtin_cfg(name)), layer_count) == cut


def test_where_yolov4_is_cut(reference):
    assert find_cut(parse_cfg(read_cfg(reference / "zoo/yolov4/model.cfg")), None).kept == 105


@pytest.mark.parametrize("name", ["tiny-darknet", "yolo-fastest-1.1"])
def test_real_models(reference, load, rebuild, name):
    rebuild(load(reference / "real" / name)[0], size=(96, 64))
