"""Self-training: a detector's boxes on the pool teach its successor, if the labels allow."""

import time
from dataclasses import replace

from fewlabel.detect.metrics import ap_with_weights
from fewlabel.progress import log
from fewlabel.recipes.detectors.course import BoxCourse
from fewlabel.recipes.detectors.fitted import Fitted
from fewlabel.recipes.detectors.run import MOST_IN_POOL, DetectorRun
from fewlabel.recipes.detectors.teacher import blank_pages
from fewlabel.recipes.findings import Findings, headline, paired
from fewlabel.recipes.outcome import Outcome
from fewlabel.recipes.plan import duration
from fewlabel.runtime.manifest import Score
from fewlabel.teaching.evidence import Evidence, weigh
from fewlabel.teaching.records import PoolUse

_ROUNDS = {"self-train": 2}
# The time that a round takes, as a multiple of the labels-only model's.
_LEAST_ROUND, _CAREFUL_ROUND = 0.7, 1.5


def learn_from_pool(run: DetectorRun, alone: Fitted) -> Outcome:
    """The labels-only model comes first and has all of a budget, just as without a pool."""
    intake, options, job, started = run.intake, run.options, run.job, time.monotonic()
    rounds = options.rounds or _ROUNDS.get(options.method, 1)
    careful = options.method != "pseudo-label"
    more = duration(_seconds(rounds, careful, alone.plan.stages[0].seconds)) + " more"
    log.info(
        f"  Then a student, on up to {min(len(intake.unlabeled), MOST_IN_POOL):,} unlabeled "
        f"images; {'for what is left of the budget' if options.budget else more}."
    )
    judged, tested = run.judge(alone), run.test(alone)
    labels_only = run.outcome(alone, judged, tested or judged)
    took = time.monotonic() - started
    if job.seconds_left < _LEAST_ROUND * took:
        log.warning("The budget left no time for the unlabeled images.")
        return labels_only

    pool = run.pool_for(alone.first)
    rounds = max(1, int(min(rounds, job.seconds_left / (_CAREFUL_ROUND * took))))
    careful = careful and job.seconds_left > _CAREFUL_ROUND * took
    seconds = min(job.seconds_left, _seconds(rounds, careful, took))
    log.info(f"Teaching a student with {len(pool):,} unlabeled images; about {duration(seconds)}.")
    course = BoxCourse(job, blank_pages(pool, len(job.classes)), alone.method, rounds, careful)

    outcome, with_pool, evidence, kept = labels_only, None, None, False
    if student := course.give(alone.first):
        rejudged, with_pool = run.judge(student), run.test(student)
        evidence = gain_in_ap(judged, rejudged, job.classes)
        if kept := not (evidence and evidence.is_against):
            # A student is surer than its teacher, so the usual threshold would be too low for it.
            judging = rejudged or student.find(intake.train)
            outcome = run.outcome(student, judging, with_pool or rejudged)
        if tested:
            evidence = gain_in_ap(tested, with_pool, job.classes)
        with_pool = with_pool or rejudged
    shown, source = tested or judged, run.source(alone)
    if shown and with_pool:
        shown, with_pool = paired(shown, with_pool)
    use = PoolUse(
        offered=len(intake.unlabeled),
        used=len(course.learned) or len(pool),
        taught=sum(bool(page.given) for page in course.learned),
        labels_only=ap_score(shown, job.classes, source),
        with_pool=ap_score(with_pool, job.classes, source),
        evidence=evidence,
        kept=kept,
    )
    return replace(outcome, pool=use, pseudo_labels=course.pseudo_labels)


def _seconds(rounds: int, careful: bool, labels_only: float) -> float:
    return rounds * (_CAREFUL_ROUND if careful else 1) * labels_only


def gain_in_ap(old: Findings | None, new: Findings | None, classes: list[str]) -> Evidence | None:
    if not (old and new):
        return None
    old, new = paired(old, new)
    before, after = (ap_with_weights(f.truths, f.found, classes, f.cap) for f in (old, new))
    return weigh(lambda weights: after(weights) - before(weights), old.groups)


def ap_score(findings: Findings | None, classes: list[str], source: str) -> Score:
    metrics = findings.measure(classes, threshold=1) if findings else None
    score = headline(metrics, source)
    value = metrics.ap if metrics and score.value is not None else None
    return Score(metric="AP", value=value, interval=None, images=score.images, source=source)
