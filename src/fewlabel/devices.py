"""Which device and precision torch should use. A machine with no GPU is known without torch."""

import platform
import shutil
import sys
from contextlib import AbstractContextManager
from functools import cache
from typing import TYPE_CHECKING, Any

from fewlabel.errors import FewlabelError

if TYPE_CHECKING:
    from torch import Tensor


def choose_device(wanted: str = "auto") -> str:
    apple_silicon = sys.platform == "darwin" and platform.machine() == "arm64"
    may_have_gpu = apple_silicon or shutil.which("nvidia-smi") or shutil.which("rocm-smi")
    if wanted == "cpu" or (wanted == "auto" and not may_have_gpu):
        return "cpu"
    import torch

    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cuda"] * bool(present) + present + ["mps"] * torch.backends.mps.is_available()
    present.append("cpu")
    if wanted != "auto" and wanted not in present:
        raise FewlabelError(f"there is no device {wanted!r} here. Choose {' or '.join(present)}.")
    return present[0] if wanted == "auto" else wanted


def own_device(device: str, shared: bool = False) -> str:
    """With its number, which other threads need. Processes that share work each have a card."""
    if device != "cuda" and not (shared and device.startswith("cuda")):
        return device
    import torch

    return f"cuda:{torch.cuda.current_device()}"


def ready_for(device: str, tensor: "Tensor") -> "Tensor":
    """For a GPU, in pinned memory, from which it is copied while the card works."""
    if not device.startswith("cuda"):
        return tensor
    import torch

    with torch.cuda.device(device):
        return tensor.pin_memory()


def trains_in_bf16(device: str, precision: str) -> bool:
    """Left to choose, 16 bits are used only where the hardware computes in them.

    On a card that has no bf16, `autocast` takes float16 for it.
    """
    if precision != "auto":
        return precision == "bf16"
    import torch

    if device == "cpu":
        from fewlabel.runtime.sessions import has_bf16

        return has_bf16()
    return device.startswith("cuda") and torch.cuda.get_device_capability(device) >= (7, 0)


@cache
def needs_loss_scaling(device: str) -> bool:
    """Whether its 16 bits are float16, in which small gradients vanish."""
    if not device.startswith("cuda"):
        return False
    import torch

    with torch.cuda.device(device):
        return not torch.cuda.is_bf16_supported(including_emulation=False)


def autocast(device: str, bf16: bool) -> AbstractContextManager[Any]:
    import torch

    if device.startswith("cuda") and not bf16:  # or convolutions would keep only 10 bits
        return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    kind = torch.float16 if needs_loss_scaling(device) else torch.bfloat16
    return torch.autocast(device.split(":")[0], kind, enabled=bf16)
