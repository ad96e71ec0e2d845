"""The classes and groups of some images, as arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewlabel.data.splits import FOLDS, assign_folds


@dataclass(frozen=True)
class Labels:
    """The class id and the group of each image."""

    ids: np.ndarray
    groups: np.ndarray
    classes: int

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.ids[rows], self.groups[rows], self.classes)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.ids, minlength=self.classes)

    def folds(self, seed: int) -> np.ndarray:
        return assign_folds(self.ids, self.groups, FOLDS, seed)

    def learnable(self, folds: np.ndarray) -> np.ndarray:
        """Mark the images whose class, and one more, can be learned without their fold."""
        inside = np.zeros((FOLDS, self.classes), int)
        np.add.at(inside, (folds, self.ids), 1)
        outside = self.counts > inside
        return outside[folds, self.ids] & (outside.sum(1) > 1)[folds]

    def splits(self, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the masks to learn and to score for each fold, the holdout's fold first."""
        folds = self.folds(seed)
        fair = self.learnable(folds)
        return [(folds != fold, (folds == fold) & fair) for fold in np.unique(folds[fair])[::-1]]

    def evened(self, power: float) -> np.ndarray:
        """Return the rows with rare classes oversampled. A power of 1 makes them about even."""
        counts = self.counts[self.ids]
        ceiling = min(counts.max(), 4 * len(self) / self.classes)  # bounds the repeats in all
        repeats = np.maximum(1, np.rint((ceiling / counts) ** power)).astype(int)
        return np.repeat(np.arange(len(self)), repeats)


def interleaved(ids: np.ndarray, seed: int) -> np.ndarray:
    """Order the rows so that any beginning is a random sample, as even as the classes allow."""
    shuffled = np.random.default_rng(seed).permutation(len(ids))
    by_class = shuffled[np.argsort(ids[shuffled], kind="stable")]
    turn = np.arange(len(ids)) - np.searchsorted(ids[by_class], ids[by_class])
    return by_class[np.argsort(turn, kind="stable")]
