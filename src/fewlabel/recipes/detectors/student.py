"""Distilling a detector: its boxes are all the labels that a smaller one needs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fewlabel.data.annotation import BACKGROUND
from fewlabel.data.splits import assign_folds
from fewlabel.errors import FewlabelError
from fewlabel.progress import listed, log
from fewlabel.recipes.costs import MOBILENET, Cost, known_cost
from fewlabel.recipes.detectors.course import BoxCourse
from fewlabel.recipes.detectors.coverage import (
    completed,
    coverage_of,
    partly_labeled_note,
    where_covered,
)
from fewlabel.recipes.detectors.run import FEWEST_TO_HOLD_OUT, DetectorRun
from fewlabel.recipes.detectors.teacher import blank_pages, labeled_pages
from fewlabel.recipes.detectors.yolo_start import is_yolo
from fewlabel.recipes.findings import Findings, against, headline, paired
from fewlabel.recipes.intake import Intake, Part
from fewlabel.recipes.learned import marks_of
from fewlabel.recipes.options import Options
from fewlabel.recipes.outcome import Outcome
from fewlabel.recipes.pool import Pool
from fewlabel.recipes.sides import side_of
from fewlabel.runtime.manifest import Score
from fewlabel.runtime.model import Model
from fewlabel.teaching.records import Distillation

_MOST_IMAGES = 1000  # or tiles
_FOLDS, _MOST_HELD = 10, 60
_TIMING_SECONDS = 5  # for both sides


def distill_detector(intake: Intake, options: Options, folder: Path, deadline: float) -> Outcome:
    _refuse_classifiers_options(options)
    teacher, classes = options.teacher, intake.classes
    if options.backbone is None and _is_tiny_yolo(teacher):
        log.warning(
            "The default student is larger than this model, and may be slower. For a faster one, "
            "give the model itself as --student, with a smaller --size."
        )
    options = options.model_copy(update={"method": "yolo" if is_yolo(options.backbone) else "auto"})
    run = DetectorRun(intake, options, folder, deadline - _TIMING_SECONDS)
    pool = run.pool_for(teacher, _MOST_IMAGES)
    if not (pool or intake.train):
        raise FewlabelError("there is no readable image to learn from, apart from the test images.")
    held = np.zeros(len(pool), bool) if run.judges else _held_out(pool, options.seed)
    unlabeled = [replace(sample, annotation=BACKGROUND) for sample in pool[held].samples]
    witnesses = run.judges or Part(unlabeled, pool[held].groups)

    job = replace(run.job, scored=len(witnesses) + len(intake.test), tested=True)
    covered = coverage_of(intake.train.samples + intake.val.samples, classes, len(classes))
    course = BoxCourse(job, labeled_pages(job, covered) + blank_pages(pool[~held], len(classes)))
    course.note_supplied("the teacher")
    told, old_tested = course.elder_finds(witnesses), course.elder_finds(intake.test)
    student = course.give(teacher)
    assert student

    if lacking := course.barely_shown(classes):
        log.warning(f"The images hold too few of these classes to teach them: {listed(lacking)}.")

    seen, agreed = student.find_unseen(witnesses) if witnesses else None, None
    if told and seen:
        told, seen = paired(told, seen)
        agreed = against(seen, told, teacher, classes)
    old, new = (told, seen) if run.judges else (None, None)
    judged = completed(new, agreed, covered, classes) if new and agreed else agreed
    if intake.test:
        old, new = old_tested, run.test(student)
        covered = coverage_of(intake.test.samples, classes, len(classes))
    old, new = (
        each and where_covered(each, covered, classes) for each in _fairly(old, new, teacher)
    )
    outcome = run.outcome(student, judged, new, partly_labeled_note(new, covered, len(classes)))

    model, timed = outcome.model, [page.sample for page in course.learned]
    old_score = (
        _score(old, teacher, classes, f"the teacher, on {run.images_scored}") if old else None
    )
    distillation = Distillation(
        teacher=side_of(teacher, course.elder_engine, timed, old_score),
        student=side_of(model, student.engine, timed, model.manifest.score if new else None),
        agreement=_score(agreed, model, classes, "against the teacher's boxes, on held-out images"),
    )
    return replace(outcome, distillation=distillation, pseudo_labels=course.pseudo_labels)


def _refuse_classifiers_options(options: Options) -> None:
    for name in ("temperature", "teacher_weight", "label_weight"):
        if getattr(options, name) is not None:
            raise FewlabelError(
                f"--{name.replace('_', '-')} is for classifiers. A detector's student learns the "
                "labels, and the teacher's boxes of the classes that they lack."
            )


def _is_tiny_yolo(model: Model) -> bool:
    return (
        is_yolo(model) and Cost.of(model.network).parameters < known_cost(MOBILENET, 224).parameters
    )


def _held_out(pool: Pool, seed: int) -> np.ndarray:
    if len(np.unique(pool.groups)) < FEWEST_TO_HOLD_OUT:
        return np.zeros(len(pool), bool)
    folds = max(_FOLDS, len(pool) // _MOST_HELD)
    fold_of = assign_folds(np.zeros(len(pool)), pool.groups, folds, seed)
    return fold_of == fold_of.max()


def _fairly(
    old: Findings | None, new: Findings | None, teacher: Model
) -> tuple[Findings | None, Findings | None]:
    """On the same images, and not on those that the teacher learned, which would flatter both."""
    if not (old and new):
        return None, None
    old, new = paired(old, new)
    fair = old.part[~np.isin(marks_of(old.samples), teacher.learned)].samples
    return old.among(fair), new.among(fair)


def _score(findings: Findings | None, model: Model, classes: list[str], source: str) -> Score:
    assert model.manifest.suppression
    threshold = model.manifest.suppression.threshold
    return headline(findings.measure(classes, threshold) if findings else None, source)
