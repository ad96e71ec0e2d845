"""Those marked `cuda` skip without a card."""

import copy
from pathlib import Path

import device_jobs
import numpy as np
import pytest
import torch
from made_up import python
from torch import nn

import fewlabel
from fewlabel import devices
from fewlabel.training import loop, optimizers
from fewlabel.training.objective import Learner
from fewlabel.training.schedule import Schedule

SCHEDULE = Schedule(steps=60, batch_size=4, lr=0.01, backbone_lr=0.01)
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA card")
jobs = pytest.mark.parametrize("job", ["predict", "classify", "detect"])


class Sums:
    epoch = np.arange(16)

    def __init__(self, overflow_at=None):
        self.calls, self.overflow_at = 0, overflow_at

    def example(self, index, random):
        return (random.normal(size=3).astype(np.float32),)

    def loss(self, learner, inputs):
        self.calls += 1
        outputs = learner(inputs).float()
        if self.calls == self.overflow_at:
            outputs.register_hook(lambda gradient: gradient * torch.inf)
        return (outputs[:, 0] - inputs.sum(1)).square().mean()


def learner():
    torch.manual_seed(0)
    return Learner(nn.Linear(3, 8), nn.Linear(8, 1))


@pytest.mark.parametrize("optimizer", ["adamw", "sgd", "muon"])
def test_loss_scaling_skips_a_step_that_overflows(monkeypatch, optimizer):
    """In float16 on the CPU, as a card without bf16 trains."""
    for module in (devices, optimizers):
        monkeypatch.setattr(module, "needs_loss_scaling", lambda device: True)
    schedule = SCHEDULE.model_copy(update={"optimizer": optimizer})
    losses = loop.train(learner(), Sums(overflow_at=9), schedule, bf16=True)
    assert np.mean(losses[-10:]) < 0.1 * np.mean(losses[:5])


@cuda
def test_the_card_trains_as_the_cpu_does():
    on_cpu = learner()
    on_card = copy.deepcopy(on_cpu)
    expected = loop.train(on_cpu, Sums(), SCHEDULE)
    assert loop.train(on_card, Sums(), SCHEDULE, device="cuda") == pytest.approx(expected, abs=1e-3)
    assert all(weight.is_cpu for weight in on_card.parameters())


@cuda
def test_a_step_does_not_wait_for_the_card():
    class Watched(Sums):
        def loss(self, learner, inputs):
            torch.cuda.set_sync_debug_mode("error" if 5 <= self.calls < 20 else "default")
            return super().loss(learner, inputs)

    try:
        loop.train(learner(), Watched(), SCHEDULE, device="cuda", bf16=True)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@cuda
@jobs
def test_every_job_runs_on_the_card(job, tmp_path):
    device_jobs.run(job, "cuda", tmp_path)


@jobs
def test_every_job_keeps_its_tensors_on_one_device(job, tmp_path):
    pytest.importorskip("cv2.ximgproc")
    code = (
        "import pretend_card, fewlabel.devices\n"
        "fewlabel.devices.choose_device = lambda wanted: wanted\n"
        f"import device_jobs; device_jobs.run({job!r}, 'card', {str(tmp_path)!r})"
    )
    python(code, Path(device_jobs.__file__).parent)


def test_the_pretended_card_is_as_strict_as_a_real_one():
    code = (
        "import pretend_card, pytest, torch\n"
        "there = torch.ones(2, device='card')\n"
        "for mistake in (there.numpy, lambda: there + torch.ones(2)):\n"
        "    pytest.raises(RuntimeError, mistake)\n"
        "print((there + torch.tensor(2)).tolist())"
    )
    assert python(code, Path(device_jobs.__file__).parent) == "[3.0, 3.0]\n"


@cuda
def test_a_model_trained_on_the_card_predicts_on_the_cpu(colours, tmp_path):
    options = {"backbone": "test_resnet", "pretrained": False, "size": 32, "epochs": 30}
    fewlabel.train(colours, tmp_path / "model", method="finetune", device="cuda", **options)
    assert fewlabel.evaluate(tmp_path / "model", colours).accuracy > 0.9
