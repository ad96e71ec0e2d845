"""Batches that depend on the seed and the step alone, so that a run resumes exactly."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from fewlabel.devices import copy_to, pinned_for
from fewlabel.errors import FewlabelError
from fewlabel.parallel import cores, thread_map
from fewlabel.training.data_parallel import own_rows
from fewlabel.training.objective import Objective
from fewlabel.training.schedule import Schedule
from fewlabel.training.workers import forked_map, worker_count


def batches(
    objective: Objective, schedule: Schedule, first_step: int, device: str, may_fork: bool = False
) -> Iterator[list[Tensor]]:
    """Yield this process's rows of each batch. One that ends an epoch goes on into the next."""
    epoch, rows = objective.epoch, own_rows(schedule.batch_size, device)

    @lru_cache(maxsize=4)
    def order(number: int) -> np.ndarray:
        return np.random.default_rng([schedule.seed, 0, number]).permutation(epoch)

    def example(position: int) -> tuple[np.ndarray, ...]:
        number, offset = divmod(position, len(epoch))
        random = np.random.default_rng([schedule.seed, 1, position])
        return objective.example(int(order(number)[offset]), random)

    def batch(step: int) -> list[np.ndarray] | FewlabelError:
        try:
            examples = [example(step * schedule.batch_size + row) for row in rows]
        except FewlabelError as error:
            return error  # raised in a worker, it would get a traceback for a message
        return [np.stack(column) for column in zip(*examples, strict=True)]

    def staged(made: list[np.ndarray] | FewlabelError) -> list[Tensor]:
        if isinstance(made, FewlabelError):
            raise made
        return [pinned_for(device, torch.as_tensor(column)) for column in made]

    steps = range(first_step, schedule.steps)
    forks = may_fork and device != "cpu"
    if forks and (workers := worker_count(len(rows) * sum(part.nbytes for part in example(0)))):
        ready = thread_map(staged, forked_map(batch, steps, workers), 1)
    else:
        threads = 1 if device == "cpu" else cores()  # on a CPU, the network needs the cores
        ready = thread_map(lambda step: staged(batch(step)), steps, threads)
    for tensors in ready:
        yield [copy_to(device, tensor) for tensor in tensors]
