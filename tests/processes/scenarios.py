"""A script for a launcher. It saves what it gets, to be compared with one process's results."""

import os
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torchvision.ops import StochasticDepth

from fewlabel.errors import FewlabelError
from fewlabel.processes.joining import together
from fewlabel.processes.launch import is_helper
from fewlabel.processes.spreading import Shared, spread
from fewlabel.tasks.detect.augmented_views import OBJECT
from fewlabel.tasks.detect.methods.dense.head import DenseHead
from fewlabel.tasks.detect.methods.dense.objective import DenseObjective, ViewFeatures
from fewlabel.training import loop
from fewlabel.training.checkpoint import Checkpoint
from fewlabel.training.objective import Learner
from fewlabel.training.schedule import Schedule

SCHEDULE = Schedule(steps=6, batch_size=5, lr=0.05, backbone_lr=0.05, optimizer="sgd")


@dataclass
class Contrast:
    """Its loss ties each example to all the others, and also uses a weight outside the network."""

    unreadable: int | None = None
    crash_at: int | None = None
    calls: int = 0
    epoch: np.ndarray = field(default_factory=lambda: np.arange(7))

    def example(self, index, random):
        if index == self.unreadable:
            raise FewlabelError("an image is gone")
        return (random.normal(index, 1, (3, 8, 8)).astype(np.float32),)

    def loss(self, learner, pixels):
        self.calls += 1
        if is_helper() and self.calls == self.crash_at:
            raise MemoryError("in one helper")
        features = learner.head(learner.backbone(pixels))
        return (features @ features.T).logsumexp(1).mean() + learner.head[1].weight.square().sum()


def network():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), StochasticDepth(0.3, "row")]
    head = nn.Sequential(nn.Flatten(), nn.Linear(144, 3), nn.BatchNorm1d(3))
    return Learner(nn.Sequential(*layers).to(memory_format=torch.channels_last), head)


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
    schedule = SCHEDULE.model_copy(update={"batch_size": 4, "optimizer": "muon", "lr": 0.002})
    return trained(Learner(nn.Identity(), DenseHead([5], 2, 8)), DenseObjective(views, 2), schedule)


def error_of(work):
    try:
        work()
    except FewlabelError as error:
        return str(error)


def results():
    wild = SCHEDULE.model_copy(update={"lr": 1e30})
    owners = spread(Shared(os.getpid), lambda pid, own: [(n, pid) for n in own], range(100))
    return {
        "unreadable": error_of(lambda: trained(network(), Contrast(unreadable=3))),
        "diverged": error_of(lambda: trained(network(), Contrast(), wild)),
        "hurried": len(loop.train(network(), Contrast(), SCHEDULE, deadline=time.monotonic())),
        "contrast": trained(network(), Contrast()),
        "detector": detector(),
        "owners": list(owners),
    }


def crash(folder):
    loop.CHECKPOINT_SECONDS = -1
    trained(network(), Contrast(crash_at=4), checkpoint=Checkpoint(folder / "checkpoint"))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    np.savez(folder / f"{os.environ['RANK']}.npz", **together(results))
    try:
        together(lambda: crash(folder))
    except MemoryError:
        input()  # a process that fails and lives on must not keep the others waiting
