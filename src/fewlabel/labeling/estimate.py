"""The accuracy to expect on the unlabeled images, from those that were drawn at random."""

from collections.abc import Sequence
from dataclasses import dataclass

_FEWEST = 5  # images
_Z = 1.96


@dataclass(frozen=True)
class Estimate:
    """A share of right guesses, with its 95% interval."""

    accuracy: float
    low: float
    high: float
    images: int


def estimate_accuracy(scores: Sequence[float]) -> Estimate | None:
    """Return the mean of scores in 0..1, with Wilson's interval. None if they are too few."""
    if (count := len(scores)) < _FEWEST:
        return None
    mean, spread = sum(scores) / count, _Z**2 / count
    centre = (mean + spread / 2) / (1 + spread)
    reach = (spread * mean * (1 - mean) + spread**2 / 4) ** 0.5 / (1 + spread)
    return Estimate(mean, max(0, centre - reach), min(1, centre + reach), count)
