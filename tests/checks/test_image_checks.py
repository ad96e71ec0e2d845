import numpy as np
import pytest
from sklearn.linear_model import Ridge

from fewlabel.checks import wrong_labels
from fewlabel.checks.images import check_images
from fewlabel.checks.label_curve import label_curve
from fewlabel.checks.nystrom import NystromFeatures
from fewlabel.data.dataset import Sample
from fewlabel.probing.feature_weighting import FeatureBlock
from fewlabel.probing.labels import Labels


def blobs(counts, noise=1.0, width=48, seed=0):
    random = np.random.default_rng(seed)
    ids = np.repeat(np.arange(len(counts)), counts)
    centres = random.normal(size=(len(counts), width))
    return (centres[ids] + random.normal(0, noise, (len(ids), width))).astype(np.float32), ids


def sketch_of(features, ids):
    return NystromFeatures.of(features, ids, [FeatureBlock(features.shape[1])])


def checked(features, ids):
    classes = [f"c{i}" for i in range(ids.max() + 1)]
    samples = [Sample(None, str(row), classes[i]) for row, i in enumerate(ids)]
    return check_images(sketch_of(features, ids), samples, ids, classes)


def test_leaving_one_out_is_what_refitting_gives():
    features, ids = blobs([8, 12], width=5)
    targets, weights = np.eye(2)[ids], np.linspace(0, 2, 20)
    expected = [
        Ridge(1.0, fit_intercept=False)
        .fit(features, targets, weights * (np.arange(20) != row))
        .predict(features[[row]])[0]
        for row in range(20)
    ]
    found = wrong_labels._leave_one_out(features.astype(float), targets, weights)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("counts", [[60, 60], [150] * 5, [400, 40, 40]])
def test_flipped_labels_come_first_with_their_true_class(counts):
    features, truth = blobs(counts)
    flipped = np.random.default_rng(1).permutation(len(truth))[: len(truth) // 25]
    ids = truth.copy()
    ids[flipped] = (ids[flipped] + 1) % len(counts)
    checks = checked(features, ids)
    first = {int(s.name): s.likely for s in checks.wrong_labels[: len(flipped)]}
    assert first == {row: f"c{truth[row]}" for row in flipped}
    assert checks.probably_wrong == len(flipped)


@pytest.mark.parametrize(("counts", "noise"), [([10] * 6, 1), ([500, 5], 1), ([100] * 3, 50)])
def test_right_labels_are_not_accused_even_if_rare_or_unlearnable(counts, noise):
    assert checked(*blobs(counts, noise)).probably_wrong == 0


def test_classes_with_too_few_labels_are_not_judged():
    checks = checked(*blobs([2] * 15))
    assert checks.wrong_labels is None
    assert "30" in checks.notes[0]


@pytest.mark.parametrize("each", [20, 400])
def test_two_strangers_that_look_alike_are_outliers(each):
    features, ids = blobs([each] * 3)
    features[[5, -5]] = np.random.default_rng(2).normal(0, 3, 48)
    assert {int(outlier.name) for outlier in checked(features, ids).outliers} == {5, len(ids) - 5}


def test_identical_images_raise_nothing():
    checks = checked(np.ones((30, 8), np.float32), np.arange(30) % 2)
    assert (checks.probably_wrong, checks.outliers) == (0, [])


def curve_of(features, ids, groups=None):
    labels = Labels(ids, np.arange(len(ids)) if groups is None else groups, ids.max() + 1)
    return label_curve(sketch_of(features, ids).points, labels, 0)


def test_the_curve_rises_where_labels_help_and_only_there():
    hard, easy = (curve_of(*blobs([40] * 8, noise)) for noise in (3.5, 0.3))
    assert hard.labels == [16, 32, 64, 128, 256]
    assert hard.scores == sorted(hard.scores) and hard.gain_interval[0] > 0
    assert (easy.scores[-1], easy.gain) == (pytest.approx(1), 0)
    assert curve_of(*blobs([2] * 20)) is None


def test_the_curve_gains_nothing_from_remembering_a_group():
    features, groups = blobs([5] * 60, 0.1)
    ids = np.random.default_rng(3).integers(2, size=60)[groups]
    assert curve_of(features, ids, groups).scores[-1] < 0.7 < curve_of(features, ids).scores[-1]


@pytest.mark.parametrize("noise", [1, 2.5, 50])
def test_the_stated_sensitivity_is_near_the_share_of_misfiled_images_that_is_found(noise):
    found, stated = [], []
    for seed in range(20):
        features, ids = blobs([10] * 6, noise, seed=seed)
        ids[::12] = (ids[::12] + np.random.default_rng(seed).integers(1, 6, 5)) % 6
        checks = checked(features, ids)
        found.append(sum(int(s.name) % 12 == 0 for s in checks.wrong_labels) / 5)
        stated.append(checks.sensitivity)
    assert np.mean(stated) == pytest.approx(np.mean(found), abs=0.15)


def test_class_names_expose_wrong_labels_that_the_other_labels_cannot():
    features, truth = blobs([10] * 6, 6)
    ids = truth.copy()
    ids[::12] = (ids[::12] + 1) % 6
    points, prior = sketch_of(features, ids).points, 0.8 * (np.eye(6)[truth] - 1 / 6)
    assert wrong_labels.check_points(points, ids, 6).sensitivity < 0.5
    errors = wrong_labels.check_points(points, ids, 6, prior).errors
    assert {e.row: e.likely for e in errors} == {row: truth[row] for row in range(0, 60, 12)}
