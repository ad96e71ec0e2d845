"""Teaching a small, fast model what a large one knows."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fewlabel.api.models import (
    Images,
    PathLike,
    Predictor,
    as_backbone,
    as_predictor,
    paths_among,
    samples_of,
)
from fewlabel.api.trained import Trained
from fewlabel.api.training_job import TrainingJob, given_options
from fewlabel.data.files import is_image_name
from fewlabel.data.read import Data, as_sources
from fewlabel.data.read_options import MissingLabels, ReadOptions
from fewlabel.pipeline.config import (
    AugmentationConfig,
    BackboneConfig,
    Config,
    OptimizerConfig,
    RunConfig,
)
from fewlabel.runtime.manifest import Precision

if TYPE_CHECKING:
    from torch import nn


def distill(
    model: PathLike | Predictor,
    images: Data | Sequence[Data] | Images,
    output: PathLike | None = None,
    *,
    unlabeled: Images | None = None,
    test: Data | None = None,
    student: "PathLike | Predictor | nn.Module | None" = None,
    weights: PathLike | None = None,
    pretrained: bool = True,
    size: int | None = None,
    temperature: float | None = None,
    teacher_weight: float | None = None,
    label_weight: float | None = None,
    lr: float | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    flips: bool | None = None,
    colour: bool | None = None,
    budget: float | str | None = None,
    precision: Precision = "auto",
    device: str = "auto",
    group: str | None = None,
    missing_labels: MissingLabels = "unlabeled",
    label_column: str | None = None,
    label_pattern: str | None = None,
    encoding: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Trained:
    """Train a student on a model's answers for `images`, which may have labels or not.

    The options are those of the command; see docs/distill.md.
    """
    job = TrainingJob(output, overwrite, paths_among(model, images, test, student, weights))
    teacher = as_predictor(model).model
    config = Config(
        ReadOptions(group, missing_labels, label_column, label_pattern, encoding),
        BackboneConfig.checked(
            backbone=as_backbone(student), weights=weights, pretrained=pretrained, size=size
        ),
        OptimizerConfig.checked(lr=lr, epochs=epochs, batch_size=batch_size),
        AugmentationConfig.checked(flips=flips, colour=colour),
        RunConfig.checked(budget=budget, precision=precision, device=device, seed=seed),
        given_options(
            temperature=temperature, teacher_weight=teacher_weight, label_weight=label_weight
        ),
    )
    parts: Sequence[Any] = as_sources(images)  # type: ignore[arg-type]
    extra = [] if unlabeled is None else samples_of(unlabeled)
    if loose := [part for part in parts if not _is_data(part)]:
        extra += samples_of(loose if len(loose) > 1 else loose[0])
    return job.run(list(filter(_is_data, parts)), test, extra or None, config, teacher=teacher)


def _is_data(part: object) -> bool:
    """A folder or a file of labels, and not one image."""
    if isinstance(part, str | os.PathLike):
        return not is_image_name(str(part))
    return isinstance(part, Mapping)
