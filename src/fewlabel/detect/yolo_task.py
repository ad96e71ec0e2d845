"""A Darknet detector and its data, as the training loop takes them."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.backbones.trunk import with_channels
from fewlabel.darknet.network import DarknetNetwork
from fewlabel.detect.views import Views
from fewlabel.detect.yolo_loss import yolo_loss
from fewlabel.training.task import Learner

_PANES = 4  # of a mosaic


class YoloLearner(Learner):
    """It trains `net` in place. The layers in `new` are the head, and the rest the backbone."""

    def __init__(self, net: DarknetNetwork, new: Collection[int]) -> None:
        backbone, head = (
            nn.ModuleList(layer for i, layer in enumerate(net.layers) if (i in new) == is_new)
            for is_new in (False, True)
        )
        super().__init__(backbone, head)
        self.net = net.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        for index, layer in enumerate(net.layers):
            if isinstance(layer, nn.Dropout):  # a third of a light network's time on a CPU
                net.layers[index] = nn.Identity()
        for index in net.spec.heads:  # the sigmoid before `new_coords` needs more than bf16
            activation = net.layers[index - 1].get_submodule("activation")
            activation.register_forward_pre_hook(lambda _, inputs: inputs[0].float())

    def forward(self, pixels: Tensor) -> Tensor:
        """(N, H, W, 3) in 0..255 to the raw map of each head."""
        return self.net(with_channels(pixels.permute(0, 3, 1, 2) / 255, self.net.spec.channels))


class YoloTask:
    def __init__(self, views: Views, most_boxes: int) -> None:
        """`most_boxes` is that of any one image."""
        self._views, self._rows = views, _PANES * most_boxes
        self.epoch = np.arange(len(views))

    def example(self, index: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        pixels, targets = self._views.view(index, random)
        return pixels, np.pad(targets, ((0, self._rows - len(targets)), (0, 0)))

    def loss(self, learner: Learner, *batch: Tensor) -> Tensor:
        pixels, targets = batch
        assert isinstance(learner, YoloLearner)
        return yolo_loss(learner.net, learner(pixels), targets)
