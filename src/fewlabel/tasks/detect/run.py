"""A detector's own options, and the context of its training."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from fewlabel.backbones.loading import BackboneRequest
from fewlabel.backbones.torch_engine import TorchEngine
from fewlabel.data.dataset import Sample
from fewlabel.data.splits import FOLDS, assign_folds
from fewlabel.pipeline.config import OptionGroup
from fewlabel.pipeline.pool import draw_pool
from fewlabel.pipeline.run import RunContext
from fewlabel.pipeline.splits import Splits
from fewlabel.pipeline.subset import Subset
from fewlabel.pipeline.validation import Validator
from fewlabel.runtime.engine import Engine
from fewlabel.runtime.head import Head
from fewlabel.runtime.manifest import Precision
from fewlabel.runtime.model import Model
from fewlabel.runtime.network import Network
from fewlabel.tasks.detect.methods.dense.input_geometry import tiles_in
from fewlabel.tasks.detect.postprocess import BoxPostprocess

MOST_IN_POOL = 400  # images or tiles
MOST_VALIDATED = 100  # images; more do not move a threshold
_MOST_CROSS_VALIDATED = 100  # images; with more, a fifth of them gives a fair score
_FEWEST_IN_POOL = 10  # images, however many tiles they make


class DetectorOptions(OptionGroup):
    """The options that only detectors have."""

    scorer: Literal["svm", "softmax"] = "svm"


@dataclass(frozen=True)
class DetectorRun(RunContext):
    """The context of a detector's training. A student's has other images and another budget."""

    options: DetectorOptions
    labeled: list[Sample]
    holdout: list[Sample]  # learned only in the last steps, once they have chosen the threshold
    folds: list[Subset]  # `labeled` in parts that share no group; none beside a base model
    validation: Subset
    scored: int  # the images that will be predicted once the method is done
    compiles: bool  # whether the last model is compiled for some of them
    pseudo_labeled: list[Sample] = field(default_factory=list)
    start: Model | None = None  # whose weights a method begins with, where they fit

    @classmethod
    def of(cls, run: RunContext) -> Self:
        validator, validation = run.validator, run.validator.validation_set()
        if validator.test or run.budget.is_limited:
            most = np.clip((run.config.run.budget or math.inf) / 2, 10, MOST_VALIDATED)
            validation = validation.shuffled(run.seed)[: int(most)]
        labeled = validator.train[~validator.holdout]
        return cls(
            **run.fields(),
            labeled=labeled.samples,
            folds=[] if run.base_model else _folds(labeled, run.seed),
            holdout=validator.train[validator.holdout].samples,
            validation=validation,
            scored=len(validation) + len(validator.test),
            compiles=bool(validator.test),
        )

    @property
    def cross_validates(self) -> bool:
        """Tell whether the images are so few that all should count, and there is time for it."""
        return (
            len(self.folds) == FOLDS - 1
            and bool(self.holdout)
            and len(self.validator.train) <= _MOST_CROSS_VALIDATED
            and self.config.run.budget is None
        )

    @property
    def colour_profiles(self) -> bool:
        """Tell whether embedded colour profiles apply. An extended model keeps its own rule."""
        return self.extended is None or self.extended.manifest.preprocessing.colour_profiles

    def configured(self, method: str, backbone: object = None) -> Self:
        """Return this run with another method, and with `backbone` if that is given."""
        config = replace(self.config, run=self.config.run.model_copy(update={"method": method}))
        if backbone is not None:
            config = replace(
                config, backbone=config.backbone.model_copy(update={"backbone": backbone})
            )
        return replace(self, config=config)

    @cached_property
    def backbone_request(self) -> BackboneRequest:
        return self.config.backbone.request(self.labeled, self.splits.window, self.seed)

    def model(
        self,
        network: Network,
        postprocess: BoxPostprocess,
        history: dict[str, Any],
        head: Head | None = None,
    ) -> Model:
        return Model.of(self.splits.task, self.classes, network, postprocess, history, head)

    def pool_for(self, teacher: Model, inputs: int = MOST_IN_POOL) -> Subset:
        """Draw unlabeled images that make about this many inputs, counting each of their tiles."""
        holdout = self.validator.train[self.validator.holdout]
        pool = draw_pool(self.splits, inputs, self.seed).apart_from(holdout)
        tiling, side = BoxPostprocess.of(teacher).tiling, teacher.manifest.preprocessing.width
        totals = np.cumsum([tiles_in(sample, tiling, side) for sample in pool.samples])
        return pool[: max(_FEWEST_IN_POOL, int((totals <= inputs).sum()))]

    def uncompiled_engine(self, model: Model, module: Any = None) -> Engine:
        """Return an engine for a model, or its torch `module`, to predict a few images once."""
        network = model.network
        precision: Precision = "bf16" if self.bf16 else "float32"
        return TorchEngine(
            module or network.build_module(), network.preprocessing, precision, self.device
        )


def detector_options(given: Mapping[str, Any]) -> DetectorOptions:
    return DetectorOptions.checked(**given)


def detector_validator(splits: Splits, seed: int) -> Validator:
    """Hold out images with and without boxes in their proportions."""
    return Validator.of(splits, _has_boxes(splits.train), seed, fewest=1, most=MOST_VALIDATED)


def _folds(labeled: Subset, seed: int) -> list[Subset]:
    """Split the images into the folds that, with the holdout, make those of cross-validation."""
    numbers = assign_folds(_has_boxes(labeled), labeled.groups, FOLDS - 1, seed)
    return [labeled[numbers == number] for number in np.unique(numbers)]


def _has_boxes(subset: Subset) -> np.ndarray:
    return np.array([bool(sample.labels) for sample in subset.samples])
