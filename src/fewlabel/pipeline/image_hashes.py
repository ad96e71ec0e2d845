"""Which images a model has learned from, so that none of them is ever taken for a new one."""

from collections.abc import Sequence

import numpy as np

from fewlabel.data.dataset import Sample
from fewlabel.runtime.model import Model


def short_hash(digest: str) -> int:
    """Return the first 64 bits of an image's digest."""
    return int(digest[:16], 16)


def image_hashes(samples: Sequence[Sample]) -> np.ndarray:
    """Return the `short_hash` of each surveyed sample."""
    return np.array([short_hash(sample.surveyed.digest) for sample in samples], np.uint64)


def seen_by_backbone(backbone: object) -> np.ndarray:
    """Return the hashes of the images that trained a backbone's layers, if it is a model."""
    if not isinstance(backbone, Model):
        return image_hashes(())
    history = backbone.manifest.training
    frozen = () if backbone.manifest.is_backbone else backbone.task.frozen_methods
    tuned = history.get("method") not in frozen or history.get("tuned_backbone")
    return backbone.learned if tuned else image_hashes(())
