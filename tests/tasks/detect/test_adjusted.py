import numpy as np
import pytest

from fewlabel import FewlabelError
from fewlabel.tasks.detect.postprocess import BoxPostprocess
from fewlabel.tasks.detect.predict import _suppressed

NAMES = ("cat", "dog")
# The second overlaps the first by an IoU of 0.8, and the third by 0.6.
BOXES = np.array([[0, 0, 10, 10], [0, 0, 10, 8], [0, 0, 10, 6]], np.float32)
SCORES = np.array([[0.9, 0], [0, 0.8], [0.7, 0]], np.float32)


@pytest.mark.parametrize(
    ("classes", "iou", "across", "expected"),
    [
        (None, None, False, [0, 1]),
        (None, 0.7, False, [0, 1, 0]),
        (None, None, True, [0]),
        (["dog"], None, True, [1]),
    ],
)
def test_classes_and_suppression_can_be_adjusted(classes, iou, across, expected):
    postprocess = BoxPostprocess().adjusted(NAMES, classes, iou, across)
    assert _suppressed(BOXES, SCORES, postprocess, 0.25).class_ids.tolist() == expected


@pytest.mark.parametrize(("classes", "iou", "text"), [(["cow"], None, "dog"), (None, 60, "0 to 1")])
def test_wrong_adjustments_are_refused(classes, iou, text):
    with pytest.raises(FewlabelError, match=text):
        BoxPostprocess().adjusted(NAMES, classes, iou, False)
