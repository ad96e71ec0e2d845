"""COCO's average precision of all classes at once, quick enough to resample the images."""

import numpy as np

from fewlabel.tasks.detect.metrics.matching import HIT, IGNORED, ClassMatches

_RECALLS = np.linspace(0, 1, 101)


class PrecisionRecallCurves:
    """Each class's precision against recall at one level of overlap, laid end to end."""

    def __init__(self, matches: list[ClassMatches], level: int, cap: int) -> None:
        images, hits = [], []
        for of_class in matches:
            outcomes = of_class.outcomes[:, level]
            scored = np.flatnonzero((of_class.ranks < cap) & (outcomes != IGNORED))
            # Precision peaks at hits, so a curve is needed only there.
            scored = scored[scored <= scored[outcomes[scored] == HIT].max(initial=-1)]
            images.append(of_class.images[scored])
            hits.append(outcomes[scored] == HIT)
        class_ids = np.repeat(np.arange(len(matches)), [len(part) for part in hits])
        self._images, self._at_hits = np.concatenate(images), np.flatnonzero(np.concatenate(hits))
        # For each hit: its class, and where that begins among the detections and among the hits.
        self._class_ids = class_ids[self._at_hits]
        self._first = class_ids.searchsorted(self._class_ids)
        self._first_hit = self._class_ids.searchsorted(self._class_ids)
        self._true_counts = np.array([of_class.true_counts for of_class in matches], float)

    @property
    def boxes(self) -> np.ndarray:
        """Return the number of true boxes of each class."""
        return self._true_counts.sum(axis=1)

    def leave_one_out_aps(self) -> np.ndarray:
        """Return each class's AP without the bias of a small sample; NaN without a true box.

        A hit's precision is that of the surer detections alone, and is not interpolated. Where
        there are none, it is the share of classes whose surest detection is a hit.
        """
        boxes = self.boxes
        surer = self._at_hits - self._first
        surer_hits = np.arange(len(surer)) - self._first_hit
        at_the_top = (surer == 0).sum() / max(1, np.count_nonzero(boxes))
        precisions = np.where(surer > 0, surer_hits / np.maximum(surer, 1), at_the_top)
        sums = np.bincount(self._class_ids, precisions, minlength=len(boxes))
        return np.where(boxes > 0, sums / np.maximum(boxes, 1), np.nan)

    def aps(self, weights: np.ndarray) -> np.ndarray:
        """Return each class's AP, given how often each image counts; NaN without a true box."""
        class_ids, boxes = self._class_ids, self._true_counts @ weights
        counts = weights[self._images]
        found, right = (np.append(0, part.cumsum()) for part in (counts, counts[self._at_hits]))
        hits = right[1:] - right[self._first_hit]
        precisions = hits / np.maximum(found[self._at_hits + 1] - found[self._first], 1)
        # The best from here on. Lowered by its id, a class never lifts the one before it.
        envelope = np.maximum.accumulate((precisions - class_ids)[::-1])[::-1] + class_ids
        reached = _RECALLS.searchsorted(hits / np.maximum(boxes, 1)[class_ids], side="right")
        gained = np.diff(reached, prepend=0)
        gained[self._first_hit] = reached[self._first_hit]
        areas = np.bincount(class_ids, envelope * gained, minlength=len(boxes))
        return np.where(boxes > 0, areas / len(_RECALLS), np.nan)
