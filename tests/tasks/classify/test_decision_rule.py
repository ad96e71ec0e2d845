import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from fewlabel.checks.distance_limit import max_distance
from fewlabel.probing.calibration import calibrate
from fewlabel.probing.labels import Labels
from fewlabel.tasks.classify.fit_decision_rule import recall_targets
from fewlabel.tasks.classify.postprocess import DecisionRule, RecallTarget


def answers(defects, seed):
    """A defect's score is normal round 1, and a good part's round -1."""
    ids = np.repeat([0, 1], [300, defects])
    chances = expit(2 * np.random.default_rng(seed).normal(2 * ids - 1))
    return np.column_stack([1 - chances, chances]), Labels(ids, np.arange(len(ids)), 2)


def promise(probabilities, labels, class_id, recall):
    return recall_targets(probabilities, labels, {class_id: recall})[0]


def test_a_promised_recall_holds_nine_times_in_ten():
    made = [promise(*answers(120, seed), 1, 0.95) for seed in range(300)]
    odds = np.array([p.threshold / (1 - p.threshold) for p in made])
    recalls = norm.sf(np.log(odds) / 2, loc=1)
    assert 0.88 <= (recalls >= 0.95).mean() <= 0.99
    assert all(p.examples >= p.needed and not p.contested for p in made)


def test_too_few_examples_are_all_caught_but_promise_nothing():
    probabilities, labels = answers(12, seed=0)
    made = promise(probabilities, labels, 1, 0.95)
    called = DecisionRule(recall_targets=(made,)).decide(probabilities) == 1
    assert (made.examples, made.needed) == (12, 45)
    assert called[labels.ids == 1].all()
    assert made.false_alarms == called[labels.ids == 0].mean() > made.usual_false_alarms


@pytest.mark.parametrize(("recall", "possible"), [(0.6, True), (0.95, False)])
def test_two_recalls_are_promised_only_if_both_can_hold(recall, possible):
    probabilities, labels = answers(300, seed=0)
    made = recall_targets(probabilities, labels, {0: recall, 1: recall})
    called = DecisionRule(recall_targets=made).decide(probabilities)
    for each in made:
        own = labels.ids == each.class_id
        assert ((called[own] == each.class_id).mean() >= recall) == possible != each.contested
        assert each.false_alarms == (called[~own] == each.class_id).mean()


def test_a_tiny_threshold_beats_a_certain_answer():
    tiny = RecallTarget(class_id=1, recall=0.9, threshold=1e-10, examples=30, needed=22)
    assert DecisionRule(recall_targets=(tiny,)).decide(np.array([1, 1e-9], np.float32)) == 1


def test_images_of_one_group_are_one_example():
    probabilities, labels = answers(60, seed=0)
    assert promise(probabilities, Labels(labels.ids, labels.groups // 20, 2), 1, 0.9).examples == 3


@pytest.mark.parametrize("count", [12, 40, 300])
def test_few_usual_images_are_too_far(count):
    limits = [max_distance(np.random.default_rng(seed).normal(size=count)) for seed in range(200)]
    assert 0.01 < norm.sf(limits).mean() < 0.06


@pytest.mark.parametrize("truth", [0.2, 1, 4])
def test_calibration_finds_the_true_temperature(truth):
    random = np.random.default_rng(0)
    scores = random.normal(size=(5000, 3))
    ids = (truth * scores + random.gumbel(size=scores.shape)).argmax(1)
    assert calibrate(scores, ids, np.ones(3), 1).logit_scale == pytest.approx(truth, rel=0.25)
