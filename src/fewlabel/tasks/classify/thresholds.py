"""When a classifier should say that it is unsure, and the thresholds that promise a recall."""

from collections.abc import Mapping

import numpy as np
import scipy  # it loads each part on first use

from fewlabel.probing.feature_weighting import Weighting
from fewlabel.probing.labels import Labels, interleaved
from fewlabel.runtime.exemplars import Exemplars
from fewlabel.tasks.classify.postprocess import DecisionRule, RecallTarget

# Of right answers, the share that each of the two rules may mark.
_FOR_DISTANCE, _FOR_CONFIDENCE = 0.03, 0.025
_MAX_THRESHOLD = 0.7  # an answer surer than this is never ambiguous
_FEWEST = 10  # images behind either rule
_EXEMPLARS = 256
_RISK = 0.1  # that a promised recall is not met


def exemplar_rows(labels: Labels, seed: int) -> np.ndarray:
    return interleaved(labels.ids, seed)[: max(_EXEMPLARS, min(2 * labels.classes, 4096))]


def make_exemplars(features: np.ndarray, ids: np.ndarray, weighting: Weighting) -> Exemplars:
    points = weighting.apply(features).astype(np.float16)
    return Exemplars(weighting.mean, weighting.scale, points, ids.astype(np.int32))


def max_distance(distances: np.ndarray) -> float | None:
    """From the distances of new images of the usual kind, the limit of "like the others"."""
    distances = distances[np.isfinite(distances)]
    if len(distances) < _FEWEST:
        return None
    # With few images even the farthest is often passed, so the limit is set a little beyond it.
    room = max(0, 1 / (len(distances) + 1) - _FOR_DISTANCE) * 10 * distances.std()
    return float(np.quantile(distances, 1 - _FOR_DISTANCE, method="weibull") + room)


def min_confidence(probabilities: np.ndarray, ids: np.ndarray) -> float:
    """From held-out answers, the confidence under which one is ambiguous."""
    right = probabilities.max(1)[probabilities.argmax(1) == ids]
    if len(right) < _FEWEST:
        return DecisionRule().min_confidence
    return min(_MAX_THRESHOLD, float(np.quantile(right, _FOR_CONFIDENCE, method="weibull")))


def recall_targets(
    probabilities: np.ndarray, labels: Labels, recall: Mapping[int, float]
) -> tuple[RecallTarget, ...]:
    """From held-out answers. What each catches and costs is counted with all of them in force."""
    made = tuple(_alone(probabilities, labels, *asked) for asked in recall.items())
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


def _alone(probabilities: np.ndarray, labels: Labels, class_id: int, recall: float) -> RecallTarget:
    """The highest threshold that catches `recall` of the class nine times in ten.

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
