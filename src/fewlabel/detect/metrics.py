"""How good a detector is: COCO's average precision, and the errors of its counts. No torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.data.annotation import Annotation
from fewlabel.detect.matching import HIT, IGNORED, Matches, match

FLOOR = 0.01  # the least confidence at which detections are gathered for scoring
_OVERLAPS = np.linspace(0.5, 0.95, 10).tolist()
_AT_50, _AT_75 = 0, 5
_RECALLS = np.linspace(0, 1, 101)
_RESAMPLES = 300
_NEAR_BEST = 0.01  # of F1
_USUAL_THRESHOLD = 0.25


@dataclass(frozen=True)
class ClassFigures:
    name: str
    boxes: int  # true ones, without the ignored
    ap: float | None  # None without a true box, as are ap50, ap75 and recall
    ap50: float | None
    ap75: float | None
    precision: float | None  # at the threshold and an IoU of 0.5; None if nothing was found
    recall: float | None
    count_error: float  # mean absolute difference an image, at the threshold
    count_bias: float  # mean of found less true


@dataclass(frozen=True)
class DetectorMetrics:
    images: int
    boxes: int
    ap: float  # the mean over the classes that have a true box; 0 if none has
    ap50: float
    ap75: float
    ap50_interval: tuple[float, float]  # 95%
    threshold: float
    cap: int  # detections an image and class that count towards AP
    count_error: float  # of all classes together
    count_bias: float
    classes: list[ClassFigures]


def measure(
    truths: Sequence[Annotation],
    found: Sequence[Detections],
    classes: Sequence[str],
    *,
    threshold: float,
    cap: int = 100,
    groups: np.ndarray | None = None,
) -> DetectorMetrics:
    """`found` should reach well below `threshold`. Images of one group are resampled together."""
    matches = match(truths, found, classes, _OVERLAPS)
    surplus = np.zeros((len(classes), len(truths)), np.int64)
    figures = []
    for index, (name, of_class) in enumerate(zip(classes, matches, strict=True)):
        outcomes = of_class.outcomes[:, _AT_50]
        counted = (of_class.confidences >= threshold) & (outcomes != IGNORED)
        counts = np.bincount(of_class.images[counted], minlength=len(truths))
        surplus[index] = counts - of_class.true_counts
        hits, boxes = int((outcomes[counted] == HIT).sum()), int(of_class.true_counts.sum())
        precision = hits / int(counts.sum()) if counts.any() else None
        rates = precision, hits / boxes if boxes else None
        aps = _class_aps(of_class, cap)
        figures.append(ClassFigures(name, boxes, *aps, *rates, *_count_errors(surplus[index])))
    scored = [(f.ap, f.ap50, f.ap75) for f in figures if f.boxes]
    ap, ap50, ap75 = np.array(scored or [(0, 0, 0)], float).mean(axis=0).tolist()
    interval = _interval(matches, cap, np.arange(len(truths)) if groups is None else groups)
    totals = len(truths), sum(f.boxes for f in figures)
    errors = _count_errors(surplus.sum(axis=0))
    return DetectorMetrics(
        *totals, ap, ap50, ap75, interval, float(threshold), int(cap), *errors, figures
    )


def best_threshold(
    truths: Sequence[Annotation], found: Sequence[Detections], classes: Sequence[str]
) -> float:
    """The middle of the confidences whose F1, at an IoU of 0.5, is close to the best.

    On few images the very best is an accident of one or two boxes.
    """
    candidates = np.arange(round(1000 * FLOOR), 1000) / 1000
    hits, sizes = np.zeros((2, len(candidates)))
    for of_class in match(truths, found, classes, [0.5]):
        outcomes = of_class.outcomes[:, 0]
        hits += _reaching(of_class.confidences[outcomes == HIT], candidates)
        sizes += _reaching(of_class.confidences[outcomes != IGNORED], candidates)
        sizes += of_class.true_counts.sum()
    if not hits.any():
        return _USUAL_THRESHOLD
    f1 = 2 * hits / sizes
    plateau = candidates[f1 >= f1.max() * (1 - _NEAR_BEST)]
    return float(plateau[len(plateau) // 2])


def ap_with_weights(
    truths: Sequence[Annotation], found: Sequence[Detections], classes: Sequence[str], cap: int
) -> Callable[[np.ndarray], float]:
    """COCO's AP, given how often each image counts."""
    matches = match(truths, found, classes, _OVERLAPS)

    def ap(weights: np.ndarray) -> float:
        present = [of_class for of_class in matches if weights @ of_class.true_counts]
        levels = range(len(_OVERLAPS))
        aps = [
            _aps(of_class, level, cap, weights[None]) for of_class in present for level in levels
        ]
        return float(np.mean(aps or 0))

    return ap


def _reaching(descending: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return np.searchsorted(-descending, -thresholds.astype(descending.dtype), side="right")


def _count_errors(surplus: np.ndarray) -> tuple[float, float]:
    images = max(1, len(surplus))
    return float(np.abs(surplus).sum() / images), float(surplus.sum() / images)


def _class_aps(matches: Matches, cap: int) -> tuple[float | None, float | None, float | None]:
    if not matches.true_counts.any():
        return None, None, None
    once = np.ones((1, len(matches.true_counts)), np.int64)
    aps = [_aps(matches, level, cap, once)[0] for level in range(len(_OVERLAPS))]
    return float(np.mean(aps)), float(aps[_AT_50]), float(aps[_AT_75])


def _aps(matches: Matches, level: int, cap: int, weights: np.ndarray) -> np.ndarray:
    """An AP for each row of (R, images) weights; NaN where it leaves the class no true box."""
    outcomes = matches.outcomes[:, level]
    scored = (matches.ranks < cap) & (outcomes != IGNORED)
    images = matches.images[scored]
    # Precision peaks at hits, so the curve is needed only there.
    at_hits = np.flatnonzero(outcomes[scored] == HIT)
    images = images[: at_hits.max(initial=-1) + 1]
    hit_images = images[at_hits]
    aps = np.full(len(weights), np.nan)
    for row, boxes in enumerate((weights @ matches.true_counts).tolist()):
        if boxes:
            hits = weights[row][hit_images].cumsum()
            precisions = hits / np.maximum(weights[row][images].cumsum()[at_hits], 1)
            envelope = np.append(np.maximum.accumulate(precisions[::-1])[::-1], 0)
            aps[row] = envelope[np.searchsorted(hits / boxes, _RECALLS)].mean()
    return aps


def _interval(matches: list[Matches], cap: int, groups: np.ndarray) -> tuple[float, float]:
    """A percentile bootstrap of AP50."""
    names, group_ids = np.unique(groups, return_inverse=True)
    if len(names) < 3 or not any(of_class.true_counts.any() for of_class in matches):
        return 0.0, 1.0
    chances = np.full(len(names), 1 / len(names))
    weights = np.random.default_rng(0).multinomial(len(names), chances, _RESAMPLES)[:, group_ids]
    aps = np.array([_aps(of_class, _AT_50, cap, weights) for of_class in matches])
    means = np.nanmean(aps[:, ~np.isnan(aps).all(axis=0)], axis=0)
    low, high = np.quantile(means, [0.025, 0.975]).tolist()
    if high - low < 1e-9:
        # Resampling sees no spread in images that all score alike, yet the next one may differ.
        unseen = 1 - 0.025 ** (1 / len(names))  # Clopper and Pearson's bound on their share
        return low * (1 - unseen), high + (1 - high) * unseen
    return low, high
