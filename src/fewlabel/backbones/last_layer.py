"""Finding the classifier at the end of any torch module, by running it."""

import torch
from torch import Tensor, nn

from fewlabel.backbones.layers import forward_hooks
from fewlabel.errors import FewlabelError


def find_last_layer(net: nn.Module, example: Tensor) -> tuple[str | None, tuple[int, ...]]:
    """Name the layer that a new head replaces, or return None for a feature extractor.

    With it comes the shape of its weight, or () where a linear head put in its place would not
    compute the same, as when an activation follows.
    """
    calls: list[tuple[nn.Module, Tensor]] = []
    weighted = {m: name for name, m in net.named_modules() if list(m.parameters(recurse=False))}

    def record(module: nn.Module, _: object, output: Tensor) -> None:
        if isinstance(output, Tensor):
            calls.append((module, output.clone()))  # an in-place activation may follow

    try:
        with forward_hooks(weighted, record), torch.no_grad():
            answer = net.eval()(example + torch.linspace(-1, 1, example.shape[-1]))
    except (RuntimeError, AssertionError, ValueError) as error:
        raise FewlabelError(
            f"the backbone does not run on images of shape {tuple(example.shape[1:])}; "
            f"set the size that it needs. It says: {str(error).splitlines()[0]}"
        ) from error
    if not calls or not isinstance(answer, Tensor):
        return None, ()
    layer, output = calls[-1]
    is_linear = isinstance(layer, nn.Linear) and output.ndim == 2
    is_pointwise = isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1)
    logits = output.reshape(*output.shape[:2], -1).mean(2)
    if not (is_linear or is_pointwise) or answer.squeeze((-1, -2)).shape != logits.shape:
        return None, ()
    forms = (logits, logits.softmax(1), logits.log_softmax(1))
    exact = any(torch.allclose(answer.flatten(1), form, atol=1e-4) for form in forms)
    shape = tuple(layer.get_parameter("weight").shape)
    return weighted[layer], shape if exact and layer.bias is not None else ()
