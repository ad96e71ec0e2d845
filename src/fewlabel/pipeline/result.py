"""What a run ends with: the model, and the evidence behind what is said of it."""

from dataclasses import dataclass, replace

import numpy as np

from fewlabel.checks.duplicates import check_duplicates
from fewlabel.checks.images import FEWEST_CHECKED
from fewlabel.checks.label_curve import LabelCurve
from fewlabel.checks.records import Checks
from fewlabel.data.dataset import Dataset, Sample
from fewlabel.data.images.decode import Box
from fewlabel.pipeline.image_hashes import image_hashes, seen_by_backbone
from fewlabel.pipeline.records import Distillation, Extension, PoolUse
from fewlabel.pipeline.run import RunContext
from fewlabel.pipeline.scoring import HeldOutPredictions, Metrics
from fewlabel.runtime.model import Model


@dataclass(frozen=True)
class PseudoLabel:
    """A model's answer for an unlabeled image, or one of its answers."""

    sample: Sample
    class_id: int
    confidence: float
    box: Box | None = None


@dataclass(frozen=True)
class CheckedLabels:
    """The checks that cost no further pass of a network, and the images that they looked at."""

    checks: Checks
    samples: list[Sample]
    curve: LabelCurve | None = None


@dataclass(frozen=True)
class TrainingResult:
    """A trained model with its held-out predictions and comparisons."""

    model: Model
    held_out: HeldOutPredictions  # the answers behind the score
    checked: CheckedLabels | None = None  # `finish` checks the held-out labels if there is none
    pool: PoolUse | None = None
    pseudo_labels: tuple[PseudoLabel, ...] = ()
    distillation: Distillation | None = None
    extension: Extension | None = None
    curve: LabelCurve | None = None  # of a method that leaves `checked` to `finish`
    metrics: Metrics | None = None  # set by `finish`


def finish(run: RunContext, result: TrainingResult) -> TrainingResult:
    """Score the model, check the data, and record the history and the images that it learned."""
    model = result.model
    metrics, score = result.held_out.score(model.manifest.postprocess)
    inherited = seen_by_backbone(run.extended or run.config.backbone.backbone)
    if run.teacher:
        inherited = np.union1d(inherited, run.teacher.learned)
    history = model.manifest.training | {
        "options": run.config.as_history() | run.options.model_dump(mode="json"),
        "tuned_backbone": bool(len(inherited)),
    }
    for name in ("pool", "distillation", "extension"):
        if record := getattr(result, name):
            history[name] = record.model_dump(mode="json")
    learned = [inherited, image_hashes(run.splits.train.samples)]
    if run.extended:
        learned.append(run.extended.learned)
    model = model.with_manifest(training=history, score=score)
    model = replace(model, learned=np.unique(np.concatenate(learned)))
    checked = result.checked or _check_held_out(result.held_out, metrics, len(run.splits.train))
    duplicates = check_duplicates(Dataset(train=run.splits.train.samples)).duplicates
    checks = replace(checked.checks, duplicates=duplicates)
    checked = replace(checked, checks=checks, curve=checked.curve or result.curve)
    return replace(result, model=model, checked=checked, metrics=metrics)


def _check_held_out(
    held_out: HeldOutPredictions, metrics: Metrics | None, training_images: int
) -> CheckedLabels:
    checks = held_out.check_labels(metrics) if metrics else Checks()
    if checks.images:
        note = (
            f"This model checked the labels of the {checks.images:,} scored images. "
            "`fewlabel inspect DATA` checks the training images, and looks for outliers."
        )
    elif training_images >= FEWEST_CHECKED:
        note = "`fewlabel inspect DATA` looks for wrong labels and outliers."
    else:
        note = f"It takes {FEWEST_CHECKED} labeled images to look for wrong labels and outliers."
    samples = held_out.subset.samples if checks.images else []
    return CheckedLabels(replace(checks, notes=[*checks.notes, note]), samples)
