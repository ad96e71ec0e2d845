"""Telling whether objects lie at any angle, as they do from the air or under a microscope."""

from collections.abc import Sequence

import numpy as np

from fewlabel.checks.descriptors import shape_blocks
from fewlabel.checks.invariance import InvarianceCheck
from fewlabel.data.dataset import Sample
from fewlabel.data.images.bit_depth import Window
from fewlabel.pipeline.augmentation import object_crops
from fewlabel.probing.labels import interleaved
from fewlabel.tasks.detect.targets import objects_of

_FEWEST, _MOST = 30, 300  # objects
_CONTEXT = 1.3  # times an object's longer side
_FEWEST_OF_CLASS = 5
_UPRIGHT = 0.3  # the share of a turn's effect that is common to a class which has an upright


def lie_at_any_angle(samples: Sequence[Sample], window: Window | None, seed: int) -> bool:
    """Tell whether objects that are turned by right angles look like the others of their class.

    An upright class would lose by such turns, and one such as "arrow up" would change.
    """
    if sum(len(objects_of(sample)) for sample in samples) < _FEWEST:
        return False
    pictures, class_ids, images = _examples(samples, window, seed)
    common = np.bincount(class_ids)[class_ids] >= _FEWEST_OF_CLASS
    if common.sum() < _FEWEST:
        return False
    _, class_ids = np.unique(class_ids[common], return_inverse=True)
    check = InvarianceCheck(pictures[common], class_ids, images[common], np.zeros(common.sum()))
    if _has_upright_class(check):
        return False
    # With mirroring from left to right, these two mirrors make every turn.
    mirrors = check.pictures[:, ::-1], check.pictures.swapaxes(1, 2)
    return not (class_ids.any() and any(map(check.mirrored_pair, mirrors)))


def _has_upright_class(check: InvarianceCheck) -> bool:
    """Tell whether a turn changes a class's objects alike, in whichever image they are."""
    plain, *turned = (
        np.hstack(shape_blocks(np.rot90(check.pictures, n, (1, 2)))) for n in range(3)
    )
    peers = (check.ids[:, None] == check.ids) & (check.groups[:, None] != check.groups)
    if not peers.any():
        return True  # one image cannot show otherwise
    for changes in (plain - other for other in turned):
        products = changes @ changes.T
        shared = (products * peers).sum(1) / np.maximum(1, peers.sum(1))
        of_class, in_all = (np.bincount(check.ids, each) for each in (shared, products.diagonal()))
        if (of_class > _UPRIGHT * in_all).any():
            return True
    return False


def _examples(
    samples: Sequence[Sample], window: Window | None, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return square pictures of objects of all classes, with their class ids and image numbers."""
    objects = [objects_of(sample) for sample in samples]
    images = np.repeat(np.arange(len(samples)), list(map(len, objects)))
    _, class_ids = np.unique(
        [label for own in objects for label in own.labels], return_inverse=True
    )
    rows = np.sort(interleaved(class_ids, seed)[:_MOST])
    corners = np.concatenate([own.boxes for own in objects]).reshape(-1, 2, 2)[rows]
    reaches = _CONTEXT * np.ptp(corners, axis=1).max(1, keepdims=True) / 2
    squares = np.hstack([corners.mean(1) - reaches, corners.mean(1) + reaches])
    pictures = []
    for image in np.unique(images[rows]):
        sample = samples[image]
        shares = squares[images[rows] == image] / (
            [sample.surveyed.width, sample.surveyed.height] * 2
        )
        pictures.append(object_crops(sample, [("", box) for box in shares.clip(0, 1)], window))
    return np.concatenate(pictures), class_ids[rows], images[rows]
