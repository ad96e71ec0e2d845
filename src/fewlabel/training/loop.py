"""The one training loop."""

import math
from collections import deque
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from fewlabel.devices import autocast, own_device
from fewlabel.pipeline.budget import UNLIMITED, Budget, now
from fewlabel.processes.joining import Agreed, everywhere
from fewlabel.progress import log, track
from fewlabel.training.batches import batches
from fewlabel.training.checkpoint import Checkpoint
from fewlabel.training.objective import Learner, Objective
from fewlabel.training.optimizers import Optimizers
from fewlabel.training.schedule import Schedule
from fewlabel.training.sharding import average_gradients, sharded

if TYPE_CHECKING:
    from fewlabel.processes.team import Team

CHECKPOINT_SECONDS = 5.0
_QUICK_SAVE = 0.1  # seconds; a slower save makes the wait for the next as many times longer
_UNREAD_ON_GPU = 50  # steps' losses; reading one makes the processor wait for the card


class Diverged(Agreed):
    pass


def train(
    learner: Learner,
    task: Objective,
    schedule: Schedule,
    *,
    device: str = "cpu",
    bf16: bool = False,
    checkpoint: Checkpoint | None = None,
    budget: Budget = UNLIMITED,
    may_fork: bool = False,
) -> list[float]:
    """Train in place, and give each step's loss.

    If the steps would overrun the budget, the schedule shrinks to fit.
    `may_fork` says that forked copies of the task share what it keeps in memory.
    """
    state = (checkpoint and checkpoint.load()) or {"losses": [], "steps": schedule.steps}
    losses: list[float] = state["losses"]
    if losses:
        learner.load_state_dict(state.pop("learner"))
        log.info(f"Resuming at step {len(losses):,} of {state['steps']:,}.")
    if len(losses) < state["steps"]:
        losses = everywhere(
            _Run(
                learner, task, schedule, device, bf16, state, checkpoint, budget.deadline, may_fork
            )
        )
        weights = learner.cpu().state_dict()
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise Diverged("the weights are not finite after training. Lower --lr.")
        if checkpoint:
            checkpoint.save(
                len(losses), {"learner": weights, "losses": losses, "steps": len(losses)}
            )
    if len(losses) < 0.9 * schedule.steps:
        log.warning(f"The budget had room for {len(losses):,} of {schedule.steps:,} steps.")
    learner.cpu().eval().zero_grad()
    return losses


@dataclass(frozen=True)
class _Run:
    """The steps that are left. Of several processes, the first keeps the time and saves."""

    learner: Learner
    task: Objective
    schedule: Schedule
    device: str
    bf16: bool
    state: dict[str, Any]
    checkpoint: Checkpoint | None
    deadline: float
    may_fork: bool

    def __call__(self, team: "Team | None") -> list[float]:
        learner, schedule = self.learner, self.schedule
        device = own_device(self.device, shared=team is not None)
        checkpoint = None if team and team.rank else self.checkpoint
        optimizers = self._prepared(device)
        losses, steps = list(self.state["losses"]), self.state["steps"]
        first = len(losses)
        stream = batches(self.task, schedule, first, device, team, self.may_fork)
        unread: list[Tensor] = []
        ends: deque[float] = deque(maxlen=20)
        due = now() + CHECKPOINT_SECONDS
        cards = [torch.device(device)] if device.startswith("cuda") else []
        with torch.random.fork_rng(cards), sharded(learner, team) if team else nullcontext():
            for step, batch in enumerate(track(stream, "Training", steps - first, "steps"), first):
                torch.manual_seed(schedule.seed * 1_000_003 + step)  # for dropout
                with autocast(device, self.bf16):
                    loss = self.task.loss(learner, *batch)
                optimizers.backward(loss)
                if team:
                    average_gradients(learner, team)
                unread.append(loss.detach() + optimizers.step(schedule.rate_factor(step, steps)))

                ends.append(ended := now())
                steps, saves = _fitted(steps, step, ends, self.deadline), ended > due
                if team:
                    steps, saves = team.told((steps, saves))
                last = step + 1 >= steps
                if device == "cpu" or saves or last or len(unread) == _UNREAD_ON_GPU:
                    _read(unread, losses)
                if last:
                    break
                if saves:
                    if checkpoint:
                        parts = {"learner": learner.state_dict(), "optimizers": optimizers.state()}
                        checkpoint.save(step + 1, parts | {"losses": losses, "steps": steps})
                    due = _next_save(began=ended)
        return losses

    def _prepared(self, device: str) -> Optimizers:
        self.learner.to(device).train()
        if self.schedule.frozen_statistics:
            for layer in self.learner.backbone.modules():
                if getattr(layer, "running_mean", None) is not None:
                    layer.eval()
        optimizers = Optimizers(self.learner, self.schedule, device, self.bf16)
        if states := self.state.pop("optimizers", None):
            optimizers.restore(states)
        return optimizers


def _fitted(steps: int, step: int, ends: deque[float], deadline: float) -> int:
    """As many steps as the pace of the last ones allows."""
    latest = ends[-1]
    pace = (latest - ends[0]) / max(1, len(ends) - 1)
    if latest + pace * (steps - step) <= deadline:
        return steps
    return min(steps, step + 1 + max(0, int((deadline - latest) / (pace or math.inf))))


def _next_save(began: float) -> float:
    saved = now()
    return saved + CHECKPOINT_SECONDS * max(1, (saved - began) / _QUICK_SAVE)


def _read(unread: list[Tensor], losses: list[float]) -> None:
    for loss in torch.stack(unread).tolist():
        if not math.isfinite(loss):
            raise Diverged(f"the loss is not finite at step {len(losses) + 1}. Lower --lr.")
        losses.append(loss)
    unread.clear()
