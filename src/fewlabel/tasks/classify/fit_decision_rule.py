"""Fitting a trained classifier's decision rule, and the exemplars that it measures by."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fewlabel.probing.feature_weighting import Weighting, feature_blocks, fit_weighting
from fewlabel.probing.labels import Labels
from fewlabel.runtime.model import Model
from fewlabel.tasks.classify.postprocess import DecisionRule
from fewlabel.tasks.classify.thresholds import (
    exemplar_rows,
    make_exemplars,
    max_distance,
    min_confidence,
    recall_targets,
)

MOST_MEASURED = 600  # images whose distance from the exemplars sets the limit
_FEWEST_NEW = 30
_DRAWN_TOGETHER = 1.2  # new images lie this much farther apart than those that tuned a network
SET_THRESHOLD = "these images also set the threshold for recall"


@dataclass(frozen=True)
class OodReference:
    """Images that a model learned, by its own features."""

    features: np.ndarray
    labels: Labels
    weighting: Weighting | None = None  # if they have been given one
    # The features of others that it did not learn. A tuned network draws its own closer together.
    new: np.ndarray | None = None


def with_decision_rule(
    model: Model,
    reference: OodReference,
    probabilities: np.ndarray,
    truths: Labels,
    recall: Mapping[int, float],
    seed: int,
) -> Model:
    """`probabilities` are its calibrated answers for images that it did not learn."""
    features, labels = reference.features, reference.labels
    rows = exemplar_rows(labels, seed)
    blocks = feature_blocks(model.network.towers)
    weighting = reference.weighting or fit_weighting(features[rows], labels.ids[rows], blocks, seed)
    exemplars = make_exemplars(features[rows], labels.ids[rows], weighting)
    if reference.new is not None and len(reference.new) >= _FEWEST_NEW:
        distances = exemplars.distances(reference.new)
    else:
        some = slice(None, None, 1 + len(labels) // MOST_MEASURED)
        related = labels.groups[some, None] == labels.groups[rows]
        distances = exemplars.distances(features[some], related)
        distances *= 1 if reference.new is None else _DRAWN_TOGETHER
    rule = DecisionRule(
        min_confidence=min_confidence(probabilities, truths.ids),
        max_distance=max_distance(distances),
        recall_targets=recall_targets(probabilities, truths, recall),
    )
    return replace(model.with_manifest(postprocess=rule), exemplars=exemplars)
