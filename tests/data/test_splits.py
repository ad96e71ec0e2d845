from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fewlabel.data.dataset import Sample
from fewlabel.data.splits import assign_folds, split_groups


def counts(labels, fold_ids, folds):
    return np.array([np.bincount(fold_ids[labels == c], minlength=folds) for c in set(labels)])


def test_groups_and_copies_join_transitively():
    samples = [Sample(Path(), "", "a", group) for group in ("p", "p", "q", "q", None, None, "r")]
    assert split_groups(samples, np.array([0, 1, 1, 2, 3, 4, 4])).tolist() == [0, 0, 0, 0, 1, 2, 2]


@given(st.lists(st.integers(0, 9), min_size=1, max_size=80), st.integers(2, 7), st.integers(0, 9))
def test_without_groups_classes_and_folds_are_even(labels, folds, seed):
    labels = np.array(labels)
    table = counts(labels, assign_folds(labels, np.arange(len(labels)), folds, seed), folds)
    assert np.ptp(table, axis=1).max() <= 1 and np.ptp(table.sum(axis=0)) <= 1


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=1), st.integers(2, 7))
def test_a_group_never_straddles_and_no_fold_is_needlessly_empty(rows, folds):
    labels, groups = np.array(rows).T
    fold_ids = assign_folds(labels, groups, folds, 0)
    assert len(set(zip(groups, fold_ids, strict=True))) == len(set(groups))
    assert set(fold_ids) == set(range(min(folds, len(set(groups)))))


def test_a_rare_class_is_spread_although_its_groups_are_mixed():
    groups = np.arange(500) // 10
    labels = np.where(np.arange(500) % 50 == 3, "defect", "good")
    assert not np.ptp(counts(labels, assign_folds(labels, groups, 5, 0), 5), axis=1).any()


def test_the_seed_decides():
    labels, groups = np.arange(3000) % 1000, np.arange(3000)
    first, again, other = (assign_folds(labels, groups, 5, seed) for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()
    assert np.bincount(first).tolist() == [600] * 5
