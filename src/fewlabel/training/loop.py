"""The one training loop."""

import math
import time
from collections import deque

import torch
from torch import nn

from fewlabel.devices import autocast
from fewlabel.errors import FewlabelError
from fewlabel.parallel import cores
from fewlabel.progress import log, track
from fewlabel.training.batches import batches
from fewlabel.training.checkpoint import Checkpoint
from fewlabel.training.muon import Muon
from fewlabel.training.schedule import Schedule
from fewlabel.training.task import Learner, Task

CHECKPOINT_SECONDS = 30.0
_MAX_GRADIENT_NORM = 5.0
_MUON_RATE = 4  # times the rate of the other weights


class Diverged(FewlabelError):
    pass


def train(
    learner: Learner,
    task: Task,
    schedule: Schedule,
    *,
    device: str = "cpu",
    bf16: bool = False,
    checkpoint: Checkpoint | None = None,
    deadline: float = math.inf,
) -> list[float]:
    """Train in place, and give each step's loss.

    If the steps would run past `deadline`, on the monotonic clock, the schedule shrinks to fit.
    """
    learner.to(device).train()
    if schedule.frozen_statistics:
        for layer in learner.backbone.modules():
            if getattr(layer, "running_mean", None) is not None:
                layer.eval()
    optimizers = _optimizers(learner, schedule)
    losses: list[float] = []
    steps = schedule.steps
    if checkpoint and (state := checkpoint.load()):
        learner.load_state_dict(state["learner"])
        for optimizer, its_state in zip(optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(its_state)
        losses, steps = state["losses"], state["steps"]
        log.info(f"Resuming at step {len(losses):,} of {steps:,}.")

    stream = batches(task, schedule, len(losses), threads=1 if device == "cpu" else cores())
    saved = time.monotonic()
    ends: deque[float] = deque(maxlen=20)
    with torch.random.fork_rng(devices=[]):
        for batch in track(stream, "Training", steps - len(losses), "steps"):
            step = len(losses)
            if step >= steps:
                break
            torch.manual_seed(schedule.seed * 1_000_003 + step)  # for dropout
            for group in (group for each in optimizers for group in each.param_groups):
                group["lr"] = group["peak_lr"] * schedule.rate_factor(step, steps)
            with autocast(device, bf16):
                loss = task.loss(learner, *(part.to(device, non_blocking=True) for part in batch))
            learner.zero_grad()
            loss.backward()
            norm = nn.utils.clip_grad_norm_(learner.parameters(), _MAX_GRADIENT_NORM)
            if not (loss + norm).isfinite():
                raise Diverged(f"the loss is not finite at step {step + 1}. Lower --lr.")
            for optimizer in optimizers:
                optimizer.step()
            losses.append(loss.item())

            ends.append(now := time.monotonic())
            if now + (pace := (now - ends[0]) / max(1, len(ends) - 1)) * (steps - step) > deadline:
                steps = min(steps, step + 1 + max(0, int((deadline - now) / (pace or math.inf))))
            if checkpoint and now - saved > CHECKPOINT_SECONDS:
                states = [optimizer.state_dict() for optimizer in optimizers]
                parts = {"learner": learner.state_dict(), "optimizers": states}
                checkpoint.save(step + 1, parts | {"losses": losses, "steps": steps})
                saved = time.monotonic()
    if len(losses) < 0.9 * schedule.steps:
        log.warning(f"The budget had room for {len(losses):,} of {schedule.steps:,} steps.")
    if not all(tensor.isfinite().all() for tensor in learner.state_dict().values()):
        raise Diverged("the weights are not finite after training. Lower --lr.")
    learner.cpu().eval()
    return losses


def _optimizers(learner: Learner, schedule: Schedule) -> list[torch.optim.Optimizer]:
    """Muon takes the head's hidden kernels, and leaves its output layers and the rest to AdamW."""
    hidden = [
        w for name, w in learner.head.named_parameters() if w.ndim > 1 and "output" not in name
    ]
    kernels = hidden if schedule.optimizer == "muon" else []
    taken = set(kernels)
    groups = [
        {
            "params": [p for p in part.parameters() if p not in taken and (p.ndim > 1) == decays],
            "peak_lr": lr,
            "weight_decay": schedule.weight_decay * decays,  # never of biases and scales
        }
        for part, lr in ((learner.backbone, schedule.backbone_lr), (learner.head, schedule.lr))
        for decays in (True, False)
    ]
    if schedule.optimizer == "sgd":
        return [torch.optim.SGD(groups, momentum=0.9, nesterov=True)]
    settings = {"peak_lr": _MUON_RATE * schedule.lr, "weight_decay": schedule.weight_decay}
    return [torch.optim.AdamW(groups, fused=True), Muon([{"params": kernels, **settings}])]
