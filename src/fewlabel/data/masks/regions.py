"""Masks from the polygons and brush strokes of labeling tools."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fewlabel.cache.digests import digest
from fewlabel.data.images.decode import MAX_PIXELS, Size
from fewlabel.data.masks.mask import BACKGROUND_CLASS, UNLABELED, Mask
from fewlabel.data.text_files import number
from fewlabel.errors import FewlabelError

_ELLIPSE_CORNERS = 90


@dataclass(frozen=True, eq=False)
class Polygon:
    """An outline, which holds the pixels whose centres lie inside it."""

    points: np.ndarray  # (N, 2): x, y
    is_box: bool = False
    fractions: bool = False  # of the image's sides, in place of pixels

    @classmethod
    def through(cls, points: Iterable[Iterable[object]], fractions: bool = False) -> Self:
        """Parse the points, whose x and y may still be text."""
        pairs = np.array([[number(value) for value in point] for point in points])
        return cls(pairs.reshape(-1, 2), fractions=fractions)

    @classmethod
    def box(cls, corners: Sequence[float], angle: float = 0, fractions: bool = False) -> Self:
        """Return the rectangle x1, y1, x2, y2, turned by `angle` radians about its centre."""
        x1, y1, x2, y2 = corners
        points = np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])
        return cls(_turned(points, angle), is_box=True, fractions=fractions)

    @classmethod
    def ellipse(cls, x: float, y: float, a: float, b: float, angle: float = 0) -> Self:
        steps = np.linspace(0, 2 * math.pi, _ELLIPSE_CORNERS, endpoint=False)
        return cls(_turned(np.stack([x + a * np.cos(steps), y + b * np.sin(steps)], 1), angle))

    def pixels(self, size: Size) -> tuple[int, int, np.ndarray]:
        """Return the left, the top and the flags of a rectangle of pixels, by the even-odd rule."""
        points = (self.points * size if self.fractions else self.points) - 0.5
        low = np.ceil(points.min(0, initial=max(size))).clip(0, size).astype(int)
        high = np.ceil(points.max(0, initial=0)).clip(low, size).astype(int)
        (x1, y1), (x2, y2) = (points - low).T, (np.roll(points, 1, 0) - low).T
        width, height = high - low
        lines = np.arange(height)[:, None]
        rows, edges = np.nonzero((y1 <= lines) != (y2 <= lines))
        crossings = x1[edges] + (rows - y1[edges]) * (x2 - x1)[edges] / (y2 - y1)[edges]
        flips = np.zeros((height, width + 1), bool)
        np.logical_xor.at(flips, (rows, np.ceil(crossings).clip(0, width).astype(int)), True)
        return low[0], low[1], np.logical_xor.accumulate(flips, axis=1)[:, :-1]

    @property
    def key(self) -> bytes:
        return self.points.tobytes()


@dataclass(frozen=True, eq=False)
class RunLengths:
    """A rectangle of pixels, as the lengths of runs that lie outside and inside by turns."""

    runs: Sequence[int]
    size: Size
    corner: tuple[int, int] = (0, 0)
    by_column: bool = False
    is_box = False

    def __post_init__(self) -> None:
        area = math.prod(self.size)
        if sum(self.runs) != area or area > MAX_PIXELS or min(*self.runs, *self.size) < 0:
            raise FewlabelError("a mask's run lengths do not add up to its size. Export it again.")

    @property
    def points(self) -> np.ndarray:
        """Return two opposite corners of the box round the pixels inside."""
        left, top, flags = self.pixels((MAX_PIXELS, MAX_PIXELS))
        inside = np.argwhere(flags)[:, ::-1] + (left, top)
        return np.stack([inside.min(0), inside.max(0) + 1]) if len(inside) else np.zeros((2, 2))

    def pixels(self, size: Size) -> tuple[int, int, np.ndarray]:
        """Return the left, the top and the flags of the part that lies inside the image."""
        flags, (left, top) = np.repeat(np.arange(len(self.runs)) % 2 == 1, self.runs), self.corner
        flags = flags.reshape(self.size).T if self.by_column else flags.reshape(self.size[::-1])
        rows = slice(max(0, -top), max(0, size[1] - top))
        return max(0, left), max(0, top), flags[rows, max(0, -left) : max(0, size[0] - left)]

    @property
    def key(self) -> bytes:
        return np.array([*self.size, *self.corner, *self.runs]).tobytes()


Shape = Polygon | RunLengths


@dataclass(frozen=True)
class Region:
    """A shape with its class, which is None where it marks pixels as unlabeled."""

    label: str | None
    shape: Shape
    layer: float = 0


@dataclass(frozen=True, eq=False)
class DrawnMask(Mask):
    """Regions on a background. Within a layer, a smaller one lies on top of a larger."""

    regions: Sequence[Region]
    places: Sequence[int]  # of each region's class in `labels`

    @classmethod
    def of(cls, regions: Sequence[Region], size: Size | None = None) -> Self:
        names = (region.label for region in regions if region.label is not None)
        labels = tuple(dict.fromkeys([BACKGROUND_CLASS, *names]))
        places = [UNLABELED if r.label is None else labels.index(r.label) for r in regions]
        return cls(labels, size, regions, places)

    @property
    def content_key(self) -> str:
        facts = repr((self.size, self.places, [region.layer for region in self.regions]))
        return digest(facts, *(region.shape.key for region in self.regions))

    def indices(self, size: Size) -> np.ndarray:
        canvas = np.zeros(size[::-1], np.uint8)
        order = [(region.layer, -region.shape.pixels(size)[2].sum()) for region in self.regions]
        for row in sorted(range(len(order)), key=order.__getitem__):
            left, top, flags = self.regions[row].shape.pixels(size)
            canvas[top : top + len(flags), left : left + flags.shape[1]][flags] = self.places[row]
        return canvas


def runs_of(flags: np.ndarray) -> list[int]:
    """Return the run lengths of flags, row by row, of which the first is outside."""
    changes = np.flatnonzero(np.diff(flags.ravel(), prepend=False))
    return np.diff([0, *changes, flags.size]).tolist()


def _turned(points: np.ndarray, angle: float) -> np.ndarray:
    cos, sin, centre = math.cos(angle), math.sin(angle), points.mean(0)
    return (points - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre
