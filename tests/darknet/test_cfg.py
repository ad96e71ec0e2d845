import re

import pytest
import torch

from fewlabel.darknet.builtin_cfgs import BUILTIN_NAMES, builtin_cfg
from fewlabel.darknet.cfg_sections import cfg_bytes, read_cfg
from fewlabel.darknet.network import DarknetNetwork
from fewlabel.darknet.spec import parse_cfg
from fewlabel.errors import FewlabelError

OUT_OF_SCOPE = re.compile(
    r"rnn|gru|lstm|occlusion|/go\.|writing|yolov1|t1\.test|9000|xnor|Gaussian|contrastive|trident"
)


def test_the_stock_cfgs_run_or_are_refused_by_line(shared):
    folder = shared / "darknet" / "cfg"
    kinds, ran = [], set()
    for path in sorted(folder.rglob("*.cfg")):
        out_of_scope = OUT_OF_SCOPE.search(path.relative_to(folder).as_posix())
        try:
            spec = parse_cfg(read_cfg(path))
        except FewlabelError as error:
            assert out_of_scope and re.match(r"cfg line \d+: ", str(error)), path
            continue
        kinds += [] if out_of_scope else [spec.kind]
        if spec.layers in ran:  # the forks share many
            continue
        ran.add(spec.layers)
        with torch.device("meta"), torch.no_grad():
            network = DarknetNetwork(spec).eval()
            outputs = network.outputs_of(
                torch.empty(2, spec.channels, spec.height, spec.width), range(len(network.layers))
            )
        assert [x.shape[1:] for x in outputs] == [layer.shape for layer in spec.layers], path
        assert sum(p.numel() for p in network.parameters()) == spec.parameter_count
    assert [kinds.count(kind) for kind in ("classifier", "detector", "backbone")] == [45, 56, 4]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("[lstm]", r"line 5: \[lstm\] is not a supported"),
        ("[conv]#first", "line 5.*must end with"),
        ("[conv] activation=plse", "line 6: activation=plse"),
        ("[conv] xnor=1", "line 6: xnor=1"),
        ("[conv] share_index=0", "line 6: share_index"),
        ("[conv] filters=0", "line 6.*at least 1"),
        ("[conv] filters=4 groups=2", "line 7.*must divide"),
        ("[conv] size=9", "line 5.*leaves nothing"),
        ("[upsample] stride=-2", "line 6: stride=-2"),
        ("[conv] [route] layers=1", "line 7.*before this one"),
        ("[conv] [max] stride=2 [route] layers=0,1", "line 9.*different sizes"),
        ("[conv] filters=7 [yolo] classes=1", "line 7.*needs filters=6"),
        ("[conv] filters=6 [yolo] classes=1 mask=1", "line 9: mask=1"),
        ("[conv] filters=6 [yolo] classes=1 nms_kind=cornersnms", "line 9: nms_kind"),
        ("[conv] filters=6 [yolo] classes=1 [conv]", "line 9.*detection head"),
        ("[conv] [shortcut] from=0 weights_type=per_channel", "line 8.*weights_normalization"),
        ("", "no layer"),
        ("[conv] " * 2001, "layers are over the limit"),
        ("[conn] output=9999999", "parameters are over the limit"),
        ("[upsample] stride=200 " * 2, "activations are over the limit"),
        ("[conv] filters=5000000 [dropout]", "activations at once"),
        ("[conv] filters=" + "9" * 5000, "too large"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_line(cfg, words, message):
    with pytest.raises(FewlabelError, match=message):
        parse_cfg(cfg(words))


def test_a_huge_input_is_refused(cfg):
    with pytest.raises(FewlabelError, match="input pixels"):
        parse_cfg(cfg("[avg]", width=5000, height=5000))


@pytest.mark.parametrize(
    ("options", "exponent"),
    [("", None), ("nms_kind=greedynms beta_nms=1", 0.6), ("nms_kind=diounms beta_nms=.8", 0.8)],
)
def test_the_last_head_sets_the_suppression_rule(cfg, options, exponent):
    first = "letter_box=1 [conv] filters=6 [yolo] classes=1 nms_kind=diounms"
    spec = parse_cfg(cfg(f"{first} [route] layers=0 [yolo] classes=1 {options}"))
    assert (spec.distance_exponent, spec.letterbox, spec.classes) == (exponent, True, 1)


def test_the_file_comes_back_byte_for_byte(cfg, tmp_path):
    data = b"\xef\xbb\xbf# caf\xe9\r\n" + cfg("[conv] filters=4#8").replace("\n", "\r\n").encode()
    (path := tmp_path / "x.cfg").write_bytes(data)
    spec = parse_cfg(read_cfg(path))
    assert spec.layers[0].shape == (4, 8, 8)
    assert cfg_bytes(spec.text) == data


def test_darknet53_has_the_published_size():
    spec = parse_cfg(builtin_cfg("darknet53"))
    assert (spec.parameter_count, spec.float_count) == (41_609_928, 41_645_640)


@pytest.mark.parametrize("name", BUILTIN_NAMES)
def test_built_in_models_equal_the_stock_cfgs(shared, name):
    text = read_cfg(shared / "darknet" / "cfg" / "AlexeyAB" / f"{name}.cfg")
    if name == "yolov3-tiny":  # the mask with which the official weights were trained
        text = text.replace("mask = 0,1,2", "mask = 1,2,3")
    ours, theirs = parse_cfg(builtin_cfg(name)), parse_cfg(text)
    assert (ours.width, ours.height, ours.layers) == (theirs.width, theirs.height, theirs.layers)


def test_a_custom_tiny_model_has_the_stock_mask():
    assert parse_cfg(builtin_cfg("yolov3-tiny", 2)).layers[-1].anchors[0] == (10, 14)
