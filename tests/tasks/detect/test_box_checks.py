import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.data.annotation import Annotation
from fewlabel.data.dataset import ImageInfo, Sample
from fewlabel.tasks.detect.checks.from_predictions import check_detections
from fewlabel.tasks.detect.checks.patch_probe import check_patches


def sample(name, boxes, labels, **flags):
    info = ImageInfo(name, 240, 120, False)
    return Sample(None, name, Annotation(boxes, labels, **flags), info=info)


def test_a_detector_names_only_sure_finds_that_nothing_explains():
    boxes = [[0, 0, 20, 20], [30, 0, 50, 20], [0, 50, 100, 100]]
    truth = sample("a", boxes, ["cat", "cat", "dog"], crowd=[0, 0, 1])
    finds = [
        ([0, 0, 20, 20], 0.8, 0),  # right
        ([0, 0, 20, 21], 0.85, 1),  # a second opinion on a box that is confirmed
        ([30, 0, 50, 20], 0.9, 1),  # on a box of another class
        ([10, 60, 30, 80], 0.9, 1),  # inside a crowd
        ([200, 0, 220, 20], 0.95, 1),  # on nothing
        ([200, 0, 220, 21], 0.9, 0),  # the same object
        ([150, 0, 170, 20], 0.4, 0),  # less sure than the right finds
    ]
    found = [Detections(*zip(*finds, strict=True)), Detections([], [], [])]
    checks = check_detections([truth, sample("b", [], [])], found, ["cat", "dog"], 0.3)
    assert [(m.likely, m.box) for m in checks.missing_boxes] == [("dog", (200, 0, 220, 20))]
    assert [(s.label, s.likely, s.box[0]) for s in checks.wrong_labels] == [("cat", "dog", 30)]


def scenes():
    """Maps of 12 by 12 patches, each with a cat on the left and a dog on the right."""
    random = np.random.default_rng(0)
    looks, maps, samples = random.normal(size=(2, 32)), random.normal(0, 0.2, (30, 12, 12, 32)), []
    for number, patches in enumerate(maps):
        corners = random.integers(0, [3, 9], (2, 2)) + np.array([[0, 0], [6, 0]])
        for look, (x, y) in zip(looks, corners, strict=True):
            patches[y : y + 3, x : x + 3] += look
        boxes = np.hstack([corners, corners + 3]) * [20, 10, 20, 10]
        samples.append(sample(str(number), boxes, ["cat", "dog"]))
    return maps.astype(np.float32), samples


def test_patches_show_deleted_and_mislabeled_boxes():
    maps, samples = scenes()
    clean = check_patches(maps, samples, np.arange(30))
    assert (clean.missing_boxes, clean.wrong_labels, clean.outliers) == ([], [], [])

    deleted = {str(row): samples[row].annotation.boxes[1] for row in range(4)}
    for row in range(4):
        samples[row] = sample(str(row), samples[row].annotation.boxes[:1], ["cat"])
    samples[9] = sample("9", samples[9].annotation.boxes, ["dog", "dog"])
    checks = check_patches(maps, samples, np.arange(30))
    assert len(checks.missing_boxes) >= 2
    for missing in checks.missing_boxes:
        assert missing.likely == "dog"
        np.testing.assert_allclose(missing.box, deleted[missing.name], atol=10)
    assert [(s.name, s.likely) for s in checks.wrong_labels] == [("9", "cat")]


def test_images_without_any_box_can_be_checked():
    maps, samples = scenes()
    empty = [sample(s.name, [], []) for s in samples]
    assert check_patches(maps, empty, np.zeros(30)).missing_boxes is None
