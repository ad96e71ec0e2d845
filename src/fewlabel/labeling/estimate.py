"""The accuracy to expect on the unlabeled images, from those that were drawn at random."""

from collections.abc import Sequence
from dataclasses import dataclass

import scipy  # it loads each part on first use

_FEWEST = 5  # images
_TAIL = 0.025


@dataclass(frozen=True)
class Estimate:
    """A share of right guesses, with its 95% interval."""

    accuracy: float
    low: float
    high: float
    images: int


def estimate_accuracy(scores: Sequence[float]) -> Estimate | None:
    """Return the mean of scores in 0..1, with the Clopper-Pearson interval, if they are enough."""
    if (count := len(scores)) < _FEWEST:
        return None
    right, wrong = sum(scores), count - sum(scores)
    low = scipy.special.betaincinv(right, wrong + 1, _TAIL) if right else 0
    high = scipy.special.betaincinv(right + 1, wrong, 1 - _TAIL) if wrong else 1
    return Estimate(right / count, float(low), float(high), count)
