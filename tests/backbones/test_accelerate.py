from dataclasses import replace

import numpy as np
import pytest
from made_up import COLOURS, picture

from fewlabel.backbones.engines import open_engine
from fewlabel.backbones.loading import BackboneRequest, load_backbone
from fewlabel.data.images.preprocess import prepare
from fewlabel.runtime import sessions
from fewlabel.runtime.engine import lowest_cosine

PICTURES = [picture(colour, 0) for colour in COLOURS.values()]
REQUEST = BackboneRequest("vit_tiny_patch16_224", 96, pretrained=False)


def features(network, precision):
    engine = open_engine(network, precision)
    results = engine.run(PICTURES, lambda image: prepare(image, network.preprocessing))
    return engine.name, np.stack([outputs.arrays[0] for _, outputs in results])


@pytest.mark.skipif(not sessions.has_fast_int8(), reason="needs OpenVINO on x86")
def test_without_bf16_only_an_accelerated_backbone_runs_in_int8(monkeypatch):
    monkeypatch.setattr(sessions, "has_bf16", lambda: False)
    network = load_backbone(replace(REQUEST, accelerate=True))
    (exact_name, exact), (name, fast) = features(network, "float32"), features(network, "auto")
    assert (exact_name, name) == ("openvino float32", "openvino int8")
    assert lowest_cosine([fast], [exact]) > 0.999
    assert open_engine(load_backbone(REQUEST)).name == "openvino float32"
