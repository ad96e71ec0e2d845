"""Finding wrong labels and outliers from a backbone's features."""

import numpy as np

from fewlabel.backbones.embedding import Embedder
from fewlabel.backbones.loading import BackboneRequest, load_backbone
from fewlabel.checks.images import FEWEST_CHECKED, check_images
from fewlabel.checks.label_curve import label_curve
from fewlabel.checks.nystrom import NystromFeatures
from fewlabel.checks.records import Checks
from fewlabel.data.dataset import Sample
from fewlabel.data.images.bit_depth import Window
from fewlabel.pipeline.costs import CONVNEXT, PAIR
from fewlabel.pipeline.result import CheckedLabels
from fewlabel.probing.feature_weighting import feature_blocks
from fewlabel.probing.name_prior import fit_name_prior
from fewlabel.tasks.classify.candidate import ClassifierCandidate

# A backbone, and the images that it reads in under a minute on the reference machine. Neither needs
# the large download of SigLIP.
_FEW = BackboneRequest(PAIR, 224, accelerate=True), 1200
_MANY = BackboneRequest(CONVNEXT, 128, accelerate=True), 5000


def checked_images(training_images: int) -> int:
    """Return how many images the label check reads in about a minute."""
    return _backbone(training_images)[1]


def _backbone(training_images: int) -> tuple[BackboneRequest, int]:
    return _FEW if training_images <= _FEW[1] else _MANY


def check_class_labels(
    samples: list[Sample], window: Window | None, training_images: int
) -> Checks:
    """Embed the images, and check their labels."""
    backbone = load_backbone(_backbone(training_images)[0], window)
    classes, ids = np.unique(np.array([s.label for s in samples], object), return_inverse=True)
    features = Embedder(backbone).embed(samples)
    reduced = NystromFeatures.of(features, ids, feature_blocks(backbone.towers))
    return check_images(reduced, samples, ids, classes.tolist())


def check_features(probe: ClassifierCandidate) -> CheckedLabels | None:
    """Check the labels that a probe was fitted on, and find the score against their number."""
    run, labels = probe.run, probe.labels
    if probe.features is None or len(labels) < FEWEST_CHECKED:
        return None
    samples = run.splits.train[probe.rows].samples
    reduced = NystromFeatures.of(probe.features, labels.ids, probe.blocks)
    # A backbone that has learned these images would flatter every point.
    is_fair = not run.splits.seen_in_training.any()
    curve = label_curve(reduced.points, labels, run.seed) if is_fair else None
    prior = None
    if probe.names is not None and probe.weighting:
        weight, bias = fit_name_prior(
            probe.names, probe.features, labels, probe.weighting, run.seed
        )
        prior = probe.features @ weight.T + bias
    checks = check_images(reduced, samples, labels.ids, run.classes, prior)
    return CheckedLabels(checks, samples, curve)
