import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from fewlabel.probing.feature_weighting import FeatureBlock, fit_weighting
from fewlabel.probing.labels import Labels, interleaved
from fewlabel.probing.probe import cross_validate, fit_probe
from fewlabel.probing.ridge import fit_ridge
from fewlabel.training.head import TrainableHead, fresh_head


def blobs(counts, width=30, distance=1.0, seed=0):
    centres = np.random.default_rng(0).normal(0, distance, (len(counts), width))
    ids = np.repeat(np.arange(len(counts)), counts)
    features = centres[ids] + np.random.default_rng(seed + 1).normal(size=(len(ids), width)) + 5
    return features.astype(np.float32), Labels(ids, np.arange(len(ids)), len(counts))


@pytest.mark.parametrize("width", [10, 200], ids=["primal", "dual"])
def test_ridge_and_its_folds_equal_scikit_learns(width):
    features, labels = blobs([30, 20, 10], width)
    features = (features - features.mean(0)) / np.sqrt(width, dtype=np.float32)
    folds = labels.folds(0)
    ridge = fit_ridge(features, labels.ids, 3, 0.3, folds)

    rows = np.c_[features, np.ones(60)]
    weights = 20 / labels.counts[labels.ids]

    def reference(kept):
        model = Ridge(0.3, fit_intercept=False)
        return model.fit(rows[kept], np.eye(3)[labels.ids[kept]], weights[kept])

    assert np.c_[ridge.weight, ridge.bias] == pytest.approx(reference(folds >= 0).coef_, abs=1e-3)
    expected = reference(folds != 2).predict(rows[folds == 2])
    assert ridge.out_of_fold[folds == 2] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", ["linear", "hidden"])
@pytest.mark.parametrize("counts", [[1, 1], [1, 6, 20], [15] * 4])
def test_a_probe_learns_from_any_number_of_images(kind, counts):
    features, labels = blobs(counts, distance=2)
    head = fit_probe(features, labels, [FeatureBlock(30)], kind, 0).head
    new, truth = blobs([30] * len(counts), distance=2, seed=1)
    assert len(head.layers) == (2 if kind == "hidden" else 1)
    assert (head.logits(new).argmax(1) == truth.ids).mean() > 0.9


def test_a_thousand_classes():
    features, labels = blobs([2] * 1000, width=128, distance=1.5)
    head = fit_probe(features, labels, [FeatureBlock(128)], "linear", 0).head
    new, truth = blobs([1] * 1000, width=128, distance=1.5, seed=1)
    assert (head.logits(new).argmax(1) == truth.ids).mean() > 0.97


@pytest.mark.parametrize("kind", ["linear", "hidden"])
def test_a_rare_class_is_found(kind):
    features, labels = blobs([500, 12], width=600, distance=0.2)
    head = fit_probe(features, labels, [FeatureBlock(600)], kind, 0).head
    new, truth = blobs([300, 300], width=600, distance=0.2, seed=1)
    right = head.logits(new).argmax(1) == truth.ids
    assert min(right[:300].mean(), right[300:].mean()) > 0.75


def test_the_telling_part_gains_weight():
    features, labels = blobs([40] * 3, width=20)
    noise = np.random.default_rng(5).normal(size=features.shape).astype(np.float32)
    weighting = fit_weighting(
        np.c_[noise, features], labels.ids, [FeatureBlock(20), FeatureBlock(20)], 0
    )
    spread = weighting.apply(np.c_[noise, features]).var(0)
    assert spread[20:].sum() > 2 * spread[:20].sum()


def out_of_fold(features, labels):
    def fit(rows):
        return fit_probe(features[rows], labels[rows], [FeatureBlock(30)], "linear", 0).head

    return cross_validate(fit, features, labels.classes, labels.splits(0))


def test_cross_validation_is_not_fooled_by_groups():
    """Each group has a look of its own and a random class, so there is nothing to learn."""
    features, by_group = blobs([6] * 60, distance=3)
    ids = np.random.default_rng(0).integers(2, size=60)[by_group.ids]
    logits = out_of_fold(features, Labels(ids, by_group.ids, 2))
    assert (logits.argmax(1) == ids).mean() < 0.65


def test_a_class_of_one_image_is_left_out_of_cross_validation():
    features, labels = blobs([1, 10, 10])
    logits = out_of_fold(features, labels)
    assert np.isnan(logits[0]).all()
    assert np.isfinite(logits[1:]).all()


@pytest.mark.parametrize("widths", [[30, 4], [30, 9, 4]])
def test_fine_tuning_starts_from_the_same_answers(widths):
    features, _ = blobs([5] * 4)
    head = fresh_head(widths, 0)
    trainable = TrainableHead(head, features)
    expected = pytest.approx(head.logits(features), abs=1e-4)
    assert trainable(torch.from_numpy(features)).detach().numpy() == expected
    assert trainable.plain().logits(features) == expected


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60), st.integers(0, 9))
def test_an_interleaved_order_meets_every_class_first(ids, seed):
    order = interleaved(np.array(ids), seed)
    assert sorted(order) == list(range(len(ids)))
    assert {ids[row] for row in order[: len(set(ids))]} == set(ids)
