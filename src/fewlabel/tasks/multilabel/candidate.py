"""A probe on frozen features, and its predictions for choosing a model and for its score."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fewlabel.backbones.embedding import Embedder
from fewlabel.data.splits import FOLDS, assign_folds
from fewlabel.pipeline.distillation import FEWEST_ASKED
from fewlabel.pipeline.feature_run import FeatureRun
from fewlabel.pipeline.scoring import ScoreSource
from fewlabel.pipeline.subset import Subset
from fewlabel.runtime.head import Head
from fewlabel.tasks.multilabel.features import blocks_of
from fewlabel.tasks.multilabel.held_out import LabelPredictions, strata_of, truths_of
from fewlabel.tasks.multilabel.predict import sigmoid
from fewlabel.tasks.multilabel.probe import LabelProbe, fit_label_probe

_MOST_TO_CROSS_VALIDATE = 4000  # past it, one fold gives as narrow an interval as is needed


@dataclass(frozen=True, eq=False)
class ProbeCandidate:
    """The images that a probe learns, with their features. It is fitted when first asked."""

    run: FeatureRun
    embedder: Embedder
    names: np.ndarray | None
    rows: np.ndarray  # of the training images
    features: np.ndarray
    pool: Subset
    pool_features: np.ndarray

    @cached_property
    def labeled(self) -> Subset:
        return self.run.splits.train[self.rows]

    @cached_property
    def truths(self) -> np.ndarray:
        return truths_of(self.labeled.samples, self.run.classes)

    @cached_property
    def probe(self) -> LabelProbe:
        return self._fit(np.ones(len(self.rows), bool))

    def unseen_predictions(self) -> LabelPredictions:
        """Score the training images, each by a probe like this one that did not learn it."""
        if self.probe.taught.any():  # its label has reached the pool's
            return self._cross_validation
        return self._fair(self.probe.left_out)

    def validation_predictions(self) -> LabelPredictions:
        val = self.run.validator.val
        return self._predict(val) if val else self._cross_validation

    def scored_predictions(self) -> LabelPredictions:
        validator = self.run.validator
        if subset := validator.scoring_set(holds_out=False):
            scored = self._predict(subset)
            return scored.with_source(
                replace(validator.source, cut_short=len(scored) < len(subset))
            )
        scored = self._cross_validation
        source = ScoreSource("folds", "probes like this one", chose=validator.chose)
        is_whole = len(scored) > len(self.rows) / 2
        return scored.with_source(source if is_whole else source.with_note("some folds only"))

    def has_collapsed(self, origin: Self) -> bool:
        return False

    def _fit(self, learned: np.ndarray) -> LabelProbe:
        groups, blocks = self.labeled.groups, blocks_of(self.embedder.network)
        pool = self.pool_features[~np.isin(self.pool.groups, groups[~learned])]
        features, truths = self.features[learned], self.truths[learned]
        return fit_label_probe(features, truths, groups[learned], blocks, self.names, pool)

    @cached_property
    def _cross_validation(self) -> LabelPredictions:
        """Repeat the whole fit without each fold, as far as that is worth its time."""
        scores = np.full(self.truths.shape, np.nan)
        folds = assign_folds(strata_of(self.truths), self.labeled.groups, FOLDS, self.run.seed)
        for fold in np.unique(folds) if folds.any() else ():
            head = self._fit(folds != fold).head
            scores[folds == fold] = sigmoid(head.logits(self.features[folds == fold]))
            if len(scores) > _MOST_TO_CROSS_VALIDATE or self.run.budget.is_spent:
                break
        return self._fair(scores)

    def _fair(self, scores: np.ndarray) -> LabelPredictions:
        known = ~np.isnan(scores[:, 0]) & ~self.run.splits.seen_in_training[self.rows]
        return LabelPredictions(self.labeled, self.run.classes, scores)[known]

    def _predict(self, subset: Subset) -> LabelPredictions:
        if self.run.budget.is_limited:
            subset = subset.shuffled(self.run.seed)
        return predict_subset(self.run, self.embedder, self.probe.head, subset)


def predict_subset(
    run: FeatureRun, embedder: Embedder, head: Head, subset: Subset
) -> LabelPredictions:
    """Score the images, or the first of them if the budget runs out."""
    scores = sigmoid(head.logits(embedder.embed(subset.samples, run.budget, FEWEST_ASKED)))
    return LabelPredictions(subset[: len(scores)], run.classes, scores)
