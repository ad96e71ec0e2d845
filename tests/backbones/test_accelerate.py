from dataclasses import replace

import numpy as np
import pytest
import torch
from made_up import COLOURS, picture

from fewlabel.backbones import accelerate
from fewlabel.backbones.engines import open_engine
from fewlabel.backbones.loading import BackboneRequest, load_backbone
from fewlabel.data.images.preprocess import prepare
from fewlabel.runtime import sessions
from fewlabel.runtime.engine import lowest_cosine

PICTURES = [picture(colour, 0) for colour in COLOURS.values()]
REQUEST = BackboneRequest("test_vit", 96, pretrained=False)


def features(network, precision):
    engine = open_engine(network, precision)
    results = engine.run(PICTURES, lambda image: prepare(image, network.preprocessing))
    return engine.name, np.stack([outputs.arrays[0] for _, outputs in results])


@pytest.mark.skipif(not sessions.has_fast_int8(), reason="needs OpenVINO on x86")
def test_without_bf16_only_an_accelerated_backbone_runs_in_int8(monkeypatch):
    monkeypatch.setattr(sessions, "has_bf16", lambda: False)
    monkeypatch.setattr(accelerate, "_MOSTLY_LINEAR_LAYERS", "test_vit")
    network = load_backbone(replace(REQUEST, accelerate=True))
    (exact_name, exact), (name, fast) = features(network, "float32"), features(network, "auto")
    assert (exact_name, name) == ("openvino float32", "openvino int8")
    assert lowest_cosine([fast], [exact]) > 0.999
    assert open_engine(load_backbone(REQUEST)).name == "openvino float32"


@pytest.fixture
def pruned(monkeypatch):
    """A tiny transformer of 6 by 6 patches and 6 blocks, pruned as SigLIP is."""
    monkeypatch.setattr(accelerate, "SIGLIP", "test_vit")
    monkeypatch.setattr(accelerate, "SMALLEST_PRUNED", 96)
    monkeypatch.setattr(accelerate, "_PRUNING_BLOCK", 2)
    return load_backbone(replace(REQUEST, accelerate=True))


@torch.no_grad()
def test_pruning_is_the_same_as_hiding_those_patches_from_the_later_blocks(pruned):
    trunk = load_backbone(REQUEST).build_module()
    net = trunk.towers[0].net
    pixels = np.stack([prepare(image, pruned.preprocessing).pixels for image in PICTURES])
    images = trunk.normalize(torch.tensor(pixels))
    tokens = net.forward_intermediates(
        images, [2], return_prefix_tokens=True, output_fmt="NLC", intermediates_only=True
    )
    tokens = torch.cat(tokens[0][::-1], dim=1)
    seen = torch.tensor([True] + [(x + y) % 2 == 0 for y in range(6) for x in range(6)])
    for block in net.blocks[3:]:
        tokens = block(tokens, attn_mask=torch.where(seen, 0.0, -torch.inf).expand(37, 37))
    tokens = net.norm(tokens)[:, seen]
    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1).numpy()

    found = features(pruned, "float32")[1]
    assert found[:, : expected.shape[1]] == pytest.approx(expected, abs=1e-4)


def test_a_pruned_model_has_all_its_patches_as_a_backbone(pruned):
    assert load_backbone(BackboneRequest(pruned)).key == load_backbone(REQUEST).key != pruned.key
