"""Training a model."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from fewlabel.api.finishing import Run, options_among
from fewlabel.api.models import Images, PathLike, Predictor, paths_among, samples_of
from fewlabel.api.trained import Trained
from fewlabel.classify.probe import HeadKind
from fewlabel.data.read import Data, as_sources
from fewlabel.data.read_options import MissingLabels
from fewlabel.recipes.classifiers.extension import extend_classifier
from fewlabel.recipes.classifiers.recipe import train_classifier
from fewlabel.recipes.intake import take_in
from fewlabel.recipes.learned import in_backbone
from fewlabel.recipes.options import MethodName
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
    method: MethodName = "auto",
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
    run = Run(output, overwrite, paths_among(data, test, extend, backbone, weights))
    options = options_among(locals())
    inherited = in_backbone(options.extend or options.backbone)
    extra = None if unlabeled is None else samples_of(unlabeled)
    intake = take_in(as_sources(data), test, options, inherited, extra)
    recipe = extend_classifier if options.extend else train_classifier
    if intake.task == "detect":
        from fewlabel.recipes.detectors.recipe import train_detector  # it imports torch

        recipe = train_detector
    return run.carry_out(recipe, intake, options, inherited)
