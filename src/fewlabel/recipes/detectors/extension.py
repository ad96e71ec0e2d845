"""Extending a detector: the old model supplies the classes that the new labels leave out."""

from dataclasses import replace

import numpy as np

from fewlabel.errors import FewlabelError
from fewlabel.progress import listed, log
from fewlabel.recipes.detectors.course import BoxCourse
from fewlabel.recipes.detectors.coverage import Coverage, completed, coverage_of, where_covered
from fewlabel.recipes.detectors.job import Job
from fewlabel.recipes.detectors.run import DetectorRun
from fewlabel.recipes.detectors.teacher import Page, blank_pages
from fewlabel.recipes.detectors.yolo_start import is_yolo
from fewlabel.recipes.findings import Findings, against, paired
from fewlabel.recipes.learned import marks_of
from fewlabel.recipes.outcome import Outcome
from fewlabel.runtime.manifest import DenseDetector
from fewlabel.runtime.model import Model
from fewlabel.teaching.records import ClassChange, Extension


def extend_detector(run: DetectorRun) -> Outcome:
    intake, classes, old = run.intake, run.intake.classes, run.options.extend
    known = len(old.manifest.classes)
    labeled = {label for sample in intake.train.samples for label in sample.labels}
    if classes[known:] and labeled.isdisjoint(classes[known:]):
        raise FewlabelError(
            f"no training image has a box of the new classes: {listed(classes[known:])}."
        )
    covered = coverage_of(intake.train.samples + intake.val.samples, classes, known)
    job, pages = _starting_from(old, run.job), _pages(run, covered)
    if supplied := [c for n, c in enumerate(classes[:known]) if any(n in p.missing for p in pages)]:
        log.info(f"Where the labels lack them, the old model supplies: {listed(supplied)}.")
    # A first student supplies the new classes in the images that do not label them.
    gaps = any(max(page.missing, default=0) >= known and not page.spare for page in pages)
    course = BoxCourse(job, pages, rounds=1 + gaps)
    old_judged, old_tested = course.elder_finds(run.judges), course.elder_finds(intake.test)
    fitted = course.give(old)
    assert fitted

    judged, tested = run.judge(fitted), run.test(fitted)
    before, after = (old_tested, tested) if tested else (old_judged, judged)
    if judged and old_judged:  # one threshold serves the old classes too
        old_judged, judged = paired(old_judged, judged)
        judged = completed(judged, against(judged, old_judged, old, classes), covered, classes)
    shown, note, scores = None, "", _Scores(classes)
    if before and after:
        before, after = paired(before, after)
        covered = coverage_of(intake.test.samples, classes, known) if tested else covered
        covered = _without_learned(covered, after, old)
        shown = where_covered(after, covered, classes)
        scores.measure(where_covered(before, covered, classes), shown)
        scores.agree(against(after, before, old, classes))
        if any(len(covered[sample.name]) < len(classes) for sample in after.samples):
            note = ", for the classes that are labeled there"

    outcome = run.outcome(fitted, judged, shown, note)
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
    return replace(outcome, model=model, pseudo_labels=course.pseudo_labels, extension=extension)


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


def _pages(run: DetectorRun, covered: Coverage) -> list[Page]:
    """The labeled images in a random order, then the pool: a budget may cut the list short."""
    job, seed, everything = run.job, run.options.seed, frozenset(range(len(run.job.classes)))
    pages = [
        Page(sample, everything - covered[sample.name], spare=spare)
        for samples, spare in ((job.train, False), (job.spare, True))
        for sample in samples
    ]
    pages = [pages[row] for row in np.random.default_rng(seed).permutation(len(pages))]
    if not run.intake.unlabeled:
        return pages
    return pages + blank_pages(run.pool_for(run.options.extend), len(everything))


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
