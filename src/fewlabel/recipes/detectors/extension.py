"""Extending a detector: the old model supplies the classes that the new labels leave out."""

from dataclasses import replace

import numpy as np

from fewlabel.errors import FewlabelError
from fewlabel.progress import listed
from fewlabel.recipes.detectors.course import BoxCourse
from fewlabel.recipes.detectors.coverage import (
    Coverage,
    completed,
    coverage_of,
    partly_labeled_note,
    where_covered,
)
from fewlabel.recipes.detectors.job import Job
from fewlabel.recipes.detectors.run import DetectorRun
from fewlabel.recipes.detectors.teacher import Page, blank_pages, labeled_pages
from fewlabel.recipes.detectors.with_pool import ap_score, gain_in_ap
from fewlabel.recipes.detectors.yolo_start import is_yolo
from fewlabel.recipes.findings import Findings, against, find_all, paired, uncompiled
from fewlabel.recipes.learned import marks_of
from fewlabel.recipes.outcome import Outcome
from fewlabel.runtime.manifest import DenseDetector
from fewlabel.runtime.model import Model
from fewlabel.teaching.records import ClassChange, Extension, PoolUse


def extend_detector(run: DetectorRun) -> Outcome:
    intake, classes, old = run.intake, run.intake.classes, run.options.extend
    known = len(old.manifest.classes)
    labeled = {label for sample in intake.train.samples for label in sample.labels}
    if classes[known:] and labeled.isdisjoint(classes[known:]):
        raise FewlabelError(
            f"no training image has a box of the new classes: {listed(classes[known:])}."
        )
    covered = coverage_of(intake.train.samples + intake.val.samples, classes, known)
    job, pages = _starting_from(old, run.job), labeled_pages(run.job, covered)
    # In a random order, and before the pool: a budget may cut the list short.
    pages = [pages[row] for row in np.random.default_rng(run.options.seed).permutation(len(pages))]
    pool = blank_pages(run.pool_for(old), len(classes)) if intake.unlabeled else []
    # A first student supplies the new classes in the images that do not label them.
    course = BoxCourse(job, pages + pool, rounds=2 if _lack_new(pages + pool, known) else 1)
    course.note_supplied("the old model")
    old_judged, old_tested = course.elder_finds(run.judges), course.elder_finds(intake.test)
    fitted = course.give(old)
    assert fitted

    judged, tested = run.judge(fitted), run.test(fitted)
    before, after = (old_tested, tested) if tested else (old_judged, judged)
    if judged and old_judged:  # one threshold serves the old classes too
        old_judged, judged = paired(old_judged, judged)
        judged = completed(judged, against(judged, old_judged, old, classes), covered, classes)
    use = None
    if intake.unlabeled:
        # That first student is the labels-only model, if it lacked nothing but the pool.
        is_fair = _lack_new(pool, known) and not _lack_new(pages, known)
        use = _pool_use(run, course, pool, course.first_student if is_fair else None, judged)
    shown, scores = None, _Scores(classes)
    if before and after:
        before, after = paired(before, after)
        covered = coverage_of(intake.test.samples, classes, known) if tested else covered
        covered = _without_learned(covered, after, old)
        shown = where_covered(after, covered, classes)
        scores.measure(where_covered(before, covered, classes), shown)
        scores.agree(against(after, before, old, classes))

    outcome = run.outcome(fitted, judged, shown, partly_labeled_note(shown, covered, len(classes)))
    examples = course.examples
    extension = Extension(
        metric="AP50",
        source=scores.source(run.images_scored),
        classes=tuple(
            ClassChange(
                name=name,
                old=scores.old.get(name) if class_id < known else None,
                new=scores.new.get(name),
                examples=examples[name],
            )
            for class_id, name in enumerate(classes)
        ),
        unprotected=tuple(course.barely_shown(classes[:known])),
    )
    model = replace(outcome.model, learned=old.learned)
    return replace(
        outcome, model=model, pool=use, pseudo_labels=course.pseudo_labels, extension=extension
    )


def _starting_from(old: Model, job: Job) -> Job:
    """The old network goes on, unless the options ask for another or it cannot be trained."""
    options = job.options
    if options.backbone is not None:
        return job
    if is_yolo(old):
        return replace(job, options=options.model_copy(update={"method": "yolo", "backbone": old}))
    as_it_was = options.pretrained and options.normalize == "backbone" and options.method != "yolo"
    rebuilt = isinstance(old.network.architecture, DenseDetector) and old.network.graph is None
    return replace(job, start=old) if as_it_was and rebuilt else job


def _lack_new(pages: list[Page], known: int) -> bool:
    """Return whether some image to learn from has no labels for the new classes."""
    return any(max(page.missing, default=0) >= known and not page.spare for page in pages)


def _pool_use(
    run: DetectorRun,
    course: BoxCourse,
    pool: list[Page],
    labels_only: Model | None,
    judged: Findings | None,
) -> PoolUse:
    """Compare with the labels-only model. The old model's boxes complete the truths of `judged`."""
    job, before = run.job, None
    if labels_only and judged:
        engine = uncompiled(labels_only, run.options, job.device)
        before, judged = paired(find_all(labels_only, engine, judged.part, job.deadline), judged)
        before = replace(before, truths=judged.truths)
    names = {page.sample.name for page in pool}
    learned = [page for page in course.learned if page.sample.name in names]
    source = "held-out images, with the old model's boxes for the classes that are not labeled"
    return PoolUse(
        offered=len(run.intake.unlabeled),
        used=len(learned),
        taught=sum(bool(page.given) for page in learned),
        labels_only=ap_score(before, job.classes, source),
        with_pool=ap_score(judged, job.classes, source),
        evidence=gain_in_ap(before, judged, job.classes),
        kept=True,
        extends=True,
    )


def _without_learned(covered: Coverage, findings: Findings, old: Model) -> Coverage:
    """An image that the old model learned gives no score for the old classes."""
    learned = np.isin(marks_of(findings.samples), old.learned)
    old_ids = frozenset(range(len(old.manifest.classes)))
    return {
        sample.name: covered[sample.name] - old_ids if spoiled else covered[sample.name]
        for sample, spoiled in zip(findings.samples, learned, strict=True)
    }


class _Scores:
    """Each class's AP50: on true labels, or for want of them against the old model's boxes."""

    def __init__(self, classes: list[str]) -> None:
        self._classes = classes
        self.old: dict[str, float] = {}
        self.new: dict[str, float] = {}
        self._agreed: list[str] = []

    def measure(self, before: Findings, after: Findings) -> None:
        self.old, self.new = self._ap50s(before), self._ap50s(after)

    def agree(self, findings: Findings) -> None:
        agreements = self._ap50s(findings)
        self._agreed = [name for name in agreements if name not in self.new]
        self.new = agreements | self.new

    def source(self, images: str) -> str:
        if not self.new:
            return "with no image held out to score"
        if not self._agreed:
            return f"on {images}"
        return (
            f"on {images}; for want of labels, that of {listed(self._agreed)} "
            "is agreement with the old model"
        )

    def _ap50s(self, findings: Findings) -> dict[str, float]:
        figures = findings.measure(self._classes, threshold=1).classes
        return {each.name: each.ap50 for each in figures if each.ap50 is not None}
