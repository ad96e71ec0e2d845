import numpy as np
import pytest
import torch
from scipy.special import rel_entr, softmax

from fewlabel.pipeline.self_training import self_train
from fewlabel.probing.feature_weighting import FeatureBlock
from fewlabel.probing.labels import Labels
from fewlabel.probing.probe import fit_probe
from fewlabel.tasks.classify.methods.label_propagation import LabelPropagation, PseudoLabeling
from fewlabel.tasks.classify.objectives import DistillationLoss

PARTS = [FeatureBlock(200)]
CENTRES = np.random.default_rng(0).normal(0, 0.42, (6, 200))


def draw(counts, seed):
    ids = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).normal(size=(len(ids), 200))
    return (CENTRES[ids] + noise).astype(np.float32), ids


def taught(pool, course=LabelPropagation, kind="linear"):
    features, ids = draw([2] * 4, seed=1)
    labels = Labels(ids, np.arange(len(ids)), 4)
    probe = fit_probe(features, labels, PARTS, "linear", 0).head
    head, targets = self_train(course(features, labels, pool, PARTS, kind, 0), probe, rounds=2)
    new, truths = draw([200] * 4, seed=2)
    return *((h.logits(new).argmax(1) == truths).mean() for h in (probe, head)), targets


@pytest.mark.parametrize(
    ("course", "kind"),
    [(LabelPropagation, "linear"), (LabelPropagation, "hidden"), (PseudoLabeling, "linear")],
)
def test_a_pool_halves_the_errors(course, kind):
    before, after, _ = taught(draw([150] * 4, seed=3)[0], course, kind)
    assert 1 - after < (1 - before) / 2


def test_a_long_tail_is_not_forced_even():
    pool, ids = draw([400, 150, 50, 20], seed=3)
    before, after, targets = taught(pool)
    assert after > before
    assert (targets.probabilities.argmax(1) == ids)[targets.taught].mean() > 0.95


def test_pictures_of_no_class_are_not_taught():
    pool, ids = draw([100] * 4 + [200] * 2, seed=3)
    pool[ids > 3] += 3 * CENTRES[ids[ids > 3]]
    before, after, targets = taught(pool)
    assert after > before
    assert targets.taught[ids > 3].mean() < 0.02 < 0.9 < targets.taught[ids <= 3].mean()


@pytest.mark.parametrize("count", [1, 3])
def test_a_tiny_pool_of_one_picture_repeated_does_no_harm(count):
    before, after, _ = taught(draw([1], seed=3)[0].repeat(count, axis=0))
    assert after > before - 0.1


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
