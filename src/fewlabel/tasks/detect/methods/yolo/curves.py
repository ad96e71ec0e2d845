"""YOLO's loss by epoch, on training and held-out images."""

from collections.abc import Sequence

import numpy as np

from fewlabel.data.dataset import Sample
from fewlabel.data.images.preprocess import Preprocessing
from fewlabel.tasks.detect.augmented_views import AugmentedViews, BoxAugmentation
from fewlabel.tasks.detect.methods.yolo.objective import YoloObjective
from fewlabel.training.augment import Augmentation
from fewlabel.training.history import HistoryRecorder, MeasuredImages

_PLAIN = BoxAugmentation(zoom=1, mosaic=0, augmentation=Augmentation(flips=False, colour=False))


def yolo_recorder(
    learned: Sequence[Sample], held_out: Sequence[Sample], classes: list[str], rule: Preprocessing
) -> HistoryRecorder:
    """Return a recorder of the loss. A detector's accuracy would take too long to measure."""
    samples = [*learned, *held_out]
    most_boxes = max(len(sample.annotation or ()) for sample in samples)
    views = AugmentedViews(samples, classes, rule, _PLAIN)
    objective = YoloObjective(views, most_boxes, np.arange(len(samples)))

    def measured(first: int, count: int) -> MeasuredImages:
        rows = (first + np.random.default_rng(0).permutation(count)).tolist()
        return MeasuredImages(count, lambda i: objective.example(rows[i], np.random.default_rng(i)))

    sets = {"train": measured(0, len(learned))}
    if held_out:
        sets["held_out"] = measured(len(learned), len(held_out))
    return HistoryRecorder(sets, lambda *batch: {"loss": objective.loss(*batch)})
