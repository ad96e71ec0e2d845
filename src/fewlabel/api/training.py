"""Training a model."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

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
from fewlabel.data.read import Data, as_sources
from fewlabel.data.read_options import MissingLabels, ReadOptions
from fewlabel.pipeline.config import (
    AugmentationConfig,
    BackboneConfig,
    Config,
    OptimizerConfig,
    RunConfig,
)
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
    test: Data | None = None,
    method: str = "auto",
    pool: bool = True,
    rounds: int | None = None,
    extend: PathLike | Predictor | None = None,
    recall: Mapping[str, float] | list[str] | None = None,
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
    """Train a classifier or a detector, and save it to `output` if that is given.

    The options are those of the command; see docs/classify.md and docs/detect.md.
    """
    job = TrainingJob(output, overwrite, paths_among(data, test, extend, backbone, weights))
    config = Config(
        ReadOptions(group, missing_labels, label_column, label_pattern, encoding),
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
            head=None if head == "linear" else head, recall=recall or None, scorer=scorer
        ),
    )
    extended = None if extend is None else as_predictor(extend).model
    extra = None if unlabeled is None else samples_of(unlabeled)
    return job.run(as_sources(data), test, extra, config, extended=extended)
