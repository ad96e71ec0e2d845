"""The linear models on a fine-tuned backbone's features: an SVM and a box regressor a class."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from fewlabel.distributed import from_rank_zero
from fewlabel.runtime.head import Head
from fewlabel.tasks.detect.methods.rcnn.proposals import NEGATIVE_IOU, TRUE_IOU, MatchedRegions
from fewlabel.tasks.detect.methods.rcnn.sampling import POSITIVE_IOU

_NORM = 20  # of a typical feature vector, so that the penalties suit any backbone
_SVM_COST = 0.001
_RIDGE_PENALTY = 100
_SLOPE = 3  # from an SVM's score to a logit: the margins become confidences of 5% and 95%
_NEVER = -30  # the logit of a class without examples
_MINED = 2000  # negatives added in one round, and the most positives
_ROUNDS = 8


@from_rank_zero
def fit_head(
    features: np.ndarray, examples: MatchedRegions, softmax: Head | None, seed: int
) -> Head:
    """Fit one layer with C logits, then 4 deltas for each class, to features (N, D).

    The logits are those of `softmax`, the head of the fine-tuning, or else of SVMs.
    """
    count, width = examples.overlaps.shape[1], features.shape[1]
    scale = _NORM / (np.linalg.norm(features, axis=1).mean() or 1)
    features = features * scale
    logits, deltas = np.zeros((count, width + 1)), np.zeros((count, 4, width + 1))  # biases last
    logits[:, -1] = _NEVER
    matched = examples.classes
    for index, overlaps in enumerate(examples.overlaps.T):
        if (near := (matched == index) & (overlaps >= POSITIVE_IOU)).any():
            ridge = Ridge(_RIDGE_PENALTY).fit(features[near], examples.deltas[near])
            deltas[index] = np.column_stack([ridge.coef_, ridge.intercept_])
        positives = np.flatnonzero(overlaps >= TRUE_IOU)
        negatives = np.flatnonzero(overlaps < NEGATIVE_IOU)
        if len(positives) and len(negatives) and not softmax:
            svm = mined_svm(features, positives, negatives, seed)
            logits[index] = _SLOPE * np.append(svm.coef_, svm.intercept_)
        elif len(positives):
            logits[index, -1] = -_NEVER  # every region showed it
    layer = np.vstack([logits, *deltas])
    layer[:, :-1] *= scale
    if softmax:
        tuned = np.column_stack(softmax.layers[0])
        layer[:count] = tuned[:count] - tuned[count]
    return Head(((layer[:, :-1].astype(np.float32), layer[:, -1].astype(np.float32)),))


def mined_svm(
    features: np.ndarray,
    positives: np.ndarray,
    negatives: np.ndarray,
    seed: int,
    step: int = _MINED,
) -> LinearSVC:
    """Fit an SVM to these rows of `features`, mining `step` hard negatives at a time.

    A negative beyond the margin has no say in the solution, so once all others are in the
    working set, the SVM is that of all the negatives.
    """
    random = np.random.default_rng(seed)
    positives, waiting = random.permutation(positives)[:_MINED], random.permutation(negatives)
    cost = _SVM_COST * max(1, 100 / len(positives))  # or a few would not outweigh the penalty
    svm = LinearSVC(
        C=cost, loss="hinge", class_weight={True: 2}, intercept_scaling=10, random_state=seed
    )
    rows, hard = positives, np.arange(min(step, len(waiting)))
    for _ in range(_ROUNDS):
        rows, waiting = np.append(rows, waiting[hard]), np.delete(waiting, hard)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            svm.fit(features[rows], np.arange(len(rows)) < len(positives))
        scores = (features @ svm.coef_[0].astype(features.dtype) + svm.intercept_)[waiting]
        hard = np.argsort(-scores)[: min(step, (scores > -1).sum())]
        if not len(hard):
            break
    return svm
