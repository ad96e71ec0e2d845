"""Distilling a classifier."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fewlabel.cache import digest
from fewlabel.classify.caution import exemplar_rows
from fewlabel.classify.imitation import Imitation
from fewlabel.classify.labels import Labels, interleaved
from fewlabel.classify.metrics import FEWEST_IMAGES, headline, measure
from fewlabel.devices import choose_device
from fewlabel.errors import FewlabelError
from fewlabel.progress import listed, log
from fewlabel.recipes.augmentation import AugmentationChoice
from fewlabel.recipes.classifiers.answering import Answering
from fewlabel.recipes.classifiers.cautions import Familiar, with_caution
from fewlabel.recipes.classifiers.judging import FEWEST_SCORED
from fewlabel.recipes.classifiers.pupils import Pupil
from fewlabel.recipes.classifiers.tuning import tune
from fewlabel.recipes.costs import machine_speed, typical_speed
from fewlabel.recipes.intake import Intake, Part
from fewlabel.recipes.learned import in_backbone, marks_of
from fewlabel.recipes.options import Options
from fewlabel.recipes.outcome import Guesses, Outcome
from fewlabel.recipes.plan import Plan
from fewlabel.recipes.pool import draw_pool
from fewlabel.recipes.runs import stored_plan
from fewlabel.recipes.sides import side_of
from fewlabel.runtime.manifest import Score
from fewlabel.teaching.records import Distillation
from fewlabel.teaching.rounds import teach
from fewlabel.training.pictures import Pictures

_TEMPERATURE = 4.0
_TEACHER_SECONDS = 130  # of the reference machine, for the teacher's answers in a default run
_FEWEST_ASKED, _MOST_ANSWERS = 1500, 1 << 27
_HELD_SHARE, _MOST_HELD = 0.08, 300
_CLOSING_SECONDS = 5  # for timing the two


@dataclass
class _Distilling:
    """The teaching `Course`. `lessons` are learned; a deadline may leave the last ones out."""

    intake: Intake
    options: Options
    pupil: Pupil
    plan: Plan
    lessons: Part
    folder: Path
    end: float  # of training

    def targets(self, teacher: Answering) -> np.ndarray:
        now = time.monotonic()
        return teacher.probabilities(self.lessons.samples, now + 0.45 * (self.end - now))

    def student(self, targets: np.ndarray, number: int) -> Answering:
        options, network, device = self.options, self.pupil.network, self.plan.device
        _note_untaught(targets, self.intake.classes)
        samples, logits = self.lessons.samples[: len(targets)], np.log(targets + 1e-30)
        index = {name: position for position, name in enumerate(self.intake.classes)}
        ids = np.array([-1 if s.label is None else index[s.label] for s in samples])
        if options.teacher_weight == 0 and (ids < 0).all():
            raise FewlabelError("these images have no labels, so --teacher-weight cannot be 0.")
        # With no weight the teacher must not reach the student through its first head either.
        first = logits if options.teacher_weight != 0 else np.zeros_like(logits)
        task = Imitation(
            Pictures(samples, network.preprocessing),
            logits,
            ids,
            Labels(targets.argmax(1), ids, targets.shape[1]).evened(power=0.5),
            self._augmentation(targets).choose(),
            options.temperature or _TEMPERATURE,
            *(1 if w is None else w for w in (options.teacher_weight, options.label_weight)),
        )
        head, (stage,) = self.pupil.first_head(samples, first, device), self.plan.stages
        folder = self.folder / digest(network.key, *(s.surveyed.digest for s in samples))
        tuned = tune(network, head, task, stage, options, device, folder, self.end)
        classes = options.teacher.manifest.classes
        model = tuned.as_model(classes, self.plan, options, len(samples))
        return Answering(model, options.precision, device)

    def _augmentation(self, targets: np.ndarray) -> AugmentationChoice:
        """Let the teacher's answers stand in for the labels that are missing."""
        lessons, classes = self.lessons[: len(targets)], self.intake.classes
        samples = [
            replace(sample, label=classes[answer]) if sample.label is None else sample
            for sample, answer in zip(lessons.samples, targets.argmax(1), strict=True)
        ]
        return AugmentationChoice(self.options, samples, self.intake.window, lessons.groups)


def distill_classifier(intake: Intake, options: Options, folder: Path, deadline: float) -> Outcome:
    device = choose_device(options.device)
    speed = machine_speed(device, options.precision)
    teacher = Answering(options.teacher, options.precision, device)
    scoring = intake.test or intake.val
    rate = typical_speed(device, speed) / teacher.seconds
    room = max(_TEACHER_SECONDS * rate - len(scoring), _FEWEST_ASKED)
    room = 0.3 * options.budget * rate if options.budget else room
    most = int(np.clip(room, FEWEST_SCORED, _MOST_ANSWERS // len(intake.classes)))
    lessons, held = _lessons(intake, options, most)
    pupil = Pupil(options, lessons.samples, intake.window)
    closing = min(len(scoring) + len(held), 500) * teacher.seconds / speed + _CLOSING_SECONDS

    def planned() -> Plan:
        asking = len(lessons) * teacher.seconds / speed + closing
        why = f"It learns the answers of {teacher.model.manifest.architecture.name}."
        left = deadline - time.monotonic() - asking
        stage = pupil.stage("distill", why, len(lessons), device, speed, left)
        stage = stage.model_copy(update={"seconds": stage.seconds + asking})
        return Plan(stages=(stage,), images=most, device=device, speed=speed)

    plan = stored_plan(folder, planned)
    log.info(str(plan))
    end = deadline - closing - pupil.cost.compile
    course = _Distilling(intake, options, pupil, plan, lessons, folder, end)
    ((student, targets),) = teach(course, teacher)
    return _compared(teacher, student, course, targets, held, deadline)


def _lessons(intake: Intake, options: Options, most: int) -> tuple[Part, Part]:
    """The images to learn from, the labeled ones first, and those held out of them."""
    order = interleaved(intake.train.ids(intake.classes), options.seed)
    labeled = intake.train[order[: max(most // 2, most - len(intake.unlabeled))]]
    pool = draw_pool(intake, most - len(labeled), options.seed)
    images = labeled + pool
    if len(images) < 2:
        raise FewlabelError("a student needs images to learn from, and hundreds do better.")
    fit = ~_is_known(images, options)
    if fit.sum() + len(intake.test or intake.val) < FEWEST_IMAGES:  # agreement needs no truth
        fit[:] = True
    groups, sizes = np.unique(images.groups[fit], return_counts=True)
    order = np.random.default_rng(options.seed).permutation(len(groups))
    wanted = min(max(_HELD_SHARE * len(images), min(FEWEST_SCORED, len(images) / 5)), _MOST_HELD)
    held = np.isin(images.groups, groups[order][sizes[order].cumsum() <= wanted])
    return images[~held], images[held]


def _note_untaught(targets: np.ndarray, classes: list[str]) -> None:
    if len(untaught := np.setdiff1d(np.arange(len(classes)), targets.argmax(1))):
        log.warning(
            "The teacher sees these classes in no image, so the student will hardly learn them: "
            f"{listed([classes[class_id] for class_id in untaught])}."
        )


def _is_known(images: Part, options: Options) -> np.ndarray:
    """Of a group that the teacher or the student's backbone learned: too easy to score by."""
    learned = np.union1d(options.teacher.learned, in_backbone(options.backbone))
    return np.isin(images.groups, images.groups[np.isin(marks_of(images.samples), learned)])


def _compared(
    teacher: Answering,
    student: Answering,
    course: _Distilling,
    targets: np.ndarray,
    held: Part,
    deadline: float,
) -> Outcome:
    intake, seed, classes = course.intake, course.options.seed, course.intake.classes
    scoring = intake.test or intake.val
    scoring = scoring[interleaved(scoring.ids(classes), seed)]
    judges = held + scoring
    taught = teacher.probabilities(judges.samples, deadline - _CLOSING_SECONDS)
    learned = student.probabilities(judges.samples[: len(taught)], np.inf)
    judges, is_held = judges[: len(taught)], np.arange(len(taught)) < len(held)
    echoes = Labels(taught.argmax(1), judges.groups, len(classes))

    rows = exemplar_rows(Labels(targets.argmax(1), course.lessons.groups, len(classes)), seed)
    familiar = _familiar(teacher, student, course.lessons[rows], targets[rows], judges[is_held])
    model = with_caution(student.model, familiar, learned[is_held], echoes[is_held], {}, seed)
    promises = tuple(promise.unchecked() for promise in teacher.model.manifest.caution.promises)
    caution = model.manifest.caution.model_copy(update={"promises": promises})

    is_scored = np.array([sample.label is not None for sample in judges.samples], bool)
    is_scored[is_held] &= ~_is_known(judges[is_held], course.options)
    if is_scored[~is_held].sum() >= FEWEST_IMAGES:
        is_scored &= ~is_held
    where = "held-out" if is_scored[is_held].any() else "test" if intake.test else "validation"
    source = f"this model, on the {where} images"
    scored = Guesses(judges, learned)[is_scored]
    metrics, score = scored.score(classes, source, caution)
    _, own = Guesses(judges, taught)[is_scored].score(
        classes, source, teacher.model.manifest.caution
    )
    model = model.with_manifest(caution=caution, score=score)
    files = course.lessons.samples[:200]
    distillation = Distillation(
        teacher=side_of(teacher.model, teacher.engine, files, own if metrics else None),
        student=side_of(model, student.engine, files, score if metrics else None),
        agreement=_agreement(echoes, learned.argmax(1)),
    )
    return Outcome(model, metrics, scored if metrics else None, distillation=distillation)


def _familiar(
    teacher: Answering, student: Answering, seen: Part, answers: np.ndarray, held: Part
) -> Familiar:
    """What was strange to the teacher stays strange, though the student has seen it."""

    def usual(part: Part) -> np.ndarray:
        model = teacher.model
        if not model.exemplars or (limit := model.manifest.caution.farthest) is None:
            return np.ones(len(part), bool)
        near = model.exemplars.distances(teacher.embedder.embed(part.samples)) <= limit
        return near | (near.sum() < FEWEST_IMAGES)

    kept = usual(seen)
    labels = Labels(answers.argmax(1), seen.groups, answers.shape[1])[kept]
    features, new = (student.embedder.embed(p.samples) for p in (seen[kept], held[usual(held)]))
    return Familiar(features, labels, new=new)


def _agreement(teacher: Labels, student: np.ndarray) -> Score:
    same = (teacher.ids != student).astype(int)  # as one class, so that none is weighted up
    metrics = measure(0 * same, same, teacher.groups, ["same", "other"]) if len(same) else None
    score = headline(metrics, "")
    changes = {"metric": "the same label", "source": "held-out images"}
    return score.model_copy(update=changes | {"worst_class": None, "worst_recall": None})
