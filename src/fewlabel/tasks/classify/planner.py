"""Which methods a classifier's run tries, from the training data and the budget alone."""

import numpy as np

from fewlabel.pipeline.backbone_choice import FEATURE_BYTES
from fewlabel.pipeline.costs import DINO
from fewlabel.pipeline.plan import Plan, Stage
from fewlabel.tasks.classify.methods.finetune import STAGE_SECONDS, FineTuning
from fewlabel.tasks.classify.methods.light_model import light_model_seconds
from fewlabel.tasks.classify.methods.noisy_student import plan_noisy_student
from fewlabel.tasks.classify.methods.probe import LinearProbe
from fewlabel.tasks.classify.methods.semi_supervised import plan_on_features
from fewlabel.tasks.classify.run import ClassifierRun

GOOD_ENOUGH = 0.85  # balanced accuracy at which later stages are not worth their time
_POOL_SECONDS = 175  # of the reference machine, for embedding every image of a run with a pool
_FEWEST_IN_POOL, _MOST_IN_POOL = 1000, 200_000
_LARGE = 448


def plan_classifier(run: ClassifierRun) -> Plan:
    """Plan the first method, any that are tried while the score is low, and the pool's."""
    method, pretrained = run.config.run.method, run.config.backbone.pretrained
    # Random weights give no features to probe, or to teach from.
    from_nothing = method in ("auto", "self-train") and not pretrained
    if method == "finetune" or from_nothing or (method == "auto" and run.config.optimizer.given):
        share = 0.4 if run.splits.unlabeled else 1
        stages = [FineTuning(run).plan(share * run.budget.seconds_left)]
    else:
        stages = [LinearProbe(run).plan()]
        if method == "auto":
            stages += _later_stages(run, stages[0])
    pool = _pool_stage(run, stages[0]) if run.splits.unlabeled else None
    return Plan(stages=tuple(stages), device=run.device, pool=pool, good_enough=GOOD_ENOUGH)


def _later_stages(run: ClassifierRun, first: Stage) -> list[Stage]:
    stages: list[Stage] = []
    count, seconds, probe = len(run.labels), run.budget.seconds_left, LinearProbe(run)
    if count < 20:  # too few to see whether anything helps
        return stages
    chooses_size = run.config.backbone.size is None and not run.chosen_backbone
    if chooses_size and run.typical_side >= 1.5 * _LARGE:
        closer = probe.stage(DINO, _LARGE, "The images may hold finer detail.")
        is_quick = run.budget.is_limited or probe.usual_seconds(DINO, _LARGE) <= STAGE_SECONDS
        if is_quick and first.seconds + closer.seconds <= 0.85 * seconds:
            stages.append(closer)
    if count >= 200 and np.median(run.labels.counts) >= 40:
        left = seconds - sum(stage.seconds for stage in (first, *stages))
        tuned = FineTuning(run).plan(left, "Frozen features may not suit these images.")
        assert tuned.schedule
        # Fewer passes do not catch up with a probe.
        if tuned.schedule.steps * tuned.schedule.batch_size >= 3 * count and tuned.seconds <= left:
            stages.append(tuned)
    return stages


def _pool_stage(run: ClassifierRun, first: Stage) -> Stage:
    """Take as many unlabeled images as the time allows, by default or by the budget."""
    splits, seconds = run.splits, run.budget.seconds_left
    embed, width = run.cost(first.backbone, first.size).embed, run.feature_width(first.backbone)
    on_pixels = run.config.run.method == "self-train" or first.method == "finetune"
    left = seconds - first.seconds
    if not run.budget.is_limited:
        usual = _POOL_SECONDS * run.typical_speed / (2 if on_pixels else 1)
        room = max(_FEWEST_IN_POOL, usual / embed - len(splits.train) - len(splits.scored))
    elif on_pixels:
        room = 0.35 * left * run.speed / embed
    else:  # some may be cached, so it is the deadline that ends their embedding
        room = seconds * max(run.speed, run.typical_speed) / embed
    most = min(FEATURE_BYTES / 2 / (4 * (width + 4 * len(run.classes))), _MOST_IN_POOL)
    images = int(min(len(splits.unlabeled), max(20, room), most))
    embedding = images * embed / run.speed
    if on_pixels:
        stage = plan_noisy_student(run, first, images, left - embedding)
        seconds = stage.seconds + embedding
    else:
        stage = plan_on_features(run, first, images)
        cascade = light_model_seconds(run, len(run.labels) + images)
        seconds = max(0, min(stage.seconds + embedding + cascade, left))
    settings = stage.settings | {"images": images}
    return stage.model_copy(update={"seconds": seconds, "settings": settings})
