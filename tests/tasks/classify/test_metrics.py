import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as reference

from fewlabel.pipeline.scoring import ScoreSource
from fewlabel.tasks.classify.metrics import classifier_metrics


def measured(truths, guesses, groups=None):
    groups = np.arange(len(truths)) if groups is None else groups
    return classifier_metrics(np.array(truths), np.array(guesses), groups, ["a", "b", "c"])


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=50))
def test_the_figures_equal_scikit_learns_and_scipys(pairs):
    truths, guesses = zip(*pairs, strict=True)
    ours = measured(truths, guesses)
    assert ours.accuracy == pytest.approx(reference.accuracy_score(truths, guesses))
    assert ours.balanced_accuracy == pytest.approx(
        reference.balanced_accuracy_score(truths, guesses)
    )
    assert ours.confusion == reference.confusion_matrix(truths, guesses, labels=[0, 1, 2]).tolist()
    expected = reference.precision_recall_fscore_support(truths, guesses, labels=[0, 1, 2])
    table = [[c.precision or 0, c.recall or 0, c.f1 or 0, c.images] for c in ours.classes]
    assert np.array(table) == pytest.approx(np.transpose(expected))
    wilson = binomtest(sum(t == g for t, g in pairs), len(pairs)).proportion_ci(method="wilson")
    assert ours.accuracy_interval == pytest.approx(tuple(wilson), abs=1e-6)


def test_the_interval_holds_the_truth_when_groups_fail_together():
    random, groups, held = np.random.default_rng(0), np.repeat(np.arange(15), 30), 0
    for _ in range(200):
        wrong = random.random(450) > random.beta(4, 1, 15)[groups]  # 80% right on average
        low, high = measured(np.zeros(450, int), wrong.astype(int), groups).accuracy_interval
        held += low <= 0.8 <= high
    assert held >= 184


def test_uneven_classes_are_scored_in_balance():
    score = measured([0] * 500 + [1] * 12, [0] * 512).headline(ScoreSource())
    assert (score.metric, score.value) == ("balanced accuracy", 0.5)
    assert (score.worst_class, score.worst_recall) == ("b", 0)


def test_a_few_images_give_no_score():
    assert measured([0, 1, 2] * 2, [0, 1, 2] * 2).headline(ScoreSource()).value is None
