import numpy as np
import pytest
import torch
from scipy.special import rel_entr, softmax

from fewlabel.tasks.classify.objectives import DistillationLoss


def test_the_distillation_loss_is_hintons():
    student, teacher = np.random.default_rng(0).normal(0, 3, (2, 5, 4))
    ids = np.array([2, -1, 0, -1, -1])
    task = DistillationLoss(
        None, None, None, None, None, temperature=3, teacher_weight=0.7, label_weight=2
    )
    loss = task.loss(lambda logits: logits, *map(torch.tensor, (student, teacher, ids)))
    divergence = rel_entr(softmax(teacher / 3, 1), softmax(student / 3, 1)).sum()
    surprise = -np.log(softmax(student, 1)[[0, 2], [2, 0]]).sum()
    assert float(loss) == pytest.approx((0.7 * 9 * divergence + 2 * surprise) / 5, rel=1e-5)
