"""Non-maximum suppression, by Darknet's rule."""

from dataclasses import dataclass

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.boxes.overlap import centre_distance, pairwise_iou

# No table of overlaps is larger than _BLOCK by _SWEEP, however many boxes pass the threshold.
_BLOCK = 128
_SWEEP = 1024


def suppress(
    boxes_xyxy: np.ndarray,
    scores: np.ndarray,
    *,
    threshold: float,
    overlap: float = 0.45,
    distance_exponent: float | None = None,
    across_classes: bool = False,
) -> Detections:
    """Turn boxes (N, 4) and their scores (N, classes) into detections, best first.

    Scores must be strictly above `threshold`. Within each class, a survivor removes the weaker
    boxes whose overlap with it exceeds `overlap`, so one box can keep several classes. Overlap is
    IoU, less `centre_distance ** distance_exponent` where an exponent is given. Boxes that are not
    finite are dropped. With `across_classes`, a survivor removes those of any class.
    """
    rows, classes = np.divmod(np.flatnonzero(scores > threshold), scores.shape[1])
    confidences = scores[rows, classes]
    rivals = np.zeros_like(classes) if across_classes else classes
    order = np.lexsort((-confidences, rivals))
    boxes = boxes_xyxy[rows[order]].astype(np.float32, copy=False)
    classes, rivals, confidences = classes[order], rivals[order], confidences[order]
    # An untrained or damaged network gives boxes whose areas overflow; those overlap nothing.
    with np.errstate(over="ignore", invalid="ignore"):
        alive = np.isfinite(boxes).all(axis=1) & np.isfinite(confidences)
        for start in range(0, len(boxes), _BLOCK):
            _settle_block(boxes, rivals, alive, start, overlap, distance_exponent)
    kept = np.flatnonzero(alive)
    kept = kept[np.argsort(-confidences[kept], kind="stable")]
    return Detections(boxes[kept], confidences[kept], classes[kept])


def _settle_block(
    boxes: np.ndarray,
    classes: np.ndarray,
    alive: np.ndarray,
    start: int,
    overlap: float,
    exponent: float | None,
) -> None:
    """Clear `alive` for all that one block removes. Boxes are sorted by class, then score."""

    def clashes(strong: np.ndarray, weak: np.ndarray) -> np.ndarray:
        """Tell whether each pair of indices overlaps too much: (S,), (W,) -> (S, W)."""
        overlaps = pairwise_iou(boxes[strong], boxes[weak])
        clash = overlaps > overlap
        if exponent is not None:
            # The penalty only lowers an overlap, so the costly power is taken for few pairs.
            i, j = np.nonzero(clash)
            penalty = centre_distance(boxes[strong[i]], boxes[weak[j]]) ** exponent
            clash[i, j] = overlaps[i, j] - penalty > overlap
        return clash

    stop = start + _BLOCK
    block = start + np.flatnonzero(alive[start:stop])
    if not len(block):
        return
    removes = clashes(block, block)
    removes &= (classes[block, None] == classes[block]) & (block[:, None] < block)
    removed = np.zeros(len(block), bool)
    for row in np.flatnonzero(removes.any(axis=1)).tolist():
        if not removed[row]:
            removed |= removes[row]
    alive[block[removed]] = False

    # Only the last class of the block can go on beyond it.
    last_class = classes[block[-1]]
    end = int(classes.searchsorted(last_class, side="right"))
    if end > stop:
        survivors = block[~removed & (classes[block] == last_class)]
        later = stop + np.flatnonzero(alive[stop:end])
        for first in range(0, len(later), _SWEEP):
            weak = later[first : first + _SWEEP]
            alive[weak] = ~clashes(survivors, weak).any(axis=0)


@dataclass(frozen=True)
class RawBoxes:
    """An image's boxes before suppression."""

    size: tuple[int, int]  # of the full upright image
    boxes: np.ndarray  # (N, 4): x1, y1, x2, y2 in its pixels, unclipped
    scores: np.ndarray  # (N, classes)
    features: np.ndarray | None = None  # of the whole image, if the network gives them


def above_threshold(
    boxes: np.ndarray, scores: np.ndarray, *, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Keep the rows with a score above the threshold."""
    rows = np.unique(np.flatnonzero(scores > threshold) // scores.shape[1])
    return boxes[rows], scores[rows]
