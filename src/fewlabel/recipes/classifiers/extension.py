"""Adding classes to a classifier."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewlabel.backbones.embedding import Embedder
from fewlabel.classify.extension import OLD, UNSURE, Extending
from fewlabel.classify.labels import FOLDS, Labels, interleaved
from fewlabel.classify.metrics import FEWEST_IMAGES, headline, measure
from fewlabel.classify.weighting import parts_of
from fewlabel.devices import choose_device
from fewlabel.errors import FewlabelError
from fewlabel.progress import log
from fewlabel.recipes.classifiers.candidate import probabilities_of
from fewlabel.recipes.classifiers.cautions import (
    SET_THRESHOLD,
    Familiar,
    recall_by_id,
    with_caution,
)
from fewlabel.recipes.classifiers.judging import FEWEST_SCORED, gain_in_accuracy
from fewlabel.recipes.costs import Cost
from fewlabel.recipes.intake import Intake, Part
from fewlabel.recipes.learned import marks_of
from fewlabel.recipes.options import Options
from fewlabel.recipes.outcome import Guesses, Outcome
from fewlabel.recipes.pool import draw_pool
from fewlabel.runtime.manifest import FORMAT, Score
from fewlabel.runtime.model import Model
from fewlabel.teaching.records import ClassChange, Extension, PoolUse
from fewlabel.teaching.rounds import last_round

_POOL_SECONDS, _MOST_IN_POOL = 100, 5000  # of the reference machine
_FEWEST_TO_PROTECT = 3  # images of an old class


def extend_classifier(intake: Intake, options: Options, folder: Path, deadline: float) -> Outcome:
    old, classes = _with_head(options.extend), intake.classes
    count, recall = len(old.manifest.classes), recall_by_id(options.recall, classes)
    _check(options, new_classes=len(classes) - count)
    embedder = Embedder(old.network, options.precision, choose_device(options.device))
    train = _within_budget(intake, embedder, options.seed, deadline)
    course, truths, groups = _course(old, embedder, intake, train, options.seed, deadline)
    rounds = options.rounds or (3 if (truths < 0).any() else 1)

    (head, targets), features = last_round(course, course.old, rounds), course.features
    labels = Labels(
        np.where(truths < 0, head.logits(features).argmax(1), truths), groups, len(classes)
    )
    splits = labels.splits(options.seed)
    unseen = _cross_validated(course, splits, rounds, len(classes), deadline)
    known = ~np.isnan(unseen[:, 0])
    fair = np.flatnonzero((known & ~course.learned)[: len(train)])
    shown = Guesses(train[fair], unseen[fair], by_folds=True)
    source = f"models like this one, by {FOLDS}-fold cross-validation"
    source += SET_THRESHOLD * bool(recall)
    # What the old head learned can show a threshold's false alarms, but not what it catches.
    held = known & (truths >= 0) & ~(course.learned & np.isin(truths, list(recall)))
    said = np.where(truths < 0, course.old.logits(features).argmax(1), truths)
    # Where the pool holds a new class, the old model's label for it is no truth.
    known &= (truths >= 0) | (labels.ids < count)
    table = _Table(
        said[known],
        unseen[known],
        "by cross-validation, against the labels that the old model learned or gave",
    )
    if len(part := intake.test or intake.val) >= FEWEST_IMAGES:
        answers = probabilities_of(embedder, head, part.samples, deadline, FEWEST_SCORED)
        shown = Guesses(part[: len(answers)], answers)
        where = f"on the {'test' if intake.test else 'validation'} images"
        source = f"this model, {where}"
        if (ids := shown.part.ids(classes)).min() < count:
            table = _Table(ids, answers, where)

    history = {
        "method": "extend",
        "backbone": old.network.architecture.name,
        "why": "The old classes keep their weights, and each new one gets its own.",
        "images": len(train),
        "options": options.as_history(),
    }
    names = (*old.manifest.classes, *classes[count:])
    manifest = old.with_manifest(format=FORMAT, classes=names, training=history).manifest
    usual = (truths >= 0) | (old.exemplars is None)  # a pool may hold anything
    model = with_caution(
        Model(manifest, old.network, head, old.learned),
        Familiar(features[usual], labels[usual]),
        unseen[held],
        labels[held],
        recall,
        options.seed,
    )
    before, after = old.manifest.caution, model.manifest.caution
    # New classes take a share of every probability, so an old threshold may catch less.
    kept = (promise.unchecked() for promise in before.promises if promise.class_id not in recall)
    promises = (*kept, *after.promises)
    least = min(before.least_confidence, after.least_confidence)
    caution = after.model_copy(update={"least_confidence": least, "promises": promises})
    metrics, score = shown.score(classes, source, caution)
    model = model.with_manifest(caution=caution, score=score)
    extension = table.extension(classes, count, labels.counts)
    use = None
    if intake.unlabeled:
        alone = np.full_like(unseen, np.nan)
        if (course.ids == OLD).any():  # or only the pool shows the old classes
            labeled = [(learned & (truths >= 0), scored) for learned, scored in splits]
            alone = _cross_validated(course, labeled, 1, len(classes), deadline)
        rows = (truths >= 0) & ~np.isnan(alone + unseen).any(1)
        assert targets is not None
        use = _pool_use(
            intake, targets[truths < 0], labels[rows], alone[rows].argmax(1), unseen[rows].argmax(1)
        )
    return Outcome(model, metrics, shown if metrics else None, pool=use, extension=extension)


def _cross_validated(
    course: Extending,
    splits: list[tuple[np.ndarray, np.ndarray]],
    rounds: int,
    classes: int,
    deadline: float,
) -> np.ndarray:
    """Return each row's probabilities from a head that did not learn it, or NaN."""
    unseen = np.full((len(course.ids), classes), np.nan, np.float32)
    for learned, scored in splits:
        if time.monotonic() < deadline:
            head = last_round(course[learned], course.old, rounds)[0]
            unseen[scored] = head.probabilities(course.features[scored])
    return unseen


def _pool_use(
    intake: Intake, targets: np.ndarray, truths: Labels, before: np.ndarray, after: np.ndarray
) -> PoolUse:
    """Compare the held-out answers without and with the pool, which was given `targets`."""

    def score(answers: np.ndarray) -> Score:
        metrics = (
            measure(truths.ids, answers, truths.groups, intake.classes) if answers.size else None
        )
        return headline(metrics, "cross-validation, on the labels and the old model's examples")

    return PoolUse(
        offered=len(intake.unlabeled),
        used=len(targets),
        taught=int((targets != UNSURE).sum()),
        labels_only=score(before),
        with_pool=score(after),
        evidence=gain_in_accuracy(truths, before, after),
        kept=True,
        extends=True,
    )


def _check(options: Options, new_classes: int) -> None:
    if not new_classes:
        raise FewlabelError("the model has all of these classes. Train without --extend.")
    if options.method not in ("auto", "probe") or options.network_settings:
        flag = next(iter(options.network_settings), "--method")
        raise FewlabelError(f"an extended classifier keeps its network, so it takes no {flag}.")


def _with_head(model: Model) -> Model:
    if model.head:
        return model
    from fewlabel.store.darknet_head import with_head_apart

    return with_head_apart(model)


def _within_budget(intake: Intake, embedder: Embedder, seed: int, deadline: float) -> Part:
    """The training images that half of the time can embed, taken evenly from the classes."""
    train, now = intake.train, time.monotonic()
    order = interleaved(train.ids(intake.classes), seed)
    until, least = now + (deadline - now) / 2, max(FEWEST_SCORED, 2 * len(intake.classes))
    count = len(embedder.embed(train[order].samples, until, least))
    if count < len(train):
        log.warning(f"The budget had room for {count:,} of the {len(train):,} labeled images.")
    return train[np.sort(order[:count])]


def _course(
    old: Model, embedder: Embedder, intake: Intake, train: Part, seed: int, deadline: float
) -> tuple[Extending, np.ndarray, np.ndarray]:
    """With each row's class, or -1 in the pool, and its group."""
    count = len(old.manifest.classes)
    most = min(int(_POOL_SECONDS / Cost.of(old.network).embed), _MOST_IN_POOL)
    pool = draw_pool(intake, most, seed)
    labeled, now = embedder.embed(train.samples), time.monotonic()
    unlabeled = embedder.embed(pool.samples, now + 0.6 * (deadline - now), FEWEST_SCORED)
    ids, again = train.ids(intake.classes), np.isin(marks_of(train.samples), old.learned)
    kept, kept_ids = labeled[:0], ids[:0]
    if old.exemplars:
        # An old image that is given again must not also be its own neighbour.
        twins = old.exemplars.squares(labeled[again]).argmin(1)
        kept = np.delete(old.exemplars.features, twins, axis=0)
        kept_ids = np.delete(old.exemplars.class_ids, twins)
    elif ids.min() >= count and len(unlabeled) < FEWEST_IMAGES:
        raise FewlabelError(
            "this model keeps no examples of its classes, so the new ones would swallow them. "
            "Add images of the old classes with --unlabeled DIR; they need no labels."
        )
    truths = np.concatenate([ids, kept_ids, np.full(len(unlabeled), -1)])
    own_groups = pool.groups.min(initial=0) - 1 - np.arange(len(kept))
    groups = np.concatenate([train.groups, own_groups, pool.groups[: len(unlabeled)]])
    learned = truths >= 0
    learned[: len(train)] = again
    assert old.head
    course = Extending(
        old.head,
        np.vstack([labeled, kept, unlabeled]),
        parts_of(old.network.towers),
        np.where(truths < 0, UNSURE, np.maximum(truths - count, OLD)),
        learned,
        len(intake.classes) - count,
    )
    return course, truths, groups


@dataclass(frozen=True)
class _Table:
    """The extended model's answers. Among the old classes, they are also the old model's."""

    truths: np.ndarray
    probabilities: np.ndarray
    source: str

    def extension(self, classes: list[str], old: int, examples: np.ndarray) -> Extension:
        def recall(class_id: int, among: int) -> float | None:
            answers = self.probabilities[self.truths == class_id, :among].argmax(1)
            return (
                float((answers == class_id).mean()) if len(answers) and class_id < among else None
            )

        changes = tuple(
            ClassChange(name=name, old=recall(i, old), new=recall(i, len(classes)), examples=count)
            for i, (name, count) in enumerate(zip(classes, examples.tolist(), strict=True))
        )
        rare = tuple(c.name for c in changes[:old] if c.examples < _FEWEST_TO_PROTECT)
        return Extension(metric="recall", source=self.source, classes=changes, unprotected=rare)
