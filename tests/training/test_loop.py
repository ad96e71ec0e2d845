from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
from made_up import picture
from torch import nn

from fewlabel.pipeline.budget import Budget
from fewlabel.training import loop
from fewlabel.training.augment import Augmentation
from fewlabel.training.checkpoint import Checkpoint
from fewlabel.training.objective import Learner
from fewlabel.training.schedule import Schedule

SCHEDULE = Schedule(steps=12, batch_size=4, lr=0.01, backbone_lr=0.001)


@dataclass
class Regression:
    stop_at: int | None = None
    factor: float = 1
    calls: int = 0
    epoch: np.ndarray = field(default_factory=lambda: np.arange(5))

    def example(self, index, random):
        return (random.normal(index, 1, 3).astype(np.float32), np.float32(index))

    def loss(self, learner, inputs, targets):
        self.calls += 1
        if self.calls == self.stop_at:
            raise KeyboardInterrupt
        return self.factor * (learner(inputs)[:, 0] - targets).square().mean()


def learner():
    torch.manual_seed(0)
    return Learner(nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout()), nn.Linear(8, 1))


def weights(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()])


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
@pytest.mark.parametrize("damaged", [False, True])
def test_a_stopped_run_ends_with_the_same_weights(tmp_path, monkeypatch, optimizer, damaged):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    schedule = SCHEDULE.model_copy(update={"optimizer": optimizer})
    whole, resumed, rest = learner(), learner(), Regression()
    losses = loop.train(whole, Regression(), schedule)
    with pytest.raises(KeyboardInterrupt):
        loop.train(learner(), Regression(stop_at=8), schedule, checkpoint=Checkpoint(tmp_path))
    if damaged:
        (file,) = tmp_path.iterdir()
        file.write_bytes(file.read_bytes()[:-1] + b"?")
    assert loop.train(resumed, rest, schedule, checkpoint=Checkpoint(tmp_path)) == losses
    assert rest.calls == (12 if damaged else 5)
    assert torch.equal(weights(resumed), weights(whole))


def test_the_backbone_moves_at_its_own_rate_and_keeps_its_statistics():
    before, after = learner(), learner()
    one_step = {"steps": 1, "weight_decay": 0, "warmup": 0}
    loop.train(after, Regression(), SCHEDULE.model_copy(update=one_step))
    # Adam's first step is the learning rate itself.
    assert (weights(after.head) - weights(before.head)).abs().max() == pytest.approx(0.01, rel=0.01)
    moved = (weights(after.backbone) - weights(before.backbone)).abs().max()
    assert moved == pytest.approx(0.001, rel=0.01)
    assert not after.backbone[1].running_mean.any()


def test_the_rate_rises_and_then_falls_along_a_cosine():
    factors = [SCHEDULE.rate_factor(step, 100) for step in range(100)]
    assert factors[0] < 0.1 < 0.95 < max(factors)
    assert factors[50] == pytest.approx(0.5)
    assert factors[-1] < 0.001


def test_a_loss_that_is_not_finite_stops_the_run():
    with pytest.raises(loop.Diverged, match="Lower `lr`"):
        loop.train(learner(), Regression(factor=float("nan")), SCHEDULE)


def test_a_passed_deadline_leaves_one_step():
    assert len(loop.train(learner(), Regression(), SCHEDULE, budget=Budget.of(-1))) == 1


def test_flips_and_colour_changes_can_be_turned_off():
    image = picture((100, 100, 100), 0)
    image.paste((200, 0, 0), (0, 0, 20, 32))

    def left_edges(**settings):
        generators = map(np.random.default_rng, range(40))
        return {tuple(Augmentation(**settings).apply(image, (16, 16), g)[8, 0]) for g in generators}

    assert left_edges(flips=False, colour=False) == {(200, 0, 0)}
    assert all(red > 2 * green for red, green, _ in left_edges(flips=False))
    assert len(left_edges(flips=False)) > 5
    assert any(red < 2 * green for red, green, _ in left_edges(colour=False))
