"""A Darknet model as a torch module."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fewlabel.darknet.box_decoding import decode_head
from fewlabel.darknet.layers import IMAGE, Shortcut
from fewlabel.darknet.modules import build_module
from fewlabel.darknet.spec import NetworkSpec, spent_outputs

_RESIDUAL_SCALE = 0.25  # keeps a fresh stack of residual blocks from doubling at every one


class LayerStack(nn.Module):
    """The first `count` layers of a cfg, as `layers.<index>` in the state dict."""

    def __init__(self, spec: NetworkSpec, count: int) -> None:
        super().__init__()
        self.spec = spec
        specs = spec.layers[:count]
        self.layers = nn.ModuleList(build_module(layer) for layer in specs)
        self._inputs = [layer.inputs for layer in specs]
        self._spent = spent_outputs(specs)
        for module, following in zip(self.layers, specs[1:], strict=False):
            if isinstance(following, Shortcut) and hasattr(module, "norm"):
                nn.init.constant_(module.get_parameter("norm.weight"), _RESIDUAL_SCALE)

    def outputs_of(self, images: Tensor, wanted: Sequence[int]) -> list[Tensor]:
        """Run as far as the `wanted` layers, holding no other output longer than it is needed."""
        outputs = {IMAGE: images}
        for index in range(max(wanted) + 1):
            outputs[index] = self.layers[index](*(outputs[i] for i in self._inputs[index]))
            for spent in self._spent[index]:
                if spent not in wanted:
                    del outputs[spent]
        return [outputs[index] for index in wanted]


class DarknetNetwork(LayerStack):
    """The network of a cfg, with random weights. Images are (N, C, H, W), RGB in 0..1."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec, len(spec.layers))
        self._kind, self._last, self._heads = spec.kind, spec.last_index, spec.heads

    def forward(self, images: Tensor) -> Tensor | tuple[Tensor, ...]:
        """Return a classifier's logits (N, classes), a detector's maps or a backbone's last."""
        if self._kind == "detector":
            return tuple(self.outputs_of(images, list(self._heads)))
        if self._kind == "classifier":
            return self.outputs_of(images, [self._last - 1])[0].flatten(1)
        return self.outputs_of(images, [self._last])[0]

    def probabilities(self, logits: Tensor) -> Tensor:
        """Apply a classifier's softmax, with the cfg's temperature and groups, to (N, classes)."""
        return self.layers[self._last](logits).flatten(1)

    def decode(self, raw_heads: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Decode a detector's raw maps to boxes (N, K, 4) and scores (N, K, classes), in float32.

        Boxes are x1, y1, x2, y2 as fractions of the input, ordered by head, anchor, row and
        column. A score is objectness times class probability.
        """
        size = (self.spec.width, self.spec.height)
        pairs = zip(raw_heads, self._heads.values(), strict=True)
        boxes, scores = zip(*(decode_head(raw, head, size) for raw, head in pairs), strict=True)
        return torch.cat(boxes, 1), torch.cat(scores, 1)
