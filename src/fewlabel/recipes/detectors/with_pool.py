"""Self-training: a detector's boxes on the pool teach its successor, if the labels allow."""

import time
from dataclasses import replace

from fewlabel.detect.metrics import ap_with_weights
from fewlabel.progress import log
from fewlabel.recipes.detectors.course import BoxCourse
from fewlabel.recipes.detectors.job import Method
from fewlabel.recipes.detectors.run import DetectorRun, Fitted
from fewlabel.recipes.detectors.teacher import affordable, blank_pages
from fewlabel.recipes.findings import Findings, headline, paired
from fewlabel.recipes.outcome import Outcome
from fewlabel.recipes.plan import duration
from fewlabel.recipes.pool import draw_pool
from fewlabel.runtime.manifest import Score
from fewlabel.teaching.evidence import Evidence, weigh
from fewlabel.teaching.records import PoolUse

MOST_IMAGES = 400  # or tiles
_ROUNDS = {"self-train": 2}
# The time that a round takes, as a multiple of the labels-only model's.
_LEAST_ROUND, _CAREFUL_ROUND = 0.7, 1.5


def learn_from_pool(run: DetectorRun, method: Method) -> Outcome:
    """The labels-only model comes first and has all of a budget, just as without a pool."""
    intake, options, job, started = run.intake, run.options, run.job, time.monotonic()
    alone = Fitted(method, job)
    judged, tested = run.judge(alone), run.test(alone)
    labels_only = run.outcome(alone, judged, tested or judged)
    took = time.monotonic() - started
    if job.seconds_left < _LEAST_ROUND * took:
        log.warning("The budget left no time for the unlabeled images.")
        return labels_only

    pool = draw_pool(intake, MOST_IMAGES, options.seed).apart_from(run.spare)
    pool = affordable(pool, alone.first, MOST_IMAGES)
    rounds = options.rounds or _ROUNDS.get(options.method, 1)
    rounds = max(1, int(min(rounds, job.seconds_left / (_CAREFUL_ROUND * took))))
    careful = options.method != "pseudo-label" and job.seconds_left > _CAREFUL_ROUND * took
    seconds = min(job.seconds_left, rounds * (_CAREFUL_ROUND if careful else 1) * took)
    log.info(f"Teaching a student with {len(pool):,} unlabeled images; about {duration(seconds)}.")
    course = BoxCourse(job, blank_pages(pool, len(job.classes)), method, rounds, careful)

    outcome, with_pool, evidence, kept = labels_only, None, None, False
    if student := course.give(alone.first):
        rejudged, with_pool = run.judge(student), run.test(student)
        evidence = _weighed(judged, rejudged, job.classes)
        if kept := not (evidence and evidence.is_against):
            # A student is surer than its teacher, so the usual threshold would be too low for it.
            judging = rejudged or student.find(intake.train)
            outcome = run.outcome(student, judging, with_pool or rejudged)
        if tested:
            evidence = _weighed(tested, with_pool, job.classes)
        with_pool = with_pool or rejudged
    shown, source = tested or judged, run.source(alone)
    if shown and with_pool:
        shown, with_pool = paired(shown, with_pool)
    use = PoolUse(
        offered=len(intake.unlabeled),
        used=len(course.learned) or len(pool),
        taught=sum(bool(page.given) for page in course.learned),
        labels_only=_ap(shown, job.classes, source),
        with_pool=_ap(with_pool, job.classes, source),
        evidence=evidence,
        kept=kept,
    )
    return replace(outcome, pool=use, pseudo_labels=course.pseudo_labels)


def _weighed(old: Findings | None, new: Findings | None, classes: list[str]) -> Evidence | None:
    if not (old and new):
        return None
    old, new = paired(old, new)
    before, after = (ap_with_weights(f.truths, f.found, classes, f.cap) for f in (old, new))
    return weigh(lambda weights: after(weights) - before(weights), old.groups)


def _ap(findings: Findings | None, classes: list[str], source: str) -> Score:
    metrics = findings.measure(classes, threshold=1) if findings else None
    score = headline(metrics, source)
    value = metrics.ap if metrics and score.value is not None else None
    return Score(metric="AP", value=value, interval=None, images=score.images, source=source)
