"""Features made short as they stream in, so that a large pool fits in memory."""

from collections.abc import Callable, Sequence

import numpy as np

from fewlabel.neighbours import PrincipalComponents
from fewlabel.probing.feature_weighting import FeatureBlock, fit_weighting

WIDTH = 128
_TO_FIT = 2048  # images that settle the axes


class ReducedFeatures:
    """Streaming PCA. The first features are kept whole until there are enough to fit it."""

    def __init__(self, blocks: Sequence[FeatureBlock]) -> None:
        self._feature_blocks = blocks
        self._blocks: list[np.ndarray] = []
        self._settled: Callable[[np.ndarray], np.ndarray] | None = None

    def add(self, features: np.ndarray) -> None:
        self._blocks.append(self._settled(features) if self._settled else features)
        if not self._settled and sum(map(len, self._blocks)) >= _TO_FIT:
            whole = np.concatenate(self._blocks)
            self._settled = self._fit(whole[:_TO_FIT])
            self._blocks = [self._settled(whole)]

    def vectors(self) -> np.ndarray:
        """Return the centred (N, up to WIDTH) vectors of all that was added."""
        joined = np.concatenate(self._blocks)
        self._blocks = [joined]
        return joined if self._settled else self._fit(joined)(joined)

    def _fit(self, features: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        # With a single class, each part keeps the weight that it has before any label is seen.
        weighting = fit_weighting(
            features, np.zeros(len(features), int), self._feature_blocks, seed=0
        )
        axes = PrincipalComponents.fit(weighting.apply(features), WIDTH)
        return lambda more: axes.project(weighting.apply(more))
