from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional

import fewlabel
from fewlabel.backbones.to_onnx import to_onnx, torch_answers
from fewlabel.data.images.preprocess import Preprocessing
from fewlabel.runtime.sessions import onnxruntime_session
from fewlabel.runtime.synthetic_images import synthetic_images
from fewlabel.store.onnx_opset import make_safe_for_tensorrt


class Sampler(torch.nn.Module):
    def __init__(self, gelu, mode):
        super().__init__()
        self.gelu, self.mode = torch.nn.GELU(gelu), mode

    def forward(self, images):
        values = self.gelu(images / 64 - 2)
        maps, places = values.permute(0, 3, 1, 2), values[..., :2] / 2
        return functional.grid_sample(maps, places, self.mode, align_corners=False)


@pytest.mark.parametrize(("gelu", "mode"), [("none", "bilinear"), ("tanh", "bicubic")])
def test_grid_sample_goes_back_to_opset_19_with_the_same_answers(gelu, mode):
    module, rule = Sampler(gelu, mode), Preprocessing(width=16, height=16)
    model = onnx.load_from_string(to_onnx(module, rule))
    make_safe_for_tensorrt(model)
    onnx.checker.check_model(model, full_check=True)
    assert [opset.version for opset in model.opset_import] == [19]
    assert not any(a.s in (b"linear", b"cubic") for n in model.graph.node for a in n.attribute)
    answers = onnxruntime_session(model.SerializeToString(), 1)(list(synthetic_images(rule)))
    assert np.array(answers)[:, 0] == pytest.approx(torch_answers(module, rule)[0], abs=1e-4)


def test_an_exported_detector_is_in_opset_19(tmp_path):
    fewlabel.export(Path(__file__).parents[1] / "fixtures/format-2/dense", tmp_path / "a.onnx")
    model = onnx.load(tmp_path / "a.onnx")
    assert "GridSample" in {node.op_type for node in model.graph.node}
    assert model.opset_import[0].version == 19
