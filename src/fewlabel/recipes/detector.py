"""From data and options to a scored detector with its threshold."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from fewlabel.data.splits import assign_folds
from fewlabel.detect.metrics import best_threshold
from fewlabel.devices import choose_device, trains_in_bf16
from fewlabel.progress import log
from fewlabel.recipes.costs import machine_speed
from fewlabel.recipes.detector_job import Job, Method
from fewlabel.recipes.detector_scores import Findings, find_all, headline
from fewlabel.recipes.intake import Intake
from fewlabel.recipes.options import Options
from fewlabel.recipes.outcome import Outcome
from fewlabel.recipes.plan import Plan
from fewlabel.recipes.runs import stored_plan
from fewlabel.runtime.engine import Engine
from fewlabel.runtime.model import Model
from fewlabel.store.engines import engine_for

_FEWEST_TO_HOLD_OUT = 5
_MOST_JUDGES = 100  # images; more do not move a threshold


def train_detector(intake: Intake, options: Options, folder: Path, deadline: float) -> Outcome:
    device = choose_device(options.device)
    held = np.zeros(len(intake.train), bool) if intake.val else _held_out(intake, options.seed)
    train, spare = intake.train[~held], intake.train[held]
    judges = intake.val or spare
    if intake.test or options.budget:
        most = _MOST_JUDGES if not options.budget else int(np.clip(options.budget / 2, 10, 100))
        judges = judges[np.random.default_rng(options.seed).permutation(len(judges))[:most]]
    speed = machine_speed(device, options.precision)
    scored = len(judges) + len(intake.test)
    job = Job(
        intake.classes,
        train.samples,
        spare.samples,
        scored,
        intake.window,
        options,
        device,
        speed,
        folder,
        deadline,
        tested=bool(intake.test),
    )
    method = _method(options.method)(job)
    plan = stored_plan(
        folder,
        lambda: Plan(stages=(method.plan(),), images=len(intake.train), device=device, speed=speed),
    )
    log.info(str(plan))

    models = list(method.fit(plan.stages[0]))
    first, model = models[0], models[-1]
    final_engine = cache(lambda: engine_for(model.network, options.prediction_precision, device))
    judged = None
    if judges:
        engine = final_engine() if first is model else _uncompiled(first, options, device)
        judged = find_all(first, engine, judges, deadline)

    assert model.manifest.suppression
    threshold = model.manifest.suppression.threshold
    if judged:
        threshold = best_threshold(judged.truths, judged.found, intake.classes)
    shown: Findings | None = judged
    whose = "this model" if model is first else "this model before its last steps"
    source = f"{whose}, on {'the validation images' if intake.val else 'a held-out part'}"
    if intake.test:
        shown, source = (
            find_all(model, final_engine(), intake.test, deadline),
            "this model, on the test images",
        )
    metrics = shown.measure(intake.classes, threshold) if shown else None
    if metrics and metrics.images < len(intake.test or intake.val):
        source += ", as many as the budget allowed"
    history = {"options": options.as_history(), "plan": plan.model_dump(mode="json")}
    changes = {
        "suppression": model.manifest.suppression.model_copy(update={"threshold": threshold}),
        "category_ids": intake.category_ids,
        "precision": options.prediction_precision,
        "training": {"method": options.method, **model.manifest.training, **history},
        "score": headline(metrics, source),
    }
    model = replace(model, manifest=model.manifest.model_copy(update=changes))
    return Outcome(model, metrics, shown)


def _method(name: str) -> type[Method]:
    if name == "yolo":
        from fewlabel.recipes.yolo import Yolo

        return Yolo
    if name == "rcnn":
        from fewlabel.recipes.rcnn import Rcnn

        return Rcnn
    from fewlabel.recipes.dense import Dense

    return Dense


def _uncompiled(model: Model, options: Options, device: str) -> Engine:
    """For a model that predicts a few images once."""
    from fewlabel.backbones.torch_engine import TorchEngine
    from fewlabel.store.modules import build_module

    precision = "bf16" if trains_in_bf16(device, options.precision) else "float32"
    return TorchEngine(build_module(model.network), model.manifest.preprocessing, precision, device)  # type: ignore[arg-type]


def _held_out(intake: Intake, seed: int) -> np.ndarray:
    """A fifth, or less of a large set, and never the only images of a class."""
    train = intake.train
    if len(train) < _FEWEST_TO_HOLD_OUT:
        return np.zeros(len(train), bool)
    with_boxes = np.array([bool(sample.labels) for sample in train.samples])
    folds = assign_folds(with_boxes, train.groups, max(5, len(train) // _MOST_JUDGES), seed)
    held = folds == folds.max()
    learned = {label for sample in train[~held].samples for label in sample.labels}
    needed = [not learned.issuperset(sample.labels) for sample in train.samples]
    return held & ~np.isin(train.groups, train.groups[intake.spoiled | needed])
