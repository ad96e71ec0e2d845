"""The detectors' `Course`: a teacher supplies each image's missing classes, and a student learns.

Self-training misses every class in the pool, and so does distilling. Extending misses the old
classes in the labeled images too.
"""

from collections import Counter
from dataclasses import replace
from functools import cached_property

from fewlabel.cache import digest
from fewlabel.data.annotation import BACKGROUND
from fewlabel.detect.objects import objects_of
from fewlabel.detect.pseudo_boxes import doubts_of
from fewlabel.errors import FewlabelError
from fewlabel.progress import listed, log
from fewlabel.recipes.augmentation import AugmentationChoice, recorded
from fewlabel.recipes.detectors.fitted import Fitted, method_for
from fewlabel.recipes.detectors.job import Job, Method, part_way
from fewlabel.recipes.detectors.teacher import Mirrored, Page, Teacher
from fewlabel.recipes.findings import Findings, find_all, uncompiled
from fewlabel.recipes.intake import Part
from fewlabel.recipes.outcome import PseudoLabel
from fewlabel.runtime.engine import Engine
from fewlabel.runtime.manifest import Suppression
from fewlabel.runtime.model import Model
from fewlabel.store.engines import engine_for
from fewlabel.teaching.rounds import last_round

_BARS = (0.25, 0.6)  # for a teacher that was trained in this run, and has no threshold yet
_SURPLUS = 1.2  # of boxes over the labeled images': a missed object harms more than a false one
_CERTAIN = 2.5
_ELDER_BAR, _LEAST_BAR = 0.5, 0.2  # the first as a share of the model's own threshold
_FEWEST_EXAMPLES = 10  # boxes
_MOST_PREVIEWED, _PREVIEW_SHARE = 60, 0.05  # images, and of what a budget leaves
_SCORING_SHARE, _OPINION_SHARE, _ANSWERING_SHARE = 0.1, 0.15, 0.35  # of what a budget leaves


class BoxCourse:
    """`pages` are learned beside the labels of `method`; without one, they are all there is."""

    def __init__(
        self,
        job: Job,
        pages: list[Page],
        method: Method | None = None,
        rounds: int = 1,
        careful: bool = True,
    ) -> None:
        self._job, self._pages, self._method = job, pages, method
        self._rounds_left, self._careful, self._end = rounds, careful, job.deadline
        self._fitted: Fitted | None = None
        self._lasting: list[Page] = []  # that every student learns
        self._latest: list[Page] = []
        self.first_student: Model | None = None

    def give(self, teacher: Model) -> Fitted | None:
        """The last student, or None where the teacher had nothing to teach."""
        last_round(self, teacher, self._rounds_left)
        return self._fitted

    @property
    def learned(self) -> list[Page]:
        """By the latest student."""
        return self._lasting + self._latest

    @property
    def pseudo_labels(self) -> tuple[PseudoLabel, ...]:
        return tuple(label for page in self.learned for label in page.given)

    @property
    def examples(self) -> Counter[str]:
        """The boxes of each class that the latest student learned, but for the faint ones."""
        elder, counts = self._job.options.elder, Counter[str]()
        rule = (elder and elder.manifest.suppression) or Suppression()
        for objects in (objects_of(page.sample) for page in self.learned):
            counts.update(objects[doubts_of(objects) <= 1 - rule.threshold].labels)
        return counts

    def note_supplied(self, by: str) -> None:
        """Say which of the elder's classes some labeled images lack."""
        job = self._job
        assert job.options.elder
        labeled = {sample.name for sample in job.train + job.spare}
        missing = set().union(*(p.missing for p in self._pages if p.sample.name in labeled))
        known = job.classes[: len(job.options.elder.manifest.classes)]
        if supplied := [name for class_id, name in enumerate(known) if class_id in missing]:
            log.info(f"Where the labels lack them, {by} supplies: {listed(supplied)}.")

    def barely_shown(self, classes: list[str]) -> list[str]:
        examples = self.examples
        return [name for name in classes if examples[name] < _FEWEST_EXAMPLES]

    @cached_property
    def elder_engine(self) -> Engine:
        elder = self._job.options.elder
        assert elder
        return engine_for(elder.network, elder.manifest.precision, self._job.device)

    def elder_finds(self, part: Part) -> Findings | None:
        """Ask before the course is given, so that its plan knows what a budget has left."""
        elder, deadline = self._job.options.elder, part_way(self._end, _SCORING_SHARE)
        assert elder
        return find_all(elder, self.elder_engine, part, deadline) if part else None

    def targets(self, teacher: Model) -> list[Page] | None:
        elder, deadline = self._job.options.elder, part_way(self._end, 1 / self._rounds_left)
        self._rounds_left -= 1
        if self._fitted:
            log.info("The student now teaches another.")
        self._job = replace(
            self._job, deadline=deadline, start=self._job.start if elder else teacher
        )
        if not self._pages:
            return None
        looking = self._elder() if teacher is elder else self._own(teacher)
        pages = looking.fill(self._pages, self._job.classes, part_way(deadline, _ANSWERING_SHARE))
        complete = [page for page in pages if not page.missing]
        if teacher is elder:  # its answers stand, and a student supplies the classes that it lacks
            self._pages = [page for page in pages if page.missing and not page.spare]
        return complete if elder or any(page.given for page in complete) else None

    def student(self, targets: list[Page], number: int) -> Model:
        images = [page.sample for page in targets if not page.spare]
        if self._method:
            self._latest, job = targets, replace(self._job, taught=images)
        elif any(map(objects_of, images)):
            self._lasting, spare = targets, [page.sample for page in targets if page.spare]
            choice = self._augmentation_for(targets)
            self._job = job = replace(self._job, train=images, spare=spare, augmentation=choice)
        else:
            raise FewlabelError(
                "the model finds nothing in these images, so it has nothing to teach. "
                "Give images of the things that it detects."
            )
        job = replace(job, folder=job.folder / digest(str(number), *map(_key, targets)))
        if self._rounds_left:  # it is only a teacher for the next
            job = replace(job, scored=0, tested=False)
        self._fitted = Fitted(self._method.student(job) if self._method else method_for(job))
        if not self._method:
            log.info(str(self._fitted.plan))
        self._method = self._fitted.method
        self.first_student = self.first_student or self._fitted.first
        return self._fitted.first

    def _elder(self) -> Teacher:
        elder = self._job.options.elder
        assert elder
        assert elder.manifest.suppression
        threshold = elder.manifest.suppression.threshold
        bar = min(threshold, max(_LEAST_BAR, _ELDER_BAR * threshold))
        plain = Teacher([(elder, self.elder_engine)], (bar, bar))
        if elder.manifest.regions or not self._may_mirror(plain, recorded(elder.manifest, "flips")):
            return plain
        return replace(plain, looks=[*plain.looks, (elder, Mirrored(self.elder_engine))])

    def _may_mirror(self, teacher: Teacher, learned_flips: bool | None) -> bool:
        """Return whether a given model's boxes on a mirrored image have the right classes."""
        job = self._job
        if False in (learned_flips, job.options.flips):
            return False
        if learned_flips or job.options.flips:
            return True
        # An imported model has no history, so its own boxes on some images must tell.
        everything = frozenset(range(len(job.classes)))
        blank = [
            Page(replace(page.sample, annotation=BACKGROUND), everything)
            for page in self._pages[:_MOST_PREVIEWED]
        ]
        pages = teacher.fill(blank, job.classes, part_way(job.deadline, _PREVIEW_SHARE))
        return not self._augmentation_for(pages).cause("flips")

    def _augmentation_for(self, pages: list[Page]) -> AugmentationChoice:
        samples = [page.sample for page in pages]
        return AugmentationChoice(self._job.options, samples, self._job.window)

    def _own(self, model: Model) -> Teacher:
        job = self._job
        looks = [(model, uncompiled(model, job.options, job.device))]
        if self._careful and self._method:
            other = self._method.second_opinion(model, part_way(job.deadline, _OPINION_SHARE))
            engine = looks[0][1] if other is model else uncompiled(other, job.options, job.device)
            if job.augmentation.choose().flips:
                looks.append((other, Mirrored(engine)))
            elif other is not model:
                looks.append((other, engine))
        objects = sum(len(objects_of(sample)) for sample in job.train)
        return Teacher(looks, _BARS, _SURPLUS * objects / len(job.train), _CERTAIN)


def _key(page: Page) -> str:
    """Of all that a student learns from it, so that a checkpoint never meets other targets."""
    boxes = page.sample.annotation
    assert boxes is not None
    text = f"{page.sample.surveyed.digest} {page.spare} {boxes.labels}"
    return digest(text, boxes.boxes.tobytes(), boxes.ignored.tobytes(), doubts_of(boxes).tobytes())
