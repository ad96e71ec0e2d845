"""Line charts as coordinates, for the template to draw in SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

_ACROSS, _UP = (44, 346), (178, 10)  # the plot's ends in the template's viewBox
_MOST_POINTS = 200


@dataclass(frozen=True)
class Axis:
    """A chart's axis with its ticks."""

    title: str
    ticks: Sequence[float]  # the first and the last are its ends
    style: Literal[",g", ",.0f", ".0%"] = ",g"
    logarithmic: bool = False

    @classmethod
    def shares(cls, title: str, least: float = 0) -> Self:
        """Return an axis of percentages, from a round one under `least` up to 100%."""
        step = next((s for s in (0.01, 0.02, 0.05, 0.1, 0.2) if 1 - least <= 4 * s), 0.25)
        return cls(title, [1 - step * (4 - tick) for tick in range(5)], ".0%")

    @classmethod
    def covering(cls, title: str, low: float, high: float) -> Self:
        """Return an axis with round ticks that spans `low` to `high`."""
        least_step = (high - low or 1) / 4
        power = 10.0 ** math.floor(math.log10(least_step))
        step = next(power * n for n in (1, 2, 5, 10) if power * n >= least_step)
        first = math.floor(low / step)
        last = max(first + 1, math.ceil(high / step))
        return cls(title, [step * tick for tick in range(first, last + 1)])

    def places(self, values: ArrayLike, ends: tuple[int, int]) -> list[float]:
        scale = np.log if self.logarithmic else np.asarray
        limits = scale([self.ticks[0], self.ticks[-1]])
        return np.interp(scale(values), limits, ends).round(1).tolist()

    def marks(self, ends: tuple[int, int]) -> list[tuple[float, str]]:
        texts = [format(tick, self.style) for tick in self.ticks]
        return list(zip(self.places(self.ticks, ends), texts, strict=True))


@dataclass(frozen=True)
class Series:
    """One line of a chart."""

    name: str  # for the legend; a lone series needs none
    x: Sequence[float] | np.ndarray
    y: Sequence[float] | np.ndarray
    style: Literal["line", "dotted", "guide"] = "line"
    errors: Sequence[float] | None = None  # a band of this reach on either side


@dataclass(frozen=True)
class Chart:
    """A line chart."""

    title: str
    note: str
    x: Axis
    y: Axis
    series: Sequence[Series]

    @property
    def x_marks(self) -> list[tuple[float, str]]:
        return self.x.marks(_ACROSS)

    @property
    def y_marks(self) -> list[tuple[float, str]]:
        return self.y.marks(_UP)

    def line(self, series: Series) -> list[tuple[float, float]]:
        return self._points(series.x, series.y)

    def band(self, series: Series) -> list[tuple[float, float]]:
        y, errors = np.asarray(series.y), np.asarray(series.errors)
        return self._points(series.x, y + errors) + self._points(series.x, y - errors)[::-1]

    def _points(self, x: ArrayLike, y: ArrayLike) -> list[tuple[float, float]]:
        count = np.size(x)
        kept = np.linspace(0, count - 1, min(count, _MOST_POINTS)).round().astype(int)
        across, up = np.asarray(x)[kept], np.asarray(y)[kept]
        return list(zip(self.x.places(across, _ACROSS), self.y.places(up, _UP), strict=True))
