import json
from dataclasses import asdict

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.stats import binomtest

from fewlabel.boxes.detections import Detections
from fewlabel.data.annotation import BACKGROUND, Annotation
from fewlabel.tasks.detect.metrics.detector_metrics import best_threshold, measure

CLASSES = ["a", "b", "c", "never"]
NOTHING = Detections([], [], [])


def scenes(seed, images, most):
    """Whole pixels and coarse confidences, so that overlaps and ranks tie."""
    random = np.random.default_rng(seed)
    truths, found = [], []
    for _ in range(images):
        count = random.integers(1, 12)
        starts = random.integers(0, 30, (count, 2))
        boxes = np.hstack([starts, starts + random.integers(8, 24, (count, 2))])
        ids = random.integers(0, 3, count)
        difficult, crowd = random.random((2, count)) < 0.15
        truth = Annotation(boxes, [CLASSES[i] for i in ids], difficult, crowd)
        truths.append(truth if random.random() < 0.9 else BACKGROUND)
        copied = random.integers(0, count, random.integers(0, most))
        guesses = boxes[copied] + random.integers(-3, 4, (len(copied), 4))
        wrong = random.random(len(copied)) < 0.2
        guessed_ids = np.where(wrong, random.integers(0, 4, len(copied)), ids[copied])
        found.append(Detections(guesses, random.random(len(copied)).round(2), guessed_ids))
    return truths, found


def reference(truths, found, cap):
    """pycocotools' AP, as (overlaps, classes)."""

    def coco(rows):
        annotations = [
            {"id": i, "bbox": [x1, y1, x2 - x1, y2 - y1], "area": 1, "iscrowd": 0} | rest
            for i, ((x1, y1, x2, y2), rest) in enumerate(rows, 1)
        ]
        result = COCO()
        result.dataset = {"annotations": annotations}
        result.dataset["images"] = [{"id": i} for i in range(len(truths))]
        result.dataset["categories"] = [{"id": i} for i in range(len(CLASSES))]
        result.createIndex()
        return result

    true = coco(
        # It has no `difficult`, but ignores a box whose area is out of range in the same way.
        (box, {"image_id": i, "category_id": CLASSES.index(label), "iscrowd": crowd, "area": area})
        for i, t in enumerate(truths)
        for box, label, crowd, area in zip(
            t.boxes.tolist(), t.labels, t.crowd, np.where(t.ignored & ~t.crowd, -1, 1), strict=True
        )
    )
    guessed = coco(
        (box, {"image_id": i, "category_id": int(class_id), "score": float(score)})
        for i, d in enumerate(found)
        for box, score, class_id in zip(d.boxes.tolist(), d.confidences, d.class_ids, strict=True)
    )
    scorer = COCOeval(true, guessed, "bbox")
    scorer.params.maxDets, scorer.params.areaRng = [cap], [[0, 1e10]]
    scorer.evaluate()
    scorer.accumulate()
    return scorer.eval["precision"][..., 0, 0].mean(axis=1)


@pytest.mark.parametrize(("cap", "most"), [(3, 20), (100, 20), (100, 900), (600, 900)])
@pytest.mark.parametrize("seed", range(3))
def test_ap_equals_pycocotools(seed, cap, most):
    truths, found = scenes(seed, 7, most)
    expected = reference(truths, found, cap)[:, :3]
    metrics = measure(truths, found, CLASSES, threshold=0.5, cap=cap)
    table = np.array([expected.mean(axis=0), expected[0], expected[5]]).T
    assert np.allclose([(c.ap, c.ap50, c.ap75) for c in metrics.classes[:3]], table, atol=1e-12)
    assert np.allclose((metrics.ap, metrics.ap50, metrics.ap75), table.mean(axis=0), atol=1e-12)
    assert metrics.classes[3].ap is None


def test_figures_at_the_threshold():
    one, two, three = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]
    truths = [
        Annotation([one, two, three], ["a", "a", "a"], ignored=[0, 0, 1]),
        Annotation([one, two], ["b", "unknown"]),
    ]
    found = [
        Detections([one, two, three], [0.9, 0.3, 0.9], [0, 0, 0]),
        Detections([one, two, three], [0.7, 0.8, 0.8], [1, 0, 0]),
    ]
    metrics = measure(truths, found, ["a", "b"], threshold=0.7)
    a, b = metrics.classes
    assert (a.boxes, a.precision, a.recall, a.count_error, a.count_bias) == (
        2,
        1 / 3,
        0.5,
        1.5,
        0.5,
    )
    assert (b.boxes, b.precision, b.recall, b.count_error, b.count_bias) == (1, 1, 1, 0, 0)
    assert (metrics.images, metrics.count_error, metrics.count_bias) == (2, 1.5, 0.5)


@pytest.mark.parametrize("truths", [[], [BACKGROUND] * 2, [Annotation([[0, 0, 1, 1]], ["a"])] * 2])
def test_finding_nothing_scores_zero(truths):
    found = [NOTHING] * len(truths)
    metrics = measure(truths, found, CLASSES, threshold=0.5)
    assert json.loads(json.dumps(asdict(metrics), allow_nan=False))["ap"] == 0
    assert 0 < best_threshold(truths, found, CLASSES) < 1


def test_the_interval_is_that_of_a_proportion_and_follows_groups():
    # With one box an image and no false alarm, AP50 is the share of images with a hit.
    truths = [Annotation([[0, 0, 9, 9]], ["a"])] * 100
    found = [Detections([[0, 0, 9, 9]], [0.9], [0]), NOTHING] * 50
    interval = measure(truths, found, ["a"], threshold=0.5).ap50_interval
    assert interval == pytest.approx((0.402, 0.598), abs=0.025)
    copies = measure(truths * 4, found * 4, ["a"], threshold=0.5, groups=np.arange(400) % 100)
    assert copies.ap50_interval == pytest.approx(interval)


def test_the_best_threshold_lies_midway_between_hits_and_misses():
    truths = [Annotation([[0, 0, 9, 9]], ["a"])] * 2
    boxes = [[0, 0, 9, 9], [20, 20, 29, 29]]
    found = [Detections(boxes, [0.9, 0.2], [0, 0]), Detections(boxes, [0.6, 0.1], [0, 0])]
    assert best_threshold(truths, found, ["a"]) == pytest.approx(0.4, abs=0.002)


def test_a_perfect_score_has_the_exact_binomial_interval_of_its_images():
    boxes = [[0, 0, 9, 9], [20, 0, 29, 9]]
    truths, found = [Annotation(boxes, "aa")] * 20, [Detections(boxes, [0.9, 0.8], [0, 0])] * 20
    interval = measure(truths, found, ["a"], threshold=0.5).ap50_interval
    assert interval == pytest.approx(binomtest(20, 20).proportion_ci(), abs=0.01)


@pytest.mark.parametrize("images", [6, 12, 30])
def test_with_few_boxes_a_class_the_interval_holds_the_ap_of_very_many(images):
    random, classes = np.random.default_rng(0), list("abcdefghijkl")
    boxes = np.array([[x, 0, x + 10, 10] for x in range(0, 80, 20)], np.float32)

    def scored(images):
        truths, found = [], []
        for _ in range(images):
            ids, hit = random.integers(12, size=4), random.random(4) < 0.8
            truths.append(Annotation(boxes, [classes[i] for i in ids]))
            places = np.vstack([boxes[hit], np.tile(boxes + 100, (3, 1))])
            sure = np.r_[random.beta(3, 2, hit.sum()), random.beta(2, 3, 12)].astype(np.float32)
            found.append(Detections(places, sure, np.r_[ids[hit], random.integers(12, size=12)]))
        return measure(truths, found, classes, threshold=0.5)

    truth = scored(1000).ap50
    low, high = np.array([scored(images).ap50_interval for _ in range(30)]).T
    assert (low > truth).sum() <= 2 and (high < truth).sum() <= 2
    assert (high - low).mean() < 1.6 / images**0.5
