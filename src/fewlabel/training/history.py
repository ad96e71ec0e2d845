"""Loss and accuracy by epoch, on training and held-out images. They decide nothing."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextvars import Context
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fewlabel.devices import autocast
from fewlabel.distributed import all_gather, shard
from fewlabel.parallel import batched
from fewlabel.training.objective import Learner
from fewlabel.training.schedule import Schedule

# An image that is measured costs about a third of one that is trained on.
_MEASURED_SHARE = 0.1  # of the images that are trained on, for each of the two sets
_FEWEST_IMAGES, _MOST_IMAGES = 32, 200  # of each set
_FEWEST_POINTS, _MOST_POINTS = 10, 100


@dataclass(frozen=True)
class MeasuredImages:
    """Images without augmentation, in a random order, of which the first few are measured."""

    count: int
    example: Callable[[int], tuple[np.ndarray, ...]]


def class_figures(learner: Learner, *batch: Tensor) -> dict[str, Tensor]:
    """Return the mean cross-entropy and accuracy, for class ids or for (N, classes) booleans."""
    pixels, truths = batch
    logits = learner(pixels).float()
    if truths.ndim == 1:
        loss, hits = functional.cross_entropy(logits, truths), logits.argmax(1) == truths
    else:
        loss = functional.binary_cross_entropy_with_logits(logits, truths.float())
        hits = ((logits > 0) == truths).all(1)
    return {"loss": loss, "accuracy": hits.float().mean()}


@dataclass
class HistoryRecorder:
    """Measures a learner at the ends of epochs, and leaves its weights and modes as they were."""

    sets: Mapping[str, MeasuredImages]  # by the prefix of their figures' names
    figures: Callable[..., dict[str, Tensor]] = class_figures
    records: list[dict[str, float]] = field(default_factory=list)

    def plan(self, schedule: Schedule, epoch_length: int) -> None:
        """Choose how many images to measure, and how often, so that it costs little time."""
        views = schedule.steps * schedule.batch_size
        epochs, affordable = max(1, views // epoch_length), _MEASURED_SHARE * views
        self._images = int(np.clip(affordable / epochs, _FEWEST_IMAGES, _MOST_IMAGES))
        points = np.clip(affordable / self._images, _FEWEST_POINTS, _MOST_POINTS)
        self._interval = math.ceil(epochs / points) * epoch_length
        self._batch_size, self._epoch_length = schedule.batch_size, epoch_length

    def is_due(self, steps_done: int) -> bool:
        """Tell whether the last step ended an epoch that is measured."""
        return steps_done * self._batch_size % self._interval < self._batch_size

    def record(self, learner: Learner, steps_done: int, device: str, bf16: bool) -> None:
        record = {"epoch": round(steps_done * self._batch_size / self._epoch_length, 2)}
        modes = {layer: layer.training for layer in learner.modules()}
        learner.eval()
        for prefix, images in self.sets.items():
            with torch.no_grad(), autocast(device, bf16):
                means = self._measure(learner, images, device)
            record |= {f"{prefix}_{name}": round(mean, 4) for name, mean in means.items()}
        for layer, mode in modes.items():
            layer.training = mode
        self.records.append({name: v for name, v in record.items() if math.isfinite(v)})

    def _measure(self, learner: Learner, images: MeasuredImages, device: str) -> dict[str, float]:
        """Return the mean of each figure. Each process measures a part of the images."""
        rows = range(min(images.count, self._images))
        own = [
            self._sums(learner, [images.example(row) for row in part], device)
            for part in batched(rows[shard(len(rows))], self._batch_size)
        ]
        sums = [each for part in all_gather(own, "history") for each in part]
        return {name: sum(each[name] for each in sums) / len(rows) for name in sums[0]}

    def _sums(
        self, learner: Learner, examples: Sequence[tuple[np.ndarray, ...]], device: str
    ) -> dict[str, float]:
        batch = [torch.as_tensor(np.stack(c), device=device) for c in zip(*examples, strict=True)]
        # In an empty context a loss does not wait for the other processes; see `normalizer`.
        figures = Context().run(self.figures, learner, *batch)
        return {name: len(examples) * float(mean) for name, mean in figures.items()}
