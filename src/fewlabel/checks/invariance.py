"""Finding two classes that mirroring or recolouring would mix up.

A linear classifier is cross-validated on the features that a change disturbs, and another on those
that it leaves alone. If only the first tells two classes apart, the change may alter a label.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from fewlabel.checks.descriptors import Blocks, colour_blocks, shape_blocks
from fewlabel.data.splits import assign_folds

FEWEST_EXAMPLES = 3  # of a class
_FOLDS, _PENALTY = 10, 0.5
_FALSE_ALARMS = 0.02  # over all pairs of classes
_DEPENDENCE = 1.3  # folds share training examples, which spreads t more widely than Student's
# How many times better the disturbed features must separate a pair. Colour is a useful cue in most
# photos, and these shape features are weak beside a network's, so it takes more.
_MIRROR_LEAD, _COLOUR_LEAD = 1.5, 3
_NOISE = 2.5  # a t under this shows no difference in shape
_MORE_MISTAKES = 0.02  # among recoloured examples

Pair = tuple[int, int]


@dataclass(frozen=True)
class InvarianceCheck:
    """A test of whether mirroring or recolouring these images or objects changes their class."""

    pictures: np.ndarray  # (N, SIDE, SIDE, 3) uint8
    ids: np.ndarray  # of two or more classes, from 0, each with FEWEST_EXAMPLES or more
    groups: np.ndarray
    offsets: np.ndarray  # from the middle of the image to the right, as a share of its width

    def mirrored_pair(self, images: np.ndarray | None = None) -> Pair | None:
        """Return two classes that differ mostly in which way they face or in their side.

        `images` holds mirror images of `pictures`, by default from left to right.
        """
        images = self.pictures[:, :, ::-1] if images is None else images
        both = list(zip(self._shapes, shape_blocks(images), strict=True))
        reversed_by_mirror = [plain - mirrored for plain, mirrored in both]
        kept_by_mirror = [plain + mirrored for plain, mirrored in both]
        (scores,) = self._cross_validated([[*reversed_by_mirror, self.offsets[:, None]]])
        return self._clearest(self._separations(scores), kept_by_mirror, _MIRROR_LEAD)

    def recoloured_pair(self, recoloured: Sequence[np.ndarray]) -> Pair | None:
        """Return two classes that differ mostly in colour, by less than recolouring changes it.

        `recoloured` holds changed copies of `pictures`.
        """
        views = [colour_blocks(pictures) for pictures in (self.pictures, *recoloured)]
        scores = self._cross_validated(views)
        mixed = self._mistakes(scores[1:], scores[0]) - self._mistakes(scores[:1], scores[0])
        separations = np.where(mixed > _MORE_MISTAKES, self._separations(scores[0]), 0)
        return self._clearest(separations, self._shapes, _COLOUR_LEAD)

    @cached_property
    def _shapes(self) -> Blocks:
        return shape_blocks(self.pictures)

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.bincount(self.ids)

    @cached_property
    def _folds(self) -> np.ndarray:
        """Keep groups together, unless a class has too few of them to learn from the others."""
        fewest = min(len(set(self.groups[self.ids == i])) for i in range(len(self._counts)))
        groups = self.groups if fewest >= FEWEST_EXAMPLES else np.arange(len(self.ids))
        return assign_folds(self.ids, groups, _FOLDS, seed=0)

    def _clearest(self, separations: np.ndarray, kept: Blocks, lead: float) -> Pair | None:
        """Return the best separated pair, of those that neither chance nor `kept` explains."""
        counts = self._counts
        chance = _FALSE_ALARMS / (len(counts) * (len(counts) - 1) / 2)
        by_chance = -_DEPENDENCE * stdtrit(counts[:, None] + counts - 2, chance)
        by_shape = self._separations(self._cross_validated([kept])[0])
        otherwise = np.where(by_shape > _NOISE, lead * by_shape, 0)
        clear = np.triu(np.where(separations > np.maximum(by_chance, otherwise), separations, 0), 1)
        return divmod(int(clear.argmax()), len(counts)) if clear.any() else None

    def _cross_validated(self, views: list[Blocks]) -> np.ndarray:
        """Return (views, N, classes) held-out scores of a ridge classifier of the first view."""
        blocks = []
        for block in map(np.array, zip(*views, strict=True)):
            spread = np.sqrt(len(views[0]) * block[0].var(0).sum())
            blocks.append((block - block[0].mean(0)) / (spread + 1e-4))
        features = np.concatenate(blocks, axis=2, dtype=np.float32)
        kernels = features @ features[0].T
        targets = np.eye(len(self._counts))[self.ids]
        scores = np.zeros((len(views), *targets.shape))
        for fold in np.unique(self._folds):
            held, learned = self._folds == fold, self._folds != fold
            system = kernels[0][np.ix_(learned, learned)] + _PENALTY * np.eye(learned.sum())
            weights = np.linalg.solve(system, targets[learned] - targets[learned].mean(0))
            scores[:, held] = kernels[:, held][:, :, learned] @ weights
        return scores

    def _margins(self, scores: np.ndarray) -> list[np.ndarray]:
        """Return, for the examples of each class, their own score less that of every class."""
        own = (scores[..., self.ids == i, :] for i in range(len(self._counts)))
        return [rows[..., [i]] - rows for i, rows in enumerate(own)]

    def _separations(self, scores: np.ndarray) -> np.ndarray:
        """Return Welch's t for each pair of classes."""
        margins = self._margins(scores)
        means = np.array([rows.mean(0) for rows in margins])
        variances = np.array([rows.var(0, ddof=1) / len(rows) for rows in margins])
        return (means + means.T) / np.sqrt(variances + variances.T + 1e-9)

    def _mistakes(self, scores: np.ndarray, plain: np.ndarray) -> np.ndarray:
        """Return, for each pair, the share of views past the middle between its `plain` scores."""
        means = np.array([rows.mean(0) for rows in self._margins(plain)])
        pairs = zip(self._margins(scores), (means - means.T) / 2, strict=True)
        wrong = np.array([(rows < middle).mean((0, 1)) for rows, middle in pairs])
        return (wrong + wrong.T) / 2
