"""What `inspect` says of masks."""

from dataclasses import dataclass

import numpy as np

from fewlabel.backbones.embedding import Embedder
from fewlabel.backbones.loading import BackboneRequest, load_backbone
from fewlabel.checks.images import outliers
from fewlabel.checks.nystrom import NystromFeatures
from fewlabel.checks.records import Checks
from fewlabel.data.dataset import Sample
from fewlabel.data.files import spaced_sample
from fewlabel.data.images.bit_depth import Window
from fewlabel.data.masks.mask import UNLABELED, class_ids
from fewlabel.data.survey import Survey
from fewlabel.pipeline.costs import MOBILENET
from fewlabel.probing.feature_weighting import feature_blocks
from fewlabel.text import listed

_COUNTED = 500  # masks


@dataclass(frozen=True)
class PixelShares:
    """The mean share of a mask that each class takes."""

    classes: dict[str, float]
    unlabeled: float

    def __str__(self) -> str:
        shares = listed([f"{share:.1%} {name}" for name, share in self.classes.items()], 30)
        return f"{shares}; {self.unlabeled:.1%} unlabeled"


def mask_statistics(surveyed: Survey) -> dict[str, object]:
    """Measure how the pixels divide among the classes."""
    classes, masks = surveyed.dataset.classes, spaced_sample(surveyed.dataset.labeled, _COUNTED)
    if not masks:
        return {}
    counts = np.array([np.bincount(class_ids(s, classes).ravel(), minlength=256) for s in masks])
    shares = (counts / counts.sum(1, keepdims=True)).mean(0).tolist()
    return {"pixels": PixelShares(dict(zip(classes, shares, strict=False)), shares[UNLABELED])}


def check_outliers(samples: list[Sample], window: Window | None, training_images: int) -> Checks:
    """Look for images unlike the others. Only a trained model can judge the masks."""
    backbone = load_backbone(BackboneRequest(MOBILENET), window)
    features, ids = Embedder(backbone).embed(samples), np.zeros(len(samples), int)
    reduced = NystromFeatures.of(features, ids, feature_blocks(backbone.towers))
    note = "To find wrong masks, look under Mistakes in the report of `train` or `evaluate`."
    return Checks(outliers=outliers(reduced, samples), images=len(samples), notes=[note])
