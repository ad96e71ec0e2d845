import itertools
import os

import numpy as np
import pytest
import torch
from torch import nn

from fewlabel.darknet.builtin_cfgs import builtin_cfg

DETECTOR = """
    [conv] filters=4 size=3 pad=1 batch_normalize=1 activation=leaky [max] size=2 stride=2
    [conv] filters=4 size=3 pad=1 batch_normalize=1 activation=mish [shortcut] from=-2 [dropout]
    [conv] filters=14 activation=linear [yolo] classes=2 num=2 anchors=2,3,4,5 scale_x_y=1.1
    [route] layers=3 groups=2 group_id=1 [upsample] [route] layers=-1,0
    [conv] filters=7 activation=linear [yolo] classes=2 anchors=1,2
"""


class Decoded(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images):
        return self.network.decode(self.network(images))


def test_onnx_is_lean_and_takes_any_batch(cfg, build):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    model = Decoded(build(cfg(DETECTOR, width=12, channels=1))).eval()
    batch = ({0: torch.export.Dim("batch")},)
    example = (torch.rand(2, 1, 8, 12),)
    graph = torch.onnx.export(model, example, dynamic_shapes=batch, verbose=False).model_proto
    operations = {node.op_type for node in graph.graph.node}
    assert not operations & {"BatchNormalization", "Pad", "ScatterND", "Shape", "Range", "Dropout"}
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    images = torch.rand(3, 1, 8, 12)
    outputs = session.run(None, {"images": images.numpy()})
    for actual, expected in zip(outputs, model(images), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_a_detector_trains_and_keeps_its_anchors_in_pixels_at_another_size(cfg, build):
    network = build(cfg(DETECTOR)).train().requires_grad_()
    raw = network(torch.rand(2, 3, 16, 32))
    sum(part.sum() for part in network.decode(raw)).backward()
    assert all(parameter.grad.any() for parameter in network.parameters())
    x1, y1, x2, y2 = network.decode([head.detach() * 0 for head in raw])[0][0, 0].tolist()
    assert ((x2 - x1) * 32, (y2 - y1) * 16) == pytest.approx((2, 3))


def test_every_small_max_pool(cfg, build):
    for size, stride, width in itertools.product(range(1, 5), range(1, 4), range(4, 7)):
        for padding in range(2 * size - 1):
            words = f"[max] size={size} stride={stride} padding={padding}"
            network, x = build(cfg(words, width=width, height=5)), -torch.rand(1, 3, 5, width)
            sides = (padding // 2, padding - padding // 2) * 2
            windows = nn.functional.pad(x, sides, value=-9).unfold(2, size, stride)
            assert torch.equal(network(x), windows.unfold(3, size, stride).amax((4, 5)))


def test_random_weights_keep_the_signal_at_a_workable_size(build):
    assert 0.05 < build(builtin_cfg("darknet53", 6))(torch.rand(1, 3, 32, 32)).std() < 50
