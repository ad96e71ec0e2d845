"""Batches that depend on the seed and the step alone, so that a run resumes exactly."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from fewlabel.devices import copy_to, ready_for
from fewlabel.errors import FewlabelError
from fewlabel.parallel import cores, thread_map
from fewlabel.processes.joining import Agreed
from fewlabel.training.objective import Objective
from fewlabel.training.schedule import Schedule
from fewlabel.training.workers import forked_map, worker_count

if TYPE_CHECKING:
    from fewlabel.processes.team import Team


def batches(
    task: Objective,
    schedule: Schedule,
    first_step: int,
    device: str,
    team: "Team | None" = None,
    may_fork: bool = False,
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

    def batch(step: int) -> list[np.ndarray] | Agreed:
        try:
            examples = [example(position) for position in range(step * size, (step + 1) * size)]
        except FewlabelError as error:
            return Agreed(str(error))
        return [np.stack(column) for column in zip(*examples, strict=True)]

    def staged(made: list[np.ndarray] | Agreed) -> list[Tensor]:
        if isinstance(made, Agreed):
            raise made
        return [ready_for(device, torch.as_tensor(column)) for column in made]

    steps = range(first_step, schedule.steps)
    threads = 1 if device == "cpu" else cores()  # on a CPU, the network needs the cores
    forks = may_fork and device != "cpu" and team is None
    if forks and (workers := worker_count(size * sum(part.nbytes for part in example(0)))):
        ready = thread_map(staged, forked_map(batch, steps, workers), 1)
    elif team is None:
        ready = thread_map(lambda step: staged(batch(step)), steps, threads)
    else:  # the processes take turns
        own = thread_map(batch, steps[team.rank :: team.size], threads)
        makers = (turn % team.size for turn in range(len(steps)))
        ready = (staged(team.told(next(own) if by == team.rank else None, by)) for by in makers)
    for tensors in ready:
        yield [copy_to(device, tensor) for tensor in tensors]
