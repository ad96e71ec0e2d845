"""Training a model."""

import math
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from fewlabel.api.models import PathLike, Predictor, as_path
from fewlabel.classify.metrics import ClassifierMetrics
from fewlabel.classify.probe import HeadKind
from fewlabel.data.read import Data, as_sources
from fewlabel.data.survey import Unreadable
from fewlabel.detect.metrics import DetectorMetrics
from fewlabel.recipes.backbone_choice import given_backbone
from fewlabel.recipes.classifier import train_classifier
from fewlabel.recipes.detector import train_detector
from fewlabel.recipes.intake import take_in
from fewlabel.recipes.learned import in_backbone, marks_of
from fewlabel.recipes.options import MethodName, Options
from fewlabel.recipes.runs import run_folder
from fewlabel.report.scores import counts_text, score_text
from fewlabel.report.text import shown, skipped_text
from fewlabel.runtime.manifest import Precision, Score
from fewlabel.store.folder import check_destination, save_model
from fewlabel.training.schedule import Optimizer

if TYPE_CHECKING:
    from torch import nn

_SPARE_SECONDS = 2.5  # of a budget: for starting Python and saving the model


@dataclass(frozen=True)
class Trained:
    model: Predictor
    score: Score
    metrics: ClassifierMetrics | DetectorMetrics | None  # behind the score
    unreadable: list[Unreadable]
    leaked: list[str]  # training images left out for their copy or group in the test data
    seconds: float

    def summary(self, folder: Path) -> str:
        lines = [score_text(self.score)]
        if isinstance(self.metrics, DetectorMetrics) and self.score.value is not None:
            lines.append(counts_text(self.metrics))
        lines += [skipped_text(len(self.unreadable))] * bool(self.unreadable)
        return "\n".join([*lines, f"Saved {shown(folder)} after {self.seconds:.0f} s."])


def train(
    data: Data | Sequence[Data],
    output: PathLike | None = None,
    *,
    test: Data | None = None,
    method: MethodName = "auto",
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
    flips: bool = True,
    colour: bool = True,
    budget: float | str | None = None,
    precision: Precision = "auto",
    device: str = "auto",
    group: str | None = None,
    missing_labels: Literal["unlabeled", "background"] = "unlabeled",
    seed: int = 0,
    overwrite: bool = False,
) -> Trained:
    """Train a classifier or a detector, and save it to `output` if that is given.

    The options are those of the command; see docs/classify.md and docs/detect.md.
    """
    given = locals()
    started = time.monotonic()
    if isinstance(backbone, Predictor):
        given["backbone"] = backbone.model
    options = Options.checked(**{name: given[name] for name in Options.model_fields})
    folder = None if output is None else as_path(output)
    if folder:
        check_destination(folder, overwrite)
    start = given_backbone(options)
    inherited = in_backbone(start)
    intake = take_in(as_sources(data), test, options, inherited)
    deadline = started + (options.budget or math.inf) * 0.97 - _SPARE_SECONDS
    work = run_folder(intake, options, folder)
    options = options.model_copy(update={"backbone": start})  # so that a folder is read once
    recipe = train_detector if intake.task == "detect" else train_classifier
    model, metrics = recipe(intake, options, work, deadline)
    history = model.manifest.training | {"tuned_backbone": bool(len(inherited))}
    model = replace(
        model,
        manifest=model.manifest.model_copy(update={"training": history}),
        learned=np.union1d(inherited, marks_of(intake.train.samples)),
    )
    if folder:
        save_model(model, folder, overwrite)
    shutil.rmtree(work, ignore_errors=True)
    assert model.manifest.score
    seconds = time.monotonic() - started
    return Trained(
        Predictor(model), model.manifest.score, metrics, intake.unreadable, intake.leaked, seconds
    )
