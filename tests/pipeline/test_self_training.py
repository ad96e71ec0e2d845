import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fewlabel.pipeline.bootstrap import paired_bootstrap
from fewlabel.pipeline.self_training import class_thresholds, self_train


class Counting:
    """A student knows one more than its teacher, who has nothing to say past 3."""

    def targets(self, teacher):
        return teacher if teacher < 3 else None

    def student(self, targets, number):
        return targets + 1


def test_each_student_teaches_the_next_until_there_is_nothing_to_teach():
    assert self_train(Counting(), 0, rounds=2) == (2, 1)
    assert self_train(Counting(), 1, rounds=9) == (3, 2)
    assert self_train(Counting(), 5) == (5, None)


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3)), max_size=40))
def test_thresholds_lie_between_the_floor_and_the_highest(answers):
    confidences, ids = np.array(answers).reshape(-1, 2).T
    thresholds = class_thresholds(confidences, ids.astype(int), 4, highest=0.9, floor=0.4)
    assert ((thresholds >= 0.4) & (thresholds <= 0.9)).all()


def test_a_hard_class_gets_a_lower_threshold():
    confidences, ids = np.repeat([1.0, 0.6], 20), np.repeat([0, 1], 20)
    assert class_thresholds(confidences, ids, 2, 0.9, 0.4) == pytest.approx([0.9, 0.54])


@pytest.mark.parametrize(
    ("shift", "verdict"), [(0.5, "helped"), (-0.5, "hurt"), (0, "cannot be told")]
)
def test_the_interval_of_a_gain_is_about_students(shift, verdict):
    gains = np.random.default_rng(0).normal(size=200)
    gains += shift - gains.mean()
    evidence = paired_bootstrap(lambda times: np.average(gains, weights=times), np.arange(200))
    expected = stats.ttest_1samp(gains, 0).confidence_interval()
    assert evidence.interval == pytest.approx(expected, abs=0.03)
    assert (evidence.verdict, evidence.is_worse) == (verdict, shift < 0)
    assert evidence.is_better == (gains.mean() > stats.sem(gains))


@pytest.mark.parametrize(("gain", "against"), [(-0.05, False), (-0.2, True)])
def test_a_few_groups_tell_nothing_but_a_plain_loss(gain, against):
    evidence = paired_bootstrap(lambda times: gain, np.arange(100) % 3)
    assert (evidence.verdict, evidence.is_worse) == ("cannot be told", against)
