"""What a segmenter's masks decide: its input, whether it takes tiles, and whether to mirror."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fewlabel.data.dataset import Sample
from fewlabel.data.files import spaced_sample
from fewlabel.data.images.decode import Size
from fewlabel.data.masks.mask import UNLABELED, class_ids
from fewlabel.pipeline.run import RunContext
from fewlabel.progress import log
from fewlabel.tasks.segment.manifest import MaskPostprocess
from fewlabel.training.augment import Augmentation

_SMALLEST, _LARGEST = 224, 512  # px, the side of a square with the input's area
_THINNEST = 4  # px, the width that a class's regions need in the input
_STRETCH = 1.4  # times the largest input's side, up to which an image is shrunk rather than tiled
_MEASURED = 12  # masks
_OFF_CENTRE = 0.04  # of the width


def choose_input(
    samples: Sequence[Sample], classes: Sequence[str], longer_side: int | None
) -> tuple[Size, MaskPostprocess]:
    """Return the input's size, and the scale. `longer_side` is that of a typical scaled image."""
    sizes = np.array([(sample.surveyed.width, sample.surveyed.height) for sample in samples])
    aspect = float(np.clip(np.median(np.log(sizes[:, 0] / sizes[:, 1])), -1.6, 1.6))
    shape, native = np.exp([aspect / 2, -aspect / 2]), float(np.median(np.sqrt(sizes.prod(1))))
    if longer_side:
        side = longer_side / shape.max()
    else:
        needed = native * min(1, _THINNEST / _thinnest_width(samples, classes))
        side = needed if needed > _STRETCH * _LARGEST else np.clip(native, _SMALLEST, _LARGEST)
    tiled = bool(side > _STRETCH * _LARGEST)
    lengths = np.minimum(side * shape, _LARGEST) if tiled else side * shape
    width, height = (32 * max(1, round(length / 32)) for length in lengths.tolist())
    scale = (side if tiled else math.sqrt(width * height)) / native
    return (width, height), MaskPostprocess(scale=scale, tiled=tiled)


def _thinnest_width(samples: Sequence[Sample], classes: Sequence[str]) -> float:
    """Return the least mean width of a class's regions: twice their area over their outline."""
    areas, outlines = np.zeros((2, 256))
    for sample in spaced_sample(samples, _MEASURED):
        mask = class_ids(sample, classes)
        areas += np.bincount(mask.ravel(), minlength=256)
        for a, b in ((mask[1:], mask[:-1]), (mask[:, 1:], mask[:, :-1])):
            outlines += np.bincount(np.concatenate([a[a != b], b[a != b]]), minlength=256)
    drawn = np.flatnonzero(outlines[:UNLABELED])
    return float((2 * areas[drawn] / outlines[drawn]).min(initial=math.inf))


def choose_augmentation(run: RunContext, samples: Sequence[Sample]) -> Augmentation:
    """Return the augmentation, without mirroring where it would swap two classes."""
    options, reasons = run.config.augmentation, []
    if options.flips is None and (pair := mirrored_classes(samples, run.classes)):
        reasons = [f"Mirroring is turned off, since {pair[0]!r} and {pair[1]!r} mirror each other."]
        log.info(f"{reasons[0]} --flips turns it on.")
    flips = options.flips is not False and not reasons
    return Augmentation(flips=flips, colour=options.colour is not False, reasons=tuple(reasons))


def mirrored_classes(samples: Sequence[Sample], classes: Sequence[str]) -> tuple[str, str] | None:
    """Find two classes that always lie side by side in one order, at one height and of one size."""
    places: dict[int, list[tuple[float, float, float]]] = {}
    masks = [class_ids(sample, classes)[::4, ::4] for sample in spaced_sample(samples, _MEASURED)]
    for mask in masks:
        for class_id in np.setdiff1d(mask, UNLABELED).tolist():
            y, x = np.argwhere(mask == class_id).mean(0) / mask.shape
            places.setdefault(class_id, []).append((x, y, math.log((mask == class_id).mean())))
    for a, b in combinations([i for i, own in places.items() if len(own) == len(masks)], 2):
        across, down, size = np.subtract(places[a], places[b]).T
        is_ordered = max(across.min(), -across.max()) > 2 * _OFF_CENTRE
        if is_ordered and abs(down).mean() < 2 * _OFF_CENTRE and abs(size).mean() < 0.4:
            return classes[a], classes[b]
    return None
