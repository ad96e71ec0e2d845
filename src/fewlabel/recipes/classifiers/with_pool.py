"""A classifier learns from the pool, and is kept unless the evidence is against it."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from fewlabel.classify.labels import Labels
from fewlabel.classify.probe import fit_probe
from fewlabel.classify.spreading import PseudoLabeling, Spreading, Targets
from fewlabel.classify.weighting import parts_of
from fewlabel.progress import log
from fewlabel.recipes.classifiers.candidate import Candidate
from fewlabel.recipes.classifiers.judging import Judge, evidence_of, paired
from fewlabel.recipes.costs import Cost
from fewlabel.recipes.outcome import PseudoLabel
from fewlabel.recipes.plan import Stage
from fewlabel.recipes.pool import Pool, draw_pool
from fewlabel.runtime.head import Head
from fewlabel.teaching.records import PoolUse
from fewlabel.teaching.rounds import last_round

_MOST_IN_FOLDS = 4000  # of the pool, so that scoring does not take five times the work
_PLENTY = 300  # held-out images, which can tell even a small loss


@dataclass(frozen=True)
class Taught:
    """There are no `targets` where the teacher had nothing to teach."""

    teacher: Candidate
    pool: Pool
    student: Candidate | None = None
    targets: Targets | None = None

    @property
    def pseudo_labels(self) -> tuple[PseudoLabel, ...]:
        if self.targets is None:
            return ()
        ids, confidences = self.targets.probabilities.argmax(1), self.targets.confidences
        return tuple(
            PseudoLabel(self.pool.samples[row], int(ids[row]), float(confidences[row]))
            for row in np.flatnonzero(self.targets.taught)
        )


def learn_from_pool(judge: Judge, teacher: Candidate) -> tuple[Candidate, PoolUse, Taught]:
    """The model to keep, and the account of it."""
    workshop, classes = judge.workshop, judge.intake.classes
    stage = workshop.plan.pool
    assert stage
    # Where a probe on larger images won, the same time holds fewer of them.
    share = 1 if stage.schedule or teacher.is_tuned else (stage.size / teacher.stage.size) ** 2
    pool = draw_pool(
        judge.intake, math.ceil(share * stage.settings["images"]), workshop.options.seed
    )
    if not pool:
        taught = Taught(teacher, pool)
    elif stage.schedule or teacher.is_tuned:
        from fewlabel.recipes.classifiers.noisy_student import NoisyStudent

        course = NoisyStudent.begin(judge, stage, teacher, pool)
        taught = Taught(
            teacher, course.pool, *last_round(course, course.first_teacher, course.rounds)
        )
    else:
        taught = _on_features(judge, stage, teacher, pool)

    teacher, student, kept = taught.teacher, taught.student if taught.targets else None, False
    if student:
        old, new = paired(judge.for_choosing(teacher), judge.for_choosing(student))
        evidence = evidence_of(old, new, classes)
        if evidence:
            kept = not (evidence.is_against or (evidence.gain < 0 and len(new.part) >= _PLENTY))
        else:
            kept = not (student.is_tuned and judge.is_wrecked(student, teacher))
        judge.chose |= evidence is not None
    student = student or teacher
    (old, old_source), (new, new_source) = judge.for_scoring(teacher), judge.for_scoring(student)
    old, new = paired(old, new)
    use = PoolUse(
        offered=len(judge.intake.unlabeled),
        used=len(taught.pool),
        taught=int(taught.targets.taught.sum()) if taught.targets else 0,
        labels_only=old.score(classes, old_source)[1],
        with_pool=new.score(classes, new_source)[1],
        evidence=evidence_of(old, new, classes) if taught.targets else None,
        kept=kept,
    )
    return student if kept else teacher, use, taught


def _on_features(judge: Judge, stage: Stage, teacher: Candidate, pool: Pool) -> Taught:
    """Each fold repeats all of it, without the fold's images and their groups."""
    workshop, features = judge.workshop, teacher.features
    assert features is not None
    options, labels, network = (
        workshop.options,
        judge.labels[teacher.rows],
        teacher.embedder.network,
    )
    scoring = (len(judge.test) or len(judge.val)) * Cost.of(network).embed / workshop.plan.speed
    now = time.monotonic()
    until = workshop.deadline - min(scoring, (workshop.deadline - now) / 3) - stage.settings["fit"]
    unlabeled = teacher.embedder.embed(pool.samples, until)
    if len(unlabeled) < len(pool):
        log.info(f"The budget had room for {len(unlabeled):,} of the unlabeled images.")
    pool, parts = pool[: len(unlabeled)], parts_of(network.towers)
    kind = Spreading if stage.method == "spread" else PseudoLabeling

    def rounds(
        head: Head, features: np.ndarray, labels: Labels, unlabeled: np.ndarray
    ) -> tuple[Head, Targets | None]:
        course = kind(features, labels, unlabeled, parts, options.head, options.seed)
        if options.head == "hidden":  # on few labels, a linear head is the better teacher
            head = fit_probe(features, labels, parts, "linear", options.seed).head
        return last_round(course, head, int(stage.settings["rounds"]))

    head, targets = rounds(teacher.head, features, labels, unlabeled)
    if targets is None:
        return Taught(teacher, pool)
    before, after = np.full((2, len(labels), labels.classes), np.nan, np.float32)
    folds = 0 if judge.val else judge.folds_for(teacher)
    for learned, scored in labels.splits(options.seed)[:folds]:
        apart = np.flatnonzero(~np.isin(pool.groups, labels.groups[~learned]))[:_MOST_IN_FOLDS]
        known = features[learned], labels[learned]
        first = fit_probe(*known, parts, options.head, options.seed).head
        last = rounds(first, *known, unlabeled[apart])[0] if len(apart) else first
        before[scored], after[scored] = (each.logits(features[scored]) for each in (first, last))
        if time.monotonic() > workshop.deadline:
            break
    student = replace(teacher, stage=stage, head=head, out_of_fold=None, cross_validated=after)
    if folds:
        teacher = replace(teacher, cross_validated=before)
    return Taught(teacher, pool, student, targets)
