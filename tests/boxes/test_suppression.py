import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
import torchvision

from fewlabel.boxes.overlap import pairwise_iou
from fewlabel.boxes.suppression import suppress


def crowd(count, classes, size=0.3):
    random = np.random.default_rng(count)
    centres, halves = random.random((count, 2)), random.uniform(0.2, 1, (count, 2)) * size
    boxes = np.hstack([centres - halves, centres + halves]).astype(np.float32)
    return boxes, random.random((count, classes), np.float32)


def naive(boxes, scores, threshold, exponent):
    def overlap(a, b):
        shared = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None))
        value = shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)
        diagonal = np.maximum(a[2:], b[2:]) - np.minimum(a[:2], b[:2])
        apart = (a[:2] + a[2:] - b[:2] - b[2:]) / 2
        return value - ((apart @ apart / (diagonal @ diagonal)) ** exponent if exponent else 0)

    found = []
    for class_id, column in enumerate(scores.T):
        kept = []
        for i in np.argsort(-column):
            if column[i] > threshold and all(overlap(boxes[k], boxes[i]) <= 0.45 for k in kept):
                kept.append(i)
        found += [(column[i], class_id, boxes[i].tolist()) for i in kept]
    return sorted(found, reverse=True)


@pytest.mark.parametrize("exponent", [None, 0.6, 1.0])
@pytest.mark.parametrize(("count", "classes"), [(0, 3), (1, 1), (30, 8), (220, 2)])
def test_equals_the_rule_written_out(count, classes, exponent):
    boxes, scores = crowd(count, classes, size=0.5)
    found = suppress(boxes, scores, threshold=0.25, distance_exponent=exponent)
    rows = zip(found.confidences, found.class_ids, found.boxes.tolist(), strict=True)
    assert list(rows) == naive(boxes, scores, 0.25, exponent)


def test_equals_torchvision_on_thousands_of_boxes_in_little_memory():
    boxes, scores = crowd(6000, 1, size=0.03)
    tracemalloc.start()
    found = suppress(boxes, scores, threshold=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    kept = torchvision.ops.nms(torch.tensor(boxes), torch.tensor(scores[:, 0]), 0.45)
    np.testing.assert_array_equal(found.boxes, boxes[kept])
    assert peak < 10e6  # the full table of overlaps alone would take 144 MB


def test_the_threshold_is_strict_and_a_box_keeps_several_classes():
    scores = np.array([[0.25, 0.5, 0.75]], np.float32)
    found = suppress(np.array([[0, 0, 1, 1]]), scores, threshold=0.25)
    assert found.class_ids.tolist() == [2, 1]


@pytest.mark.filterwarnings("error")
def test_empty_huge_and_infinite_boxes():
    boxes = np.array([[0] * 4, [0] * 4, [0, 0, 1e30, 1e30], [0, 0, np.inf, 1], [np.nan] * 4])
    assert len(suppress(boxes, np.ones((5, 1)), threshold=0.5, distance_exponent=0.6)) == 3


def test_iou_equals_torchvision():
    a, b = crowd(7, 1)[0], crowd(9, 1)[0]
    expected = torchvision.ops.box_iou(torch.tensor(a), torch.tensor(b))
    np.testing.assert_allclose(pairwise_iou(a, b), expected, atol=1e-6)


def test_boxes_and_cfg_checks_need_no_torch():
    modules = (
        "fewlabel.boxes.suppression, fewlabel.darknet.builtin_cfgs, fewlabel.darknet.names_file"
    )
    code = f"import sys, {modules}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
