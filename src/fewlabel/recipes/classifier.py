"""From data and options to a scored classifier."""

import math
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fewlabel.backbones.request import load_backbone
from fewlabel.classify.labels import FOLDS, interleaved
from fewlabel.classify.metrics import FEWEST_IMAGES, ClassifierMetrics, headline, measure
from fewlabel.classify.probe import cross_validate
from fewlabel.classify.weighting import parts_of
from fewlabel.devices import choose_device
from fewlabel.errors import FewlabelError
from fewlabel.progress import log
from fewlabel.recipes.backbone_choice import backbone_request
from fewlabel.recipes.intake import Intake, Part
from fewlabel.recipes.options import Options
from fewlabel.recipes.outcome import Outcome
from fewlabel.recipes.plan import GOOD_ENOUGH, Plan, Stage
from fewlabel.recipes.planner import Planner
from fewlabel.recipes.runs import stored_plan
from fewlabel.recipes.stages import Candidate, Workshop
from fewlabel.runtime.manifest import Manifest
from fewlabel.runtime.model import Model
from fewlabel.runtime.network import Network

_FEWEST_TO_HOLD_OUT = 100
_MOST_TO_CROSS_VALIDATE = 4000  # past it, one fold gives as narrow an interval as is needed
_MOST_JUDGES = 500  # validation images that choose between models
_FEWEST_SCORED = 50  # even when the budget has run out


def train_classifier(intake: Intake, options: Options, folder: Path, deadline: float) -> Outcome:
    """`folder` keeps what a second run needs to go on where this one stopped."""
    device = choose_device(options.device)
    request = backbone_request(options, intake.train.samples, intake.window)
    own = load_backbone(request, intake.window) if options.backbone is not None else None
    planner = Planner(intake, options, own, device, deadline - time.monotonic())
    plan = stored_plan(folder, planner.plan)
    log.info(str(plan))

    def network_for(stage: Stage) -> Network:
        asked = replace(request, backbone=stage.backbone, size=stage.size)
        return own or load_backbone(asked, intake.window)

    run = _Run(Workshop(intake, options, plan, folder, deadline))
    best = run.carry_out(plan.stages[0], network_for(plan.stages[0]))
    for stage in plan.stages[1:]:
        if run.is_good_enough(best) or time.monotonic() + stage.seconds / 2 > deadline:
            break
        log.info(f"Trying: {stage}.")
        best = run.better_of(best, stage, network_for(stage))
    metrics, source = run.score(best)
    network = best.embedder.network
    manifest = Manifest(
        task="classify",
        classes=tuple(intake.classes),
        architecture=network.architecture,
        preprocessing=network.preprocessing,
        precision=options.prediction_precision,
        training=_history(best, plan, options),
        score=headline(metrics, source),
    )
    return Outcome(Model(manifest, network, best.head), metrics)


def _history(best: Candidate, plan: Plan, options: Options) -> dict[str, object]:
    return {
        "method": best.stage.method,
        "backbone": best.stage.backbone,
        "why": best.stage.why,
        "images": best.images,
        "engine": best.embedder.engine.name,
        "options": options.as_history(),
        "plan": plan.model_dump(mode="json"),
        "losses": [round(loss, 4) for loss in best.losses[:: 1 + len(best.losses) // 200]],
    }


@dataclass
class _Run:
    """The choices between candidates, and the score that owns up to them."""

    workshop: Workshop
    chose: bool = False

    def __post_init__(self) -> None:
        self.intake, self.labels = self.workshop.intake, self.workshop.labels
        self.rows = np.arange(len(self.labels))
        folds, groups = self.labels.folds(self.workshop.options.seed), self.labels.groups
        # What a fine-tune leaves out when it has no validation split to be judged on.
        unfit = ~self.labels.learnable(folds) | self.intake.spoiled
        self.held = (folds == 0) & ~np.isin(groups, groups[unfit])
        self.val, self.test = (
            part if len(part) >= FEWEST_IMAGES else part[:0]
            for part in (self.intake.val, self.intake.test)
        )

    def carry_out(self, stage: Stage, network: Network, compared: bool = False) -> Candidate:
        workshop = self.workshop
        if stage.method == "probe":
            return workshop.probe(stage, network, self.rows)
        pretrained = workshop.options.pretrained
        plenty = len(self.rows) >= _FEWEST_TO_HOLD_OUT or not pretrained
        needs_judge = not self.val and (compared or not self.test)
        holds_out = needs_judge and plenty and self.held.sum() >= FEWEST_IMAGES
        rows = self.rows[~self.held] if holds_out else self.rows
        start = workshop.probe(stage, network, rows, share=0.35) if pretrained else None
        tuned = workshop.finetune(stage, network, rows, start)
        if start and needs_judge and not holds_out and self._fit(tuned) < self._fit(start) - 0.1:
            log.warning("The fine-tune fits even its own images worse than its probe. Lower --lr.")
            return replace(tuned, features=None)  # so that it is not given that probe's score
        return tuned

    def _fit(self, candidate: Candidate) -> float:
        guesses = candidate.guesses(self.intake.train, self.workshop.deadline, _FEWEST_SCORED)
        return _balanced(self.labels.ids[: len(guesses)], guesses)

    def is_good_enough(self, candidate: Candidate) -> bool:
        guesses = self._unseen_guesses(candidate)
        known = guesses >= 0
        return not known.any() or _balanced(self.labels.ids[known], guesses[known]) >= GOOD_ENOUGH

    def better_of(self, best: Candidate, stage: Stage, network: Network) -> Candidate:
        """The newcomer must win by more than chance would give it."""
        try:
            rival = self.carry_out(stage, network, compared=True)
        except FewlabelError as error:
            log.warning(f"Given up: {error}")
            return best
        if val := self.val:
            val = val[interleaved(val.ids(self.intake.classes), 0)[:_MOST_JUDGES]]
            truths, old, new = val.ids(self.intake.classes), best.guesses(val), rival.guesses(val)
        else:
            old, new = self._unseen_guesses(best), self._unseen_guesses(rival)
            both = (old >= 0) & (new >= 0)
            truths, old, new = self.labels.ids[both], old[both], new[both]
        if not len(truths):
            return best
        self.chose = True
        weights = 1 / np.bincount(truths)[truths]
        gains = weights * ((new == truths).astype(int) - (old == truths))
        wins = gains.sum() > np.sqrt((gains**2).sum())
        figures = f"{_balanced(truths, new):.1%} against {_balanced(truths, old):.1%}"
        log.info(f"{'Kept' if wins else 'Not kept'}: it scores {figures} on held-out images.")
        return rival if wins else best

    def score(self, best: Candidate) -> tuple[ClassifierMetrics | None, str]:
        intake, options = self.intake, self.workshop.options
        owning_up = ", which also chose the method" * self.chose
        if self.test:
            return self._score_on(best, self.test, "the test images")
        if self.val:
            return self._score_on(best, self.val, f"the validation images{owning_up}")
        if best.images < len(self.rows) and best.stage.method == "finetune":
            return self._score_on(best, intake.train[self.held], f"a held-out fifth{owning_up}")
        if best.features is None:
            return None, "no image was held out"
        labels = self.labels[best.rows]
        hurried = self.workshop.deadline - time.monotonic() < FOLDS * best.fit_seconds
        folds = 1 if len(labels) > _MOST_TO_CROSS_VALIDATE or hurried else FOLDS
        parts = parts_of(best.embedder.network.towers)
        guesses = cross_validate(best.features, labels, parts, options.head, options.seed, folds)
        how = f"{FOLDS}-fold cross-validation" if folds > 1 else "a held-out fifth"
        of_what = "probes like this one"
        if best.stage.method == "finetune":
            of_what = "the probe that this model started from"
        source = f"{of_what}, by {how}{owning_up}"
        if not (known := (guesses >= 0) & ~intake.spoiled[best.rows]).any():
            return None, source
        return measure(
            labels.ids[known], guesses[known], labels.groups[known], intake.classes
        ), source

    def _score_on(self, best: Candidate, part: Part, name: str) -> tuple[ClassifierMetrics, str]:
        deadline, classes = self.workshop.deadline, self.intake.classes
        if deadline < math.inf:
            part = part[interleaved(part.ids(classes), self.workshop.options.seed)]
        guesses = best.guesses(part, deadline, _FEWEST_SCORED)
        if len(guesses) < len(part):
            part, name = part[: len(guesses)], f"{name}, as many as the budget allowed"
        return measure(part.ids(classes), guesses, part.groups, classes), f"this model, on {name}"

    def _unseen_guesses(self, candidate: Candidate) -> np.ndarray:
        """A class for each training image from a model that did not learn it; else -1."""
        guesses = np.full(len(self.rows), -1)
        if candidate.out_of_fold is not None:
            known = ~np.isnan(candidate.out_of_fold[:, 0])
            guesses[candidate.rows[known]] = candidate.out_of_fold[known].argmax(1)
        elif candidate.images < len(self.rows):
            guesses[self.held] = candidate.guesses(self.intake.train[self.held])
        guesses[self.intake.spoiled] = -1
        return guesses


def _balanced(truths: np.ndarray, guesses: np.ndarray) -> float:
    return float(np.average(truths == guesses, weights=1 / np.bincount(truths)[truths]))
