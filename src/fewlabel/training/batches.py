"""Batches that depend on the seed and the step alone, so that a run resumes exactly."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from fewlabel.parallel import thread_map
from fewlabel.training.schedule import Schedule
from fewlabel.training.task import Task


def batches(
    task: Task, schedule: Schedule, first_step: int, threads: int
) -> Iterator[list[Tensor]]:
    """Every batch is full: one that reaches the end of an epoch goes on into the next."""
    epoch, size = task.epoch, schedule.batch_size

    @lru_cache(maxsize=4)
    def order(number: int) -> np.ndarray:
        return np.random.default_rng([schedule.seed, 0, number]).permutation(epoch)

    def example(position: int) -> tuple[np.ndarray, ...]:
        number, offset = divmod(position, len(epoch))
        random = np.random.default_rng([schedule.seed, 1, position])
        return task.example(int(order(number)[offset]), random)

    def batch(step: int) -> list[Tensor]:
        examples = [example(position) for position in range(step * size, (step + 1) * size)]
        return [torch.from_numpy(np.stack(column)) for column in zip(*examples, strict=True)]

    return thread_map(batch, range(first_step, schedule.steps), threads)
