import numpy as np
import pytest

from fewlabel.boxes.detections import Detections

FOUND = Detections([[-1, 2, 5, 30], [3, 4, 25, 6]], [0.9, 0.4], [1, 0])


def test_selection_by_mask_indices_and_slice():
    assert FOUND[FOUND.confidences > 0.5] == FOUND[[0]] == FOUND[:1] == FOUND[0] != FOUND[1]
    assert FOUND[[]] == Detections([], [], [])
    assert len(FOUND) == len(list(FOUND)) == 2
    assert FOUND.boxes.dtype == np.float32


def test_clipping():
    assert FOUND.clipped(20, 10).boxes.tolist() == [[0, 2, 5, 10], [3, 4, 20, 6]]


@pytest.mark.parametrize(
    "arrays",
    [
        ([[0, 0, 1]], [1], [0]),
        ([[0, 0, 1, 1]], [1, 1], [0]),
        ([[2, 0, 1, 1]], [1], [0]),
        ([[0, 0, np.nan, 1]], [1], [0]),
        ([[0, 0, 1, 1]], [1], [-1]),
        ([[0, 0, 1, 1]], [1], [0.5]),
    ],
)
def test_inconsistent_arrays_are_refused(arrays):
    with pytest.raises(ValueError):
        Detections(*arrays)
