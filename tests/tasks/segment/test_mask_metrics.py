import numpy as np
import pytest
from sklearn.metrics import accuracy_score, jaccard_score

from fewlabel.tasks.segment.metrics import count_pixels, mean_iou, measure


def noisy_images(random, count, pixels=400):
    """Return masks, and answers of which each image has its own share wrong."""
    truth = random.integers(3, size=(count, pixels))
    wrong = random.random(truth.shape) < random.beta(4, 12, (count, 1))
    return truth, np.where(wrong, random.integers(3, size=truth.shape), truth)


def counts_of(truth, predicted):
    return np.array([count_pixels(*pair, 3) for pair in zip(truth, predicted, strict=True)])


def test_the_figures_are_scikit_learns_on_the_labeled_pixels():
    truth, predicted = noisy_images(np.random.default_rng(0), 4)
    truth[:, ::7] = 255
    metrics = measure(counts_of(truth, predicted), np.arange(4), "abc", truth.size)
    pair = truth[truth != 255], predicted[truth != 255]
    assert [c.iou for c in metrics.classes] == pytest.approx(jaccard_score(*pair, average=None))
    assert metrics.mean_iou == pytest.approx(jaccard_score(*pair, average="macro"))
    assert metrics.pixel_accuracy == pytest.approx(accuracy_score(*pair))


@pytest.mark.parametrize("hard_share", [0, 0.2])
def test_the_interval_of_five_images_holds_the_true_score(hard_share):
    random = np.random.default_rng(0)
    truth, predicted = noisy_images(random, 2000)
    if hard_share:  # the others are flawless, so many draws show no spread at all
        predicted = np.where(random.random((2000, 1)) < hard_share, predicted, truth)
    counts = counts_of(truth, predicted)
    true = mean_iou(counts.sum(0))
    intervals = [measure(five, np.arange(5), "abc", 1).interval for five in np.split(counts, 400)]
    assert np.mean([low <= true <= high for low, high in intervals]) > 0.93
    assert np.median(np.ptp(intervals, axis=1)) < 0.35
