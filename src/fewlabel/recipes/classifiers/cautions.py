"""Giving a trained classifier its calibration, its doubts and its promised recalls."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from unicodedata import normalize

import numpy as np

from fewlabel.classify.calibration import calibrate
from fewlabel.classify.caution import (
    exemplar_rows,
    farthest,
    least_confidence,
    make_exemplars,
    promises,
)
from fewlabel.classify.labels import Labels
from fewlabel.classify.weighting import Weighting, fit_weighting, parts_of
from fewlabel.errors import FewlabelError
from fewlabel.progress import listed
from fewlabel.recipes.outcome import Guesses
from fewlabel.runtime.head import Head, softmax
from fewlabel.runtime.manifest import Caution
from fewlabel.runtime.model import Model

MOST_MEASURED = 600  # images whose distance from the exemplars sets the limit
_FEWEST_NEW = 30
_DRAWN_TOGETHER = 1.2  # new images lie this much farther apart than those that tuned a network
SET_THRESHOLD = "; these images also set the threshold for recall"


@dataclass(frozen=True)
class Familiar:
    """Images that a model learned, by its own features."""

    features: np.ndarray
    labels: Labels
    weighting: Weighting | None = None  # if they have been given one
    # The features of others that it did not learn. A tuned network draws its own closer together.
    new: np.ndarray | None = None


def recall_by_id(recall: Mapping[str, float], classes: list[str]) -> dict[int, float]:
    index = {normalize("NFC", name): position for position, name in enumerate(classes)}
    if unknown := [name for name in recall if normalize("NFC", name) not in index]:
        raise FewlabelError(f"--recall names {unknown[0]!r}. The classes are {listed(classes)}.")
    return {index[normalize("NFC", name)]: share for name, share in recall.items()}


def sharpness_of(held: Guesses, classes: list[str]) -> float:
    """What the logits must be multiplied by for confidences to mean what they say."""
    logits = np.log(held.probabilities + 1e-30)
    return calibrate(logits, held.part.ids(classes), np.ones(len(classes)), 1).sharpness


def sharpened(head: Head, sharpness: float) -> Head:
    *earlier, (weight, bias) = head.layers
    return Head((*earlier, (weight * sharpness, bias * sharpness)))


def with_sharpness(guesses: Guesses, sharpness: float) -> Guesses:
    logits = sharpness * np.log(guesses.probabilities + 1e-30)
    return replace(guesses, probabilities=softmax(logits))


def with_caution(
    model: Model,
    familiar: Familiar,
    probabilities: np.ndarray,
    truths: Labels,
    recall: Mapping[int, float],
    seed: int,
) -> Model:
    """`probabilities` are its calibrated answers for images that it did not learn."""
    features, labels = familiar.features, familiar.labels
    rows = exemplar_rows(labels, seed)
    parts = parts_of(model.network.towers)
    weighting = familiar.weighting or fit_weighting(features[rows], labels.ids[rows], parts, seed)
    exemplars = make_exemplars(features[rows], labels.ids[rows], weighting)
    if familiar.new is not None and len(familiar.new) >= _FEWEST_NEW:
        distances = exemplars.distances(familiar.new)
    else:
        some = slice(None, None, 1 + len(labels) // MOST_MEASURED)
        related = labels.groups[some, None] == labels.groups[rows]
        distances = exemplars.distances(features[some], related)
        distances *= 1 if familiar.new is None else _DRAWN_TOGETHER
    caution = Caution(
        least_confidence=least_confidence(probabilities, truths.ids),
        farthest=farthest(distances),
        promises=promises(probabilities, truths, recall),
    )
    return replace(model.with_manifest(caution=caution), exemplars=exemplars)
