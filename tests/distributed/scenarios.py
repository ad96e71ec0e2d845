"""A script for a launcher. It saves what it gets, to be compared with one process's results."""

import os
import sys
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch import nn

from fewlabel.distributed import on_rank_zero, process_group, rank, sharded_map
from fewlabel.errors import FewlabelError
from fewlabel.pipeline import budget
from fewlabel.pipeline.budget import Budget
from fewlabel.tasks.detect.augmented_views import OBJECT
from fewlabel.tasks.detect.methods.dense.head import DenseHead
from fewlabel.tasks.detect.methods.dense.objective import DenseObjective, ViewFeatures
from fewlabel.training import loop
from fewlabel.training.checkpoint import Checkpoint
from fewlabel.training.data_parallel import normalizer
from fewlabel.training.objective import Learner
from fewlabel.training.schedule import Schedule

SCHEDULE = Schedule(steps=6, batch_size=5, lr=0.05, backbone_lr=0.05, optimizer="sgd")


@dataclass
class Positives:
    """A mean over the rows, a mean over some of them, and a weight used outside the network."""

    unreadable: int | None = None
    crash_at: int | None = None
    calls: int = 0
    rows: int = 0
    epoch: np.ndarray = field(default_factory=lambda: np.arange(7))

    def example(self, index, random):
        if index == self.unreadable:
            raise FewlabelError("an image is gone")
        return random.normal(index, 1, (3, 8, 8)).astype(np.float32), np.float32(index < 2)

    def loss(self, learner, pixels, positive):
        self.calls, self.rows = self.calls + 1, len(pixels)
        if rank() and self.calls == self.crash_at:
            raise MemoryError("in one process")
        errors = learner.head(learner.backbone(pixels)).square().mean(1)
        of_positives = (errors * positive).sum() / normalizer(positive.sum(), at_least=1)
        return errors.mean() + of_positives + learner.head[1].weight.square().sum()


def network():
    """With frozen statistics, a frozen weight and an unused one."""
    torch.manual_seed(0)
    backbone = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))
    backbone[0].bias.requires_grad_(False)
    backbone.unused = nn.Parameter(torch.ones(2))
    head = nn.Sequential(nn.Flatten(), nn.Linear(144, 3))
    return Learner(backbone.to(memory_format=torch.channels_last), head)


def trained(learner, task, schedule=SCHEDULE, **options):
    losses = loop.train(learner, task, schedule, **options)
    weights = [tensor.flatten().float() for tensor in learner.state_dict().values()]
    return torch.cat([torch.tensor(losses), *weights]).numpy()


def detector():
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    views = [
        ViewFeatures(
            [random.normal(size=(6, 6, 5)).astype(np.float16)],
            np.tile(np.float32([1, 1, 3 + n % 3, 4, n % 2, OBJECT, 0]), (n % 3, 1)),
        )
        for n in range(9)
    ]
    schedule = SCHEDULE.model_copy(update={"batch_size": 5, "optimizer": "muon", "lr": 0.002})
    head = DenseHead([5], 2, 8)
    head.eval().train = lambda mode: head  # its batch norm keeps its statistics
    return trained(Learner(nn.Identity(), head), DenseObjective(views, 2), schedule)


def error_of(work):
    try:
        with process_group():
            work()
    except FewlabelError as error:
        return str(error)


def gone_on_rank_zero():
    raise FewlabelError("only rank 0 looked")


@process_group()
def losses_and_shards():
    objective, one_row = Positives(), SCHEDULE.model_copy(update={"batch_size": 1})
    owners = sharded_map(lambda part: [(n, os.getpid()) for n in part], range(100))
    return {
        "hurried": len(loop.train(network(), Positives(), SCHEDULE, budget=Budget.of(-1))),
        "in_time": len(loop.train(network(), Positives(), SCHEDULE, budget=Budget.of(1e5))),
        "uneven": trained(network(), objective),
        "rows": objective.rows,
        "one_row": trained(network(), Positives(), one_row),
        "detector": detector(),
        "owners": list(owners),
    }


def errors():
    """Each leaves the group fit for the next call."""
    wild = SCHEDULE.model_copy(update={"lr": 1e30})
    return {
        "unreadable": error_of(lambda: trained(network(), Positives(unreadable=3))),
        "diverged": error_of(lambda: trained(network(), Positives(), wild)),
        "rank_zero": error_of(lambda: on_rank_zero(gone_on_rank_zero)),
        "out_of_step": error_of(lambda: list(sharded_map(list, [Path(str(rank()))]))),
    }


@process_group()
def crash(folder):
    loop.CHECKPOINT_SECONDS = -1
    trained(network(), Positives(crash_at=4), checkpoint=Checkpoint(folder / "checkpoint"))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if os.environ["RANK"] == "1":  # another machine's clock, and a fast one
        budget.clock = count(1e9, 1e6).__next__
    np.savez(folder / f"{os.environ['RANK']}.npz", **errors(), **losses_and_shards())
    try:
        crash(folder)
    except MemoryError:
        input()  # a process that fails and lives on must not keep the others waiting
