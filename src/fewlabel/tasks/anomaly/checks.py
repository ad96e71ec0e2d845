"""Finding defective images among the good ones."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from fewlabel.backbones.loading import BackboneRequest
from fewlabel.checks.records import Checks, Outlier
from fewlabel.data.dataset import Sample
from fewlabel.data.duplicates.related_images import find_related
from fewlabel.data.images.bit_depth import Window
from fewlabel.data.splits import split_groups
from fewlabel.data.survey import Survey
from fewlabel.pipeline.subset import Subset
from fewlabel.tasks.anomaly.backbone import patch_network
from fewlabel.tasks.anomaly.fitting import FEWEST_IMAGES, FittedBank, fit_bank
from fewlabel.tasks.anomaly.held_out import label_of
from fewlabel.text import listed

_CHECKED = 500  # images in about a minute


@dataclass(frozen=True)
class DefectCounts:
    """The defective images of each kind, and how many of them all have a mask."""

    kinds: dict[str, int]
    masks: int

    def __str__(self) -> str:
        kinds = listed([f"{kind} ({count:,})" for kind, count in self.kinds.items()])
        return f"{kinds}; {self.masks:,} with a mask"


def count_defects(surveyed: Survey) -> dict[str, object]:
    """Return what `inspect` prints of the defects."""
    labels = [label_of(sample) for sample in surveyed.dataset.labeled]
    kinds = Counter(label.defect for label in labels if label.defect is not None)
    masks = sum(label.mask is not None for label in labels)
    return {"defects": DefectCounts(dict(kinds), masks)} if kinds else {}


def checked_images(training_images: int) -> int:
    """Return how many images `check_good_images` reads."""
    return min(training_images, _CHECKED)


def check_good_images(samples: list[Sample], window: Window | None, training_images: int) -> Checks:
    """Look for outliers among the good images, as `train` does."""
    good = [sample for sample in samples if label_of(sample).defect is None]
    if len(good) < FEWEST_IMAGES:
        return Checks()
    network = patch_network(BackboneRequest(None), good, window)
    return outliers_of(fit_bank(network, Subset(good, split_groups(good, find_related(good)))))


def outliers_of(fitted: FittedBank) -> Checks:
    """Name the outliers that fitting found."""
    distances, samples = fitted.distances, fitted.images.samples
    ratios = np.sqrt(distances / max(float(np.median(distances)), 1e-3))
    found = [
        Outlier(samples[r].name, samples[r].labels[0], float(ratios[r])) for r in fitted.outliers
    ]
    return Checks(outliers=found, images=len(samples))
