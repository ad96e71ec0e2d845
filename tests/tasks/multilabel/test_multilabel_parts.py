"""The metrics, the probe and the thresholds, on numbers alone."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import average_precision_score, f1_score

from fewlabel.data.dataset import Sample
from fewlabel.data.label_set import LabelSet
from fewlabel.pipeline.subset import Subset
from fewlabel.probing.feature_weighting import FeatureBlock
from fewlabel.probing.group_ridge import GroupRidge
from fewlabel.tasks.multilabel.calibration import fit_thresholds
from fewlabel.tasks.multilabel.held_out import LabelPredictions
from fewlabel.tasks.multilabel.metrics import Rankings, multilabel_metrics
from fewlabel.tasks.multilabel.predict import sigmoid
from fewlabel.tasks.multilabel.probe import fit_label_probe

CLASSES, WIDTH = np.array(["a", "b", "c"]), 60
NAMES = np.eye(3, WIDTH, dtype=np.float32)


def images(count, seed, signal=3.0):
    """Each class shifts one feature."""
    random = np.random.default_rng(seed)
    truths = random.random((count, 3)) < [0.5, 0.3, 0.2]
    return (random.normal(size=(count, WIDTH)) + signal * truths @ NAMES).astype("f4"), truths


def measured(truths, scores, groups=None):
    groups = np.arange(len(truths)) if groups is None else groups
    return multilabel_metrics(truths, scores, groups, CLASSES, [0.5] * 3)


def scores_from(count, names=None, pool=None, seed=0):
    features, truths = images(count, seed)
    probe = fit_label_probe(features, truths, np.arange(count), [FeatureBlock(WIDTH)], names, pool)
    new, expected = images(2000, 99)
    return expected, sigmoid(probe.head.logits(new))


def held_out(truths, scores):
    samples = [Sample(None, str(i), LabelSet.of(CLASSES[row])) for i, row in enumerate(truths)]
    return LabelPredictions(Subset(samples, np.arange(len(truths))), CLASSES.tolist(), scores)


@pytest.mark.parametrize("seed", range(4))
def test_metrics_are_those_of_scikit_learn_with_ties_and_counts(seed):
    features, truths = images(50, seed, 1)
    scores, counts = sigmoid(features[:, :3]).round(1), np.random.default_rng(seed).poisson(1, 50)
    metrics = measured(truths, scores)
    assert metrics.mean_average_precision == pytest.approx(average_precision_score(truths, scores))
    assert [c.f1 for c in metrics.classes] == pytest.approx(
        f1_score(truths, scores >= 0.5, average=None)
    )
    weighted = average_precision_score(truths, scores, sample_weight=counts)
    assert Rankings(truths, scores).mean(counts) == pytest.approx(weighted)


def test_a_class_in_every_image_or_in_none_is_not_scored():
    features, truths = images(40, 0, 1)
    truths[:, 1], truths[:, 2] = True, False
    metrics = measured(truths, features[:, :3])
    expected = average_precision_score(truths[:, 0], features[:, 0])
    assert metrics.mean_average_precision == pytest.approx(expected)
    assert measured(truths & False, features[:, :3]).mean_average_precision is None


@pytest.mark.parametrize("signal", [1, 4])
def test_the_interval_covers_the_true_score(signal):
    features, truths = images(50_000, 0, signal)
    true = average_precision_score(truths, features[:, :3])
    draws = np.arange(60 * 40).reshape(60, 40)
    intervals = np.array([measured(truths[rows], features[rows, :3]).interval for rows in draws])
    assert ((intervals[:, 0] <= true) & (true <= intervals[:, 1])).mean() >= 0.9


def test_copies_do_not_narrow_the_interval():
    features, truths = images(40, 0, 2)
    rows = np.repeat(np.arange(40), 10)
    alone = measured(truths, features[:, :3]).interval
    assert measured(truths[rows], features[rows, :3], rows).interval == pytest.approx(alone)


@pytest.mark.parametrize("width", [5, 80])
def test_leaving_a_group_out_equals_fitting_without_it(width):
    random = np.random.default_rng(0)
    points = (random.normal(size=(40, width)) / width**0.5).astype("f4")
    targets, weights = random.random((40, 2)), random.uniform(0.1, 1, 40)
    groups = random.permutation(np.r_[np.zeros(12, int), 1, 1, np.arange(2, 28)])
    ridge, rows = GroupRidge(points, weights, groups, 0.2), np.c_[points, np.ones(40)]

    def reference(kept):
        return Ridge(0.2, fit_intercept=False).fit(rows[kept], targets[kept], weights[kept])

    np.testing.assert_allclose(np.c_[ridge.layer(targets)], reference(groups >= 0).coef_, atol=1e-4)
    for own in (groups == group for group in range(4)):
        expected = reference(~own).predict(rows[own])
        np.testing.assert_allclose(ridge.left_out(targets)[own], expected, atol=1e-4)


def test_each_class_is_calibrated():
    truths, scores = scores_from(400)
    np.testing.assert_allclose(scores.mean(0), truths.mean(0), atol=0.03)
    for low, high in ((0, 0.1), (0.1, 0.9), (0.9, 1)):
        within = (low <= scores) & (scores <= high)
        assert scores[within].mean() == pytest.approx(truths[within].mean(), abs=0.05)


def test_right_names_help_and_wrong_ones_cost_little():
    plain, right, wrong = (
        average_precision_score(*scores_from(25, names))
        for names in (None, NAMES, np.roll(NAMES, 10, axis=1))
    )
    assert right > plain + 0.05
    assert wrong > plain - 0.02


def test_names_alone_teach_with_a_pool():
    assert average_precision_score(*scores_from(0, NAMES, images(200, 1)[0])) > 0.9


def test_a_pool_helps_and_a_foreign_one_is_left_out():
    pool, plain = images(400, 1)[0], scores_from(40)
    assert average_precision_score(*scores_from(40, pool=pool)) > average_precision_score(*plain)
    np.testing.assert_array_equal(scores_from(40, pool=pool + 5)[1], plain[1])


def test_a_recall_target_holds_on_new_images_and_moves_only_its_class():
    truths, scores = scores_from(40)
    held = held_out(truths[:500], scores[:500])
    usual, rule = fit_thresholds(held, {}), fit_thresholds(held, {1: 0.97})
    caught = (scores[500:, 1] >= rule.thresholds[1])[truths[500:, 1]]
    assert caught.mean() >= 0.97
    assert rule.thresholds[::2] == usual.thresholds[::2]
    assert rule.recall_targets[0].false_alarms > rule.recall_targets[0].usual_false_alarms


def test_a_missing_label_is_the_first_suspect():
    truths, scores = (each[:200] for each in scores_from(400))
    truths = scores > 0.5
    row = scores[:, 0].argmax()
    right = str(LabelSet.of(CLASSES[truths[row]]))
    truths[row, 0] = False
    first = held_out(truths, scores).suspects()[0]
    assert (first.name, first.likely) == (str(row), right)
