"""Which device and precision torch should use. A machine with no GPU is known without torch."""

import platform
import shutil
import sys
from contextlib import AbstractContextManager
from typing import Any

from fewlabel.errors import FewlabelError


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


def trains_in_bf16(device: str, precision: str) -> bool:
    """Left to choose, bf16 is used only where the hardware computes in it."""
    if precision != "auto":
        return precision == "bf16"
    import torch

    if device == "cpu":
        from fewlabel.runtime.sessions import has_bf16

        return has_bf16()
    return device.startswith("cuda") and torch.cuda.is_bf16_supported(including_emulation=False)


def autocast(device: str, bf16: bool) -> AbstractContextManager[Any]:
    import torch

    return torch.autocast(device.split(":")[0], torch.bfloat16, enabled=bf16)
