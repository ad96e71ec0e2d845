import numpy as np
import pytest
import torch
from made_up import SmallNet, write_classes
from sklearn.metrics import log_loss
from torch import nn

import fewlabel
from fewlabel.pipeline.curves import TrainingCurves
from fewlabel.training import loop
from fewlabel.training.checkpoint import Checkpoint
from fewlabel.training.history import HistoryRecorder, MeasuredImages
from fewlabel.training.objective import Learner
from fewlabel.training.schedule import Schedule

POINTS = np.random.default_rng(0).normal(size=(60, 5)).astype(np.float32)
IDS = (POINTS[:, 0] > 0).astype(np.int64)
SCHEDULE = Schedule(steps=20, batch_size=8, lr=0.05, backbone_lr=0.05, frozen_statistics=False)


class Points:
    epoch = np.arange(40)

    def __init__(self, fails_after=np.inf):
        self.left = fails_after

    def example(self, index, random):
        return POINTS[index], IDS[index]

    def loss(self, learner, points, ids):
        self.left -= 1
        if self.left < 0:
            raise KeyboardInterrupt
        return nn.functional.cross_entropy(learner(points), ids)


def new_recorder():
    return HistoryRecorder(
        {
            "train": MeasuredImages(40, lambda i: (POINTS[i], IDS[i])),
            "held_out": MeasuredImages(20, lambda i: (POINTS[40 + i], IDS[40 + i])),
        }
    )


def trained(recorder, objective=None, checkpoint=None):
    torch.manual_seed(0)
    body = nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.Dropout(0.3))
    learner = Learner(body, nn.Linear(8, 2))
    loop.train(learner, objective or Points(), SCHEDULE, checkpoint=checkpoint, recorder=recorder)
    return learner


def test_each_epoch_is_recorded_and_the_weights_stay_the_same():
    recorder = new_recorder()
    learner = trained(recorder)
    torch.testing.assert_close(learner.state_dict(), trained(None).state_dict(), rtol=0, atol=0)
    assert [row["epoch"] for row in recorder.records] == [1, 2, 3, 4]
    chances = learner(torch.tensor(POINTS[40:])).softmax(1).detach().numpy()
    last = recorder.records[-1]
    assert last["held_out_loss"] == pytest.approx(log_loss(IDS[40:], chances), abs=1e-3)
    assert last["held_out_accuracy"] == pytest.approx((chances.argmax(1) == IDS[40:]).mean())


def test_the_history_survives_resuming(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    whole, resumed, finished = new_recorder(), new_recorder(), new_recorder()
    trained(whole)
    with pytest.raises(KeyboardInterrupt):
        trained(new_recorder(), Points(fails_after=12), Checkpoint(tmp_path))
    trained(resumed, checkpoint=Checkpoint(tmp_path))
    trained(finished, Points(fails_after=0), Checkpoint(tmp_path))
    assert whole.records == resumed.records == finished.records


def test_a_later_round_goes_on_counting():
    curves = TrainingCurves(epochs=({"epoch": 1}, {"epoch": 2.5}))
    assert [row["epoch"] for row in curves.after(curves).epochs] == [1, 2.5, 3.5, 5]


def test_a_fine_tune_and_its_student_have_curves(tmp_path):
    for seed, split in enumerate(("train", "val", "test")):
        write_classes(tmp_path / "data" / split, 10, first_seed=100 * seed)
    data, options = tmp_path / "data", {"size": 32, "epochs": 3}
    tuned = fewlabel.train(
        data, output=tmp_path / "m", method="finetune", backbone=SmallNet(), **options
    )
    student = fewlabel.distill(tuned.model, data, student=SmallNet(), **options)
    assert [round(row["epoch"]) for row in tuned.history] == [1, 2, 3]
    assert TrainingCurves.of(fewlabel.load(tmp_path / "m").manifest).held_out_on == "validation"
    assert "Accuracy by epoch" in (tmp_path / "m" / "report.html").read_text()
    figures = {"epoch", "train_loss", "train_accuracy", "held_out_loss", "held_out_accuracy"}
    assert set(tuned.history[-1]) == set(student.history[-1]) == figures
