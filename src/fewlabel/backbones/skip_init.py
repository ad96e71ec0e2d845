"""Building a network whose weights are about to be loaded."""

from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_DRAWS = (Tensor.uniform_, Tensor.normal_, Tensor.erfinv_)
_INITS = (nn.init.uniform_, nn.init.normal_, nn.init.kaiming_uniform_)


class SkipWeightInit(TorchFunctionMode):
    """Zeros in place of random weights, which take longer to draw than the real ones to load.

    On torch's `meta` device, the buffers that no file holds would be lost.
    """

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func not in (*_DRAWS, *_INITS):
            return func(*args, **kwargs)
        return nn.init.zeros_(args[0] if args else kwargs["tensor"])
