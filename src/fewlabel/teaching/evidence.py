"""Whether one model is better than another, from the same held-out images."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from fewlabel.runtime.manifest import Record

Verdict = Literal["helped", "hurt", "cannot be told"]

_RESAMPLES = 400
_FEWEST_GROUPS = 5  # fewer give an interval that means nothing
_ROUNDING = 1e-9
_UNKNOWN = (-1.0, 1.0)
_PLAIN_CHANGE = 0.1  # which counts even then


class Evidence(Record):
    """What the new model gains over the old, as a share."""

    gain: float
    interval: tuple[float, float]  # 95%

    @property
    def verdict(self) -> Verdict:
        low, high = self.interval
        return "helped" if low > _ROUNDING else "hurt" if high < -_ROUNDING else "cannot be told"

    @property
    def is_for(self) -> bool:
        """A gain of over one standard error."""
        if self.interval == _UNKNOWN:
            return self.gain > _PLAIN_CHANGE
        return self.gain - (self.gain - self.interval[0]) / 2 > _ROUNDING

    @property
    def is_against(self) -> bool:
        """A loss of over 1.3 standard errors: chance gives an equal model that once in ten."""
        if self.interval == _UNKNOWN:
            return self.gain < -_PLAIN_CHANGE
        return self.gain + (self.interval[1] - self.gain) * 2 / 3 < 0


def weigh(gain: Callable[[np.ndarray], float], groups: np.ndarray) -> Evidence:
    """`gain` is the new score less the old, given how often each image counts."""
    _, group_ids = np.unique(groups, return_inverse=True)
    count, whole = group_ids.max() + 1, gain(np.ones(len(groups), int))
    if count < _FEWEST_GROUPS:
        return Evidence(gain=whole, interval=_UNKNOWN)
    random = np.random.default_rng(0)
    draws = (random.multinomial(count, np.full(count, 1 / count)) for _ in range(_RESAMPLES))
    low, high = np.quantile([gain(draw[group_ids]) for draw in draws], [0.025, 0.975])
    return Evidence(gain=whole, interval=(low, high))
