"""Fitting a trained classifier's decision rule, and the exemplars that it measures by."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import scipy  # it loads each part on first use

from fewlabel.checks.distance_limit import max_distance
from fewlabel.probing.feature_weighting import Weighting, feature_blocks, fit_weighting
from fewlabel.probing.labels import Labels, interleaved
from fewlabel.runtime.exemplars import Exemplars
from fewlabel.runtime.model import Model
from fewlabel.tasks.classify.postprocess import DecisionRule, RecallTarget

_FOR_CONFIDENCE = 0.025  # the share of right answers that may be marked for it
_MAX_THRESHOLD = 0.7  # an answer surer than this is never ambiguous
_FEWEST = 10  # images behind the least confidence
_EXEMPLARS = 256
_RISK = 0.1  # that a promised recall is not met
MOST_MEASURED = 600  # images whose distance from the exemplars sets the limit
_FEWEST_NEW = 30
_DRAWN_TOGETHER = 1.2  # new images lie this much farther apart than those that tuned a network
SET_THRESHOLD = "these images also set the threshold for recall"


@dataclass(frozen=True)
class OodReference:
    """The training features against which an image is found to be out of distribution."""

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
    """Fit the model's decision rule to its calibrated, held-out `probabilities`."""
    features, labels = reference.features, reference.labels
    rows = exemplar_rows(labels, seed)
    kept, ids, blocks = features[rows], labels.ids[rows], feature_blocks(model.network.towers)
    weighting = reference.weighting or fit_weighting(kept, ids, blocks, seed)
    points = weighting.apply(kept).astype(np.float16)
    exemplars = Exemplars(weighting.mean, weighting.scale, points, ids.astype(np.int32))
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


def exemplar_rows(labels: Labels, seed: int) -> np.ndarray:
    """Choose the training images whose features the model keeps."""
    return interleaved(labels.ids, seed)[: max(_EXEMPLARS, min(2 * labels.classes, 4096))]


def min_confidence(probabilities: np.ndarray, ids: np.ndarray) -> float:
    """Return the confidence under which an answer is unsure, given held-out ones."""
    right = probabilities.max(1)[probabilities.argmax(1) == ids]
    if len(right) < _FEWEST:
        return DecisionRule().min_confidence
    return min(_MAX_THRESHOLD, float(np.quantile(right, _FOR_CONFIDENCE, method="weibull")))


def recall_targets(
    probabilities: np.ndarray, labels: Labels, recall: Mapping[int, float]
) -> tuple[RecallTarget, ...]:
    """Fit a threshold for each recall, and count its cost with all of them in force."""
    made = tuple(_recall_target(probabilities, labels, *asked) for asked in recall.items())
    usual, called = probabilities.argmax(1), DecisionRule(recall_targets=made).decide(probabilities)

    def among_others(target: RecallTarget) -> RecallTarget:
        class_id = target.class_id
        own, reached = labels.ids == class_id, probabilities[:, class_id] >= target.threshold
        alarms, usual_alarms = (
            None if own.all() else float((each[~own] == class_id).mean())
            for each in (called, usual)
        )
        contested = bool((own & reached & (called != class_id)).any())
        costs = {"false_alarms": alarms, "usual_false_alarms": usual_alarms}
        return target.model_copy(update=costs | {"contested": contested})

    return tuple(map(among_others, made))


def _recall_target(
    probabilities: np.ndarray, labels: Labels, class_id: int, recall: float
) -> RecallTarget:
    """Return the highest threshold that catches `recall` of the class nine times in ten.

    With too few examples for that, it is the one that catches them all.
    """
    own = labels.ids == class_id
    examples = len(np.unique(labels.groups[own]))  # those of one group are not independent
    spare = int((scipy.special.bdtr(np.arange(examples), examples, 1 - recall) <= _RISK).sum()) - 1
    ranked = np.sort(probabilities[own, class_id])
    threshold = min(0.5, ranked[max(0, spare) * len(ranked) // examples]) if examples else 0.5
    return RecallTarget(
        class_id=class_id,
        recall=recall,
        threshold=float(threshold),
        examples=examples,
        needed=int(np.ceil(np.log(_RISK) / np.log(recall))),
    )
