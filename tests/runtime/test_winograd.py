import numpy as np
import onnx
import pytest
import torch
from torch import nn

from fewlabel.backbones.to_onnx import to_onnx
from fewlabel.backbones.trunk import Normalize
from fewlabel.data.images.preprocess import Preprocessing
from fewlabel.runtime.sessions import onnxruntime_session
from fewlabel.runtime.synthetic_images import synthetic_images
from fewlabel.runtime.winograd import with_winograd


@pytest.mark.parametrize("size", [(8, 8), (13, 9), (24, 20), (21, 27)])
def test_the_rewritten_graph_computes_what_torch_does(size, tmp_path):
    torch.manual_seed(0)
    rule = Preprocessing(width=size[0], height=size[1])
    module = nn.Sequential(
        Normalize(rule),
        nn.Conv2d(3, 64, 3, padding=1),
        nn.Conv2d(64, 70, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(70, 64, 3, padding=1, bias=False),
        nn.Conv2d(64, 64, 3, padding=2, dilation=2),
        nn.Conv2d(64, 64, 3, 2, padding=1),
    )
    (tmp_path / "graph.onnx").write_bytes(to_onnx(module, rule))
    rewritten = with_winograd(tmp_path / "graph.onnx")
    assert [node.op_type for node in onnx.load_from_string(rewritten).graph.node].count("Conv") == 3
    picture = synthetic_images(rule)[0]
    expected = module(torch.from_numpy(picture)[None])[0].detach().numpy()
    ((found,),) = onnxruntime_session(rewritten, 1)([picture])
    assert np.abs(found - expected).max() < 1e-5 * np.abs(expected).max()
