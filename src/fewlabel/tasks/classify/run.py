"""A classifier's own options, and the context of its training."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fewlabel.data.splits import FEWEST_IMAGES
from fewlabel.pipeline.feature_run import FeatureOptions, FeatureRun
from fewlabel.pipeline.splits import Splits
from fewlabel.pipeline.validation import Validator
from fewlabel.probing.labels import Labels
from fewlabel.probing.probe import HeadKind
from fewlabel.tasks.classify.held_out import labels_of


class ClassifierOptions(FeatureOptions):
    """The options that only a classifier has."""

    head: HeadKind = "linear"


@dataclass(frozen=True)
class ClassifierRun(FeatureRun):
    """The run context, with the labels of a classifier."""

    options: ClassifierOptions

    @cached_property
    def labels(self) -> Labels:
        """Return the labels of the training images."""
        return labels_of(self.splits.train, self.classes)


def classifier_options(given: Mapping[str, Any]) -> ClassifierOptions:
    return ClassifierOptions.checked(**given)


def classifier_validator(splits: Splits, seed: int) -> Validator:
    return Validator.of(splits, labels_of(splits.train, splits.classes).ids, seed, FEWEST_IMAGES)
