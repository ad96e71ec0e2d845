"""The time that a run may take. Every decision that depends on time reads this module's clock."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from fewlabel.distributed import all_gather

clock: Callable[[], float] = time.monotonic  # tests replace it


def now() -> float:
    """Return the clock's time in seconds. In a process group, all get rank 0's."""
    return all_gather(clock(), "clock")[0]


@dataclass(frozen=True)
class Budget:
    """A deadline, from which the deadlines of a run's parts are derived."""

    deadline: float = math.inf

    @classmethod
    def of(cls, seconds: float | None) -> Self:
        """Return a budget that starts now, or an unlimited one for None."""
        return cls() if seconds is None else cls(now() + seconds)

    @property
    def is_limited(self) -> bool:
        return self.deadline < math.inf

    @property
    def seconds_left(self) -> float:
        return self.deadline - now() if self.is_limited else math.inf

    @property
    def is_spent(self) -> bool:
        return self.seconds_left < 0

    def share(self, fraction: float) -> Self:
        """Return a budget for that fraction of the time that is left."""
        return self.of(fraction * self.seconds_left) if self.is_limited else self

    def reserving(self, seconds: float) -> Self:
        """Return a budget that ends so many seconds sooner."""
        return type(self)(self.deadline - seconds)


UNLIMITED = Budget()
