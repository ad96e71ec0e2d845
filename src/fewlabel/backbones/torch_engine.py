"""The engine for GPUs, and for a model that is not worth compiling."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch

from fewlabel.data.images import UnreadableImage
from fewlabel.data.preprocess import Prepared, Preprocessing
from fewlabel.devices import autocast, trains_in_bf16
from fewlabel.parallel import batched, thread_map
from fewlabel.runtime.engine import Outputs, agrees, attempt, run_loaded
from fewlabel.runtime.manifest import Precision
from fewlabel.runtime.samples import sample_pictures

T = TypeVar("T")

_BATCH_PIXELS = 64 * 224 * 224


class TorchEngine:
    def __init__(
        self,
        module: torch.nn.Module,
        preprocessing: Preprocessing,
        precision: Precision,
        device: str,
    ) -> None:
        self._module, self._device = module.to(device), device
        self._batch = max(
            1,
            _BATCH_PIXELS
            // (4 if device == "cpu" else 1)
            // (preprocessing.width * preprocessing.height),
        )
        self._bf16 = trains_in_bf16(device, precision)
        if self._bf16 and precision == "auto":
            pictures = sample_pictures(preprocessing)
            reduced, exact = (self._forward(pictures, bf16) for bf16 in (True, False))
            self._bf16 = agrees(reduced, exact, reduced=True)

    @property
    def name(self) -> str:
        return f"torch {'bf16' if self._bf16 else 'float32'}"

    def run(
        self, items: Iterable[T], load: Callable[[T], Prepared], *, repeatable: bool = False
    ) -> Iterator[tuple[T, Outputs | UnreadableImage]]:
        def load_all(batch: list[T]) -> list[tuple[T, Prepared | UnreadableImage]]:
            return [(item, attempt(load, item)) for item in batch]

        def session(images: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
            return list(map(list, zip(*self._forward(np.stack(images), self._bf16), strict=True)))

        for batch in thread_map(load_all, batched(items, self._batch)):
            yield from run_loaded(batch, session)

    def _forward(self, pixels: np.ndarray, bf16: bool) -> list[np.ndarray]:
        with torch.inference_mode(), autocast(self._device, bf16):
            outputs = self._module(torch.from_numpy(pixels).to(self._device))
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        return [output.float().cpu().numpy() for output in outputs]
