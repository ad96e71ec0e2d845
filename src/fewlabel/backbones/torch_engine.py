"""The engine for GPUs, and for a model that is not worth compiling."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from fewlabel.data.images.decode import UnreadableImage
from fewlabel.data.images.preprocess import PreparedImage, Preprocessing
from fewlabel.devices import (
    autocast,
    copy_to,
    indexed_device,
    needs_loss_scaling,
    pinned_for,
    trains_in_bf16,
)
from fewlabel.parallel import batched, thread_map
from fewlabel.runtime.engine import Loaded, Outputs, agrees, load_batch, paired
from fewlabel.runtime.manifest import Precision
from fewlabel.runtime.synthetic_images import synthetic_images

T = TypeVar("T")

_BATCH_PIXELS = 64 * 224 * 224


class TorchEngine:
    """Decoding, the network and the reader of the outputs each work on a batch of their own."""

    def __init__(
        self,
        module: torch.nn.Module,
        preprocessing: Preprocessing,
        precision: Precision,
        device: str,
    ) -> None:
        self._device = device = indexed_device(device)
        self._module = module.to(device)
        room = _BATCH_PIXELS // (4 if device == "cpu" else 1)
        self._batch = max(1, room // (preprocessing.width * preprocessing.height))
        self._bf16 = trains_in_bf16(device, precision)
        if self._bf16 and precision == "auto":
            pictures = torch.from_numpy(synthetic_images(preprocessing))
            reduced, exact = (self._forward(pictures, bf16) for bf16 in (True, False))
            self._bf16 = agrees(reduced, exact, "bf16")

    @property
    def name(self) -> str:
        reduced = "float16" if needs_loss_scaling(self._device) else "bf16"
        return f"torch {reduced if self._bf16 else 'float32'}"

    def run(
        self, items: Iterable[T], load: Callable[[T], PreparedImage], *, repeatable: bool = False
    ) -> Iterator[tuple[T, Outputs | UnreadableImage]]:
        def staged(
            batch: list[T],
        ) -> tuple[Loaded[T], Tensor]:
            loaded, images = load_batch(batch, load)
            pixels = torch.from_numpy(np.stack(images)) if images else torch.zeros(0)
            return loaded, pinned_for(self._device, pixels)

        def answered(
            stage: tuple[Loaded[T], Tensor],
        ) -> list[tuple[T, Outputs | UnreadableImage]]:
            loaded, pixels = stage
            outputs = self._forward(pixels, self._bf16) if len(pixels) else []
            return paired(loaded, map(list, zip(*outputs, strict=True)))

        stages = thread_map(staged, batched(items, self._batch))
        on_cpu = self._device == "cpu"
        for results in map(answered, stages) if on_cpu else thread_map(answered, stages, 1):
            yield from results

    def _forward(self, pixels: Tensor, bf16: bool) -> list[np.ndarray]:
        with torch.inference_mode(), autocast(self._device, bf16):
            outputs = self._module(copy_to(self._device, pixels))
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        return [output.float().cpu().numpy() for output in outputs]
