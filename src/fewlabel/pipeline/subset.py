"""Samples with the groups that must stay on one side of every split."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewlabel.cache.digests import digest
from fewlabel.data.dataset import Sample


@dataclass(frozen=True)
class Subset:
    """Samples, and for each an id that it shares with its group and its copies."""

    samples: list[Sample]
    groups: np.ndarray

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        indices = np.arange(len(self))[rows]
        return type(self)([self.samples[index] for index in indices], self.groups[indices])

    def __add__(self, other: "Subset") -> "Subset":
        return Subset(self.samples + other.samples, np.concatenate([self.groups, other.groups]))

    def apart_from(self, other: "Subset") -> Self:
        """Leave out the images that share a group with `other`."""
        return self[~np.isin(self.groups, other.groups)]

    def shuffled(self, seed: int) -> Self:
        return self[np.random.default_rng(seed).permutation(len(self))]

    @property
    def key(self) -> str:
        """Return a digest of the images, their labels and their groups."""
        return digest(*(sample.key for sample in self.samples), self.groups.tobytes())
