"""A few of the images that a classifier learned, as features: they tell what is unlike them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

NEAREST = 3


@dataclass(frozen=True, eq=False)
class Exemplars:
    """The standardised features of some training images, for out-of-distribution detection."""

    mean: np.ndarray
    scale: np.ndarray
    points: np.ndarray  # (M, D) float16: (features - mean) * scale
    class_ids: np.ndarray

    @property
    def features(self) -> np.ndarray:
        return self.points / self.scale + self.mean

    def distances(self, features: np.ndarray, barred: np.ndarray | None = None) -> np.ndarray:
        """Return each of (N, D)'s distance to its nearest few, less the (N, M) `barred`."""
        squares = self.squares(features)
        if barred is not None:
            squares[barred] = np.inf
        return np.sort(squares, axis=1)[:, :NEAREST].mean(1)

    def squares(self, features: np.ndarray) -> np.ndarray:
        """Return the (N, M) squared distances."""
        points, lengths = self._wide
        scaled = (features - self.mean) * self.scale
        return (scaled**2).sum(1, keepdims=True) + lengths - 2 * scaled @ points.T

    @cached_property
    def _wide(self) -> tuple[np.ndarray, np.ndarray]:
        points = self.points.astype(np.float32)
        return points, (points**2).sum(1)

    def tensors(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}
