"""From data and options to a scored classifier."""

import time
from dataclasses import replace
from pathlib import Path

from fewlabel.backbones.request import load_backbone
from fewlabel.classify.caution import exemplar_rows
from fewlabel.devices import choose_device
from fewlabel.errors import FewlabelError
from fewlabel.progress import log
from fewlabel.recipes.backbone_choice import backbone_request
from fewlabel.recipes.classifiers.candidate import Candidate
from fewlabel.recipes.classifiers.cautions import (
    MOST_MEASURED,
    SET_THRESHOLD,
    Familiar,
    recall_by_id,
    sharpened,
    sharpness_of,
    with_caution,
    with_sharpness,
)
from fewlabel.recipes.classifiers.judging import (
    FEWEST_SCORED,
    Judge,
    balanced_accuracy,
    evidence_of,
    paired,
)
from fewlabel.recipes.classifiers.planner import Planner
from fewlabel.recipes.classifiers.stages import Workshop
from fewlabel.recipes.classifiers.with_pool import learn_from_pool
from fewlabel.recipes.intake import Intake
from fewlabel.recipes.options import Options
from fewlabel.recipes.outcome import Embedded, Guesses, Outcome
from fewlabel.recipes.plan import GOOD_ENOUGH, Stage
from fewlabel.recipes.runs import stored_plan
from fewlabel.runtime.network import Network

_FEWEST_TO_HOLD_OUT = 100


def train_classifier(intake: Intake, options: Options, folder: Path, deadline: float) -> Outcome:
    """`folder` keeps what a second run needs to go on where this one stopped."""
    recall = recall_by_id(options.recall, intake.classes)
    device = choose_device(options.device)
    request = backbone_request(options, intake.train.samples, intake.window)
    own = load_backbone(request, intake.window) if options.backbone is not None else None
    planner = Planner(intake, options, own, device, deadline - time.monotonic())
    plan = stored_plan(folder, planner.plan)
    log.info(str(plan))

    def network_for(stage: Stage) -> Network:
        asked = replace(request, backbone=stage.backbone, size=stage.size)
        return own or load_backbone(asked, intake.window)

    judge = Judge(Workshop(intake, options, plan, folder, deadline))
    best = _carry_out(judge, plan.stages[0], network_for(plan.stages[0]))
    for stage in plan.stages[1:]:
        if _is_good_enough(judge, best) or time.monotonic() + stage.seconds / 2 > deadline:
            break
        log.info(f"Trying: {stage}.")
        best = _better_of(judge, best, stage, network_for(stage))
    embedded = best.features is not None and Embedded(
        intake.train[best.rows], best.features, best.embedder.network.towers
    )
    pool, taught = None, None
    if plan.pool:
        best, pool, taught = learn_from_pool(judge, best)
    outcome = _finished(judge, best, recall)
    return replace(
        outcome,
        embedded=embedded or None,
        pool=pool,
        pseudo_labels=taught.pseudo_labels if taught else (),
    )


def _carry_out(judge: Judge, stage: Stage, network: Network, compared: bool = False) -> Candidate:
    workshop = judge.workshop
    if stage.method == "probe":
        return workshop.probe(stage, network, judge.rows)
    options = workshop.options
    chooses = compared or bool(workshop.plan.pool or options.recall)
    needs_judge = not judge.val and (chooses or not judge.test)
    plenty = len(judge.rows) >= _FEWEST_TO_HOLD_OUT or not options.pretrained
    holds_out = needs_judge and (plenty or chooses) and judge.can_hold_out
    rows = judge.rows[~judge.held] if holds_out else judge.rows
    start = workshop.probe(stage, network, rows, share=0.35) if options.pretrained else None
    tuned = workshop.finetune(stage, network, rows, start)
    if not (start and judge.is_wrecked(tuned, start)):
        return tuned
    assert stage.schedule
    worse = "The fine-tune fits even its own images worse than its probe"
    advice = f"Try more --epochs, or an --lr under {stage.schedule.lr:g}."
    if options.finetune_settings:  # it is the one that the user asked for
        log.warning(f"{worse}. {advice}")
        return replace(tuned, features=None)  # so that it is not given that probe's score
    log.warning(f"{worse}, so the probe is kept. {advice}")
    probe = {"method": "probe", "schedule": None, "why": "Fine-tuning made it worse."}
    return replace(start, stage=stage.model_copy(update=probe))


def _is_good_enough(judge: Judge, candidate: Candidate) -> bool:
    guesses = judge.unseen(candidate)
    return not guesses.part or balanced_accuracy(guesses, judge.intake.classes) >= GOOD_ENOUGH


def _better_of(judge: Judge, best: Candidate, stage: Stage, network: Network) -> Candidate:
    """The newcomer must win by more than chance would give it."""
    try:
        rival = _carry_out(judge, stage, network, compared=True)
    except FewlabelError as error:
        log.warning(f"Given up: {error}")
        return best
    classes = judge.intake.classes
    old, new = paired(judge.for_choosing(best), judge.for_choosing(rival))
    if not (evidence := evidence_of(old, new, classes)):
        return best
    judge.chose = True
    wins = evidence.is_for
    figures = " against ".join(f"{balanced_accuracy(each, classes):.1%}" for each in (new, old))
    log.info(f"{'Kept' if wins else 'Not kept'}: it scores {figures} on held-out images.")
    return rival if wins else best


def _finished(judge: Judge, best: Candidate, recall: dict[int, float]) -> Outcome:
    """Calibrated on held-out answers, cautious, and scored."""
    options, classes = judge.workshop.options, judge.intake.classes
    is_calibrated = best.out_of_fold is not None and options.head == "linear"
    held = judge.unseen(best) if is_calibrated else judge.for_choosing(best)
    sharpness = 1 if is_calibrated else sharpness_of(held, classes)
    held = with_sharpness(held, sharpness)
    learned = judge.rows[~(judge.held & best.holds_out)] if best.is_tuned else best.rows
    model = best.as_model(classes, judge.workshop.plan, options, len(learned))
    model = replace(model, head=sharpened(best.head, sharpness))
    familiar = _familiar(judge, best, held)
    truths = held.labels(classes)
    model = with_caution(model, familiar, held.probabilities, truths, recall, options.seed)

    scored, source = judge.for_scoring(best)
    scored = with_sharpness(scored, sharpness)
    if recall and paired(held, scored)[0].part:
        source += SET_THRESHOLD
    metrics, score = scored.score(classes, source, model.manifest.caution)
    return Outcome(model.with_manifest(score=score), metrics, scored if metrics else None)


def _familiar(judge: Judge, best: Candidate, held: Guesses) -> Familiar:
    labels = judge.labels[best.rows]
    if not best.is_tuned:
        assert best.features is not None
        return Familiar(best.features, labels, best.weighting)
    rows = exemplar_rows(labels, judge.workshop.options.seed)
    samples, deadline = judge.intake.train[best.rows[rows]].samples, judge.workshop.deadline
    features = best.embedder.embed(samples, deadline, FEWEST_SCORED)
    new = best.embedder.embed(held.part.samples[:MOST_MEASURED])
    return Familiar(features, labels[rows[: len(features)]], new=new)
