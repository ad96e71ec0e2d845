"""Held-out predictions, the metrics that they give, and the wording of a score."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from fewlabel.data.splits import FOLDS
from fewlabel.data.survey import Unreadable
from fewlabel.pipeline.bootstrap import PairedComparison
from fewlabel.pipeline.subset import Subset
from fewlabel.runtime.manifest import Score, ScoredOn

if TYPE_CHECKING:
    from fewlabel.checks.records import Checks

_IMAGES: dict[ScoredOn, str] = {
    "test": "on the test images",
    "validation": "on the validation images",
    "holdout": "on held-out images",
    "folds": f"by {FOLDS}-fold cross-validation",
    "given": "on the given images",
}


@dataclass(frozen=True)
class ScoreSource:
    """Which model was scored on which images, and what else a reader must know to trust it."""

    images: ScoredOn = "holdout"
    model: str = "this model"
    chose: bool = False  # the same images chose between models
    cut_short: bool = False
    notes: tuple[str, ...] = ()

    def with_note(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def __str__(self) -> str:
        clauses = [self.model, self.where]
        if self.chose:
            clauses.append("which also chose the method")
        if self.cut_short:
            clauses.append("as many as the budget allowed")
        return "; ".join([", ".join(clauses), *self.notes])

    @property
    def where(self) -> str:
        return _IMAGES[self.images]

    def score(self, metric: str, images: int, **figures: Any) -> Score:
        """Return a score from this source. Without `figures`, it says that nothing can be told."""
        return Score(
            metric=metric, images=images, source=str(self), scored_on=self.images, **figures
        )


@dataclass(frozen=True)
class Metrics(ABC):
    """A task's figures on some labeled images. `evaluate` fills in the last three fields."""

    images: int
    # With their counts of labels, which were not scored.
    unknown_classes: dict[str, int] = field(default_factory=dict, kw_only=True)
    unreadable: list[Unreadable] = field(default_factory=list, kw_only=True)
    learned: int = field(default=0, kw_only=True)  # images that the model was trained on

    @abstractmethod
    def headline(self, source: ScoreSource) -> Score:
        """Return the one figure to quote, with no value where that would mislead."""

    @abstractmethod
    def text(self) -> str:
        """Return all figures, as `evaluate` prints them."""

    def facts(self) -> dict[str, str]:
        """Return the sentences that stand beside the headline, by their titles."""
        return {}


@dataclass(frozen=True)
class HeldOutPredictions(ABC):
    """A model's answers for labeled images that it did not learn. There may be none."""

    headline_metric: ClassVar[str]

    subset: Subset
    classes: Sequence[str]
    source: ScoreSource = field(default_factory=ScoreSource, kw_only=True)
    unreadable: list[Unreadable] = field(default_factory=list, kw_only=True)

    def __len__(self) -> int:
        return len(self.subset)

    @abstractmethod
    def __getitem__(self, rows: np.ndarray) -> Self: ...

    @abstractmethod
    def metrics(self, postprocess: Any) -> Metrics:
        """Measure the answers as the task's `Postprocess` gives them."""

    @abstractmethod
    def gain_over(self, old: Self) -> PairedComparison | None:
        """Compare with another model's answers for the same images; None if they are too few."""

    @abstractmethod
    def compared_score(self) -> Score:
        """Return the figure that is shown beside another model's."""

    @abstractmethod
    def check_labels(self, metrics: Any) -> "Checks":
        """Find the labels that these answers speak against, if the model is good enough."""

    def score(self, postprocess: Any) -> tuple[Metrics | None, Score]:
        """Return the metrics, which are None without images, and their headline."""
        if not self:
            return None, self.source.score(self.headline_metric, 0)
        metrics = self.metrics(postprocess)
        return metrics, metrics.headline(self.source)

    def with_source(self, source: ScoreSource) -> Self:
        return replace(self, source=source)

    def with_note(self, note: str) -> Self:
        return self.with_source(self.source.with_note(note))
