"""Training a model, from labels or from a teacher."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from fewlabel.api.inputs import Images, PathLike, samples_of
from fewlabel.api.models import Predictor, as_backbone, as_predictor, paths_among
from fewlabel.api.trained import Trained
from fewlabel.api.training_job import TrainingJob, given_options
from fewlabel.data.files import is_image_name
from fewlabel.data.read import Data, as_sources
from fewlabel.data.read_options import MissingLabels, ReadOptions
from fewlabel.data.video.frames import is_video_name
from fewlabel.errors import FewlabelError
from fewlabel.pipeline.config import (
    AugmentationConfig,
    BackboneConfig,
    Config,
    OptimizerConfig,
    RunConfig,
)
from fewlabel.pipeline.named_classes import ClassNames, read_class_names
from fewlabel.probing.probe import HeadKind
from fewlabel.runtime.manifest import Precision
from fewlabel.training.schedule import Optimizer

if TYPE_CHECKING:
    from torch import nn


def train(
    data: Data | Sequence[Data],
    output: PathLike | None = None,
    *,
    unlabeled: Images | None = None,
    every: int = 1,
    test: Data | None = None,
    task: str | None = None,
    classes: ClassNames | None = None,
    method: str = "auto",
    pool: bool = True,
    rounds: int | None = None,
    extend: PathLike | Predictor | None = None,
    recall: Mapping[str, float] | list[str] | None = None,
    false_alarms: float | str | None = None,
    backbone: "PathLike | Predictor | nn.Module | None" = None,
    weights: PathLike | None = None,
    pretrained: bool = True,
    head: HeadKind = "linear",
    scorer: Literal["svm", "softmax"] | None = None,
    size: int | None = None,
    normalize: Literal["backbone", "dataset"] = "backbone",
    lr: float | None = None,
    backbone_lr: float | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    optimizer: Optimizer | None = None,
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
    """Train a model, and save it to `output` if that is given.

    The data tells the task unless `task` does. The options are those of the command; see the
    guide to each task in docs/.
    """
    job = TrainingJob(output, overwrite, paths_among(data, test, extend, backbone, weights))
    extended = None if extend is None else as_predictor(extend).model
    if extended:
        if task not in (None, extended.manifest.task):
            raise FewlabelError("--extend keeps the task of its model. Leave --task out.")
        task = extended.manifest.task
    named = None if classes is None else read_class_names(classes)
    config = Config(
        ReadOptions(group, missing_labels, label_column, label_pattern, encoding, task),
        BackboneConfig.checked(
            backbone=as_backbone(backbone),
            weights=weights,
            pretrained=pretrained,
            size=size,
            normalize=normalize,
        ),
        OptimizerConfig.checked(
            lr=lr,
            backbone_lr=backbone_lr,
            epochs=epochs,
            batch_size=batch_size,
            optimizer=optimizer,
        ),
        AugmentationConfig.checked(flips=flips, colour=colour),
        RunConfig.checked(
            method=method,
            pool=pool,
            rounds=rounds,
            budget=budget,
            precision=precision,
            device=device,
            seed=seed,
        ),
        given_options(
            head=None if head == "linear" else head,
            recall=recall or None,
            scorer=scorer,
            false_alarms=false_alarms,
            classes=named,
        ),
    )
    extra = None if unlabeled is None else samples_of(unlabeled, every)
    return job.run(as_sources(data), test, extra, config, extended=extended)


def distill(
    model: PathLike | Predictor,
    images: Data | Sequence[Data] | Images,
    output: PathLike | None = None,
    *,
    unlabeled: Images | None = None,
    every: int = 1,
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
        ReadOptions(
            group, missing_labels, label_column, label_pattern, encoding, teacher.manifest.task
        ),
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
    extra = [] if unlabeled is None else samples_of(unlabeled, every)
    if loose := [part for part in parts if not _is_data(part)]:
        extra += samples_of(loose if len(loose) > 1 else loose[0], every)
    return job.run(list(filter(_is_data, parts)), test, extra or None, config, teacher=teacher)


def _is_data(part: object) -> bool:
    """Tell a folder or a file of labels from a single image or video."""
    if isinstance(part, str | os.PathLike):
        return not (is_image_name(str(part)) or is_video_name(str(part)))
    return isinstance(part, Mapping)
