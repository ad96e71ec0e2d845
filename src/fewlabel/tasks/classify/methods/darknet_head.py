"""An imported Darknet classifier as a backbone and a head, so that the head can grow."""

from dataclasses import replace

import numpy as np

from fewlabel.backbones.engines import graph_of
from fewlabel.backbones.loading import BackboneRequest, load_backbone
from fewlabel.errors import FewlabelError
from fewlabel.runtime.head import Head
from fewlabel.runtime.model import Model
from fewlabel.runtime.network import under


def with_head_apart(model: Model) -> Model:
    """Split the last linear layer off a model that has no separate head."""
    if model.head:
        return model
    network = load_backbone(BackboneRequest(model.network))
    network = replace(network, preprocessing=model.network.preprocessing)
    kept = under("towers.0.net.", network.tensors)
    rest = [
        tensor for name, tensor in under("net.", model.network.tensors).items() if name not in kept
    ]
    if len(rest) == 2:
        bias, weight = sorted(rest, key=np.ndim)
        head = Head(((weight.reshape(len(bias), -1), bias),))
        (features,), (expected,) = graph_of(network).expected, graph_of(model.network).expected
        if weight.size == len(bias) * network.width and np.allclose(
            head.probabilities(features), expected, atol=1e-3
        ):
            model = model.with_manifest(architecture=network.architecture)
            return replace(model, network=network, head=head)
    raise FewlabelError(
        "this network does not end in a linear layer and a softmax, so classes cannot be added. "
        "Distill it, and extend the student."
    )
