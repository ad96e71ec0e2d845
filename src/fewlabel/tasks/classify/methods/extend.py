"""Adding classes to a classifier."""

from dataclasses import dataclass

import numpy as np

from fewlabel.backbones.embedding import Embedder
from fewlabel.data.splits import FEWEST_IMAGES
from fewlabel.errors import FewlabelError
from fewlabel.pipeline.costs import Cost
from fewlabel.pipeline.image_hashes import image_hashes
from fewlabel.pipeline.pool import draw_pool
from fewlabel.pipeline.records import ClassChange, Extension, PoolUse
from fewlabel.pipeline.result import TrainingResult
from fewlabel.pipeline.scoring import ScoreSource
from fewlabel.pipeline.self_training import self_train
from fewlabel.pipeline.subset import Subset
from fewlabel.probing.feature_weighting import feature_blocks
from fewlabel.probing.labels import Labels, interleaved
from fewlabel.progress import log
from fewlabel.runtime.head import Head
from fewlabel.runtime.manifest import Score
from fewlabel.runtime.model import Model
from fewlabel.tasks.classify.candidate import probabilities_of
from fewlabel.tasks.classify.fit_decision_rule import (
    SET_THRESHOLD,
    OodReference,
    with_decision_rule,
)
from fewlabel.tasks.classify.held_out import (
    FEWEST_SCORED,
    ClassPredictions,
    gain_in_accuracy,
    labels_of,
)
from fewlabel.tasks.classify.methods.new_classes import OLD, UNSURE, NewClassTraining
from fewlabel.tasks.classify.metrics import classifier_metrics
from fewlabel.tasks.classify.postprocess import DecisionRule
from fewlabel.tasks.classify.run import ClassifierRun

_POOL_SECONDS, _MOST_IN_POOL = 100, 5000  # of the reference machine
_FEWEST_TO_PROTECT = 3  # images of an old class


def extend_classifier(run: ClassifierRun, model: Model) -> TrainingResult:
    old, classes = _with_head(model), run.classes
    count, recall = len(old.manifest.classes), run.options.recall_by_id(classes)
    if len(classes) == count:
        raise FewlabelError("the model has all of these classes. Train without --extend.")
    if run.config.run.method not in ("auto", "probe"):
        raise FewlabelError("an extended classifier keeps its network, so it takes no --method.")
    embedder = run.embedder(old.network)
    train = _within_budget(run, embedder)
    strategy, truths, groups = _strategy(run, old, embedder, train)
    rounds = run.config.run.rounds or (3 if (truths < 0).any() else 1)
    (head, targets), features = self_train(strategy, strategy.old, rounds), strategy.features
    labels = Labels(
        np.where(truths < 0, head.logits(features).argmax(1), truths), groups, len(classes)
    )
    folds = labels.splits(run.seed)
    unseen = _cross_validated(run, strategy, folds, rounds)
    known = ~np.isnan(unseen[:, 0])

    # What the old head learned can show a threshold's false alarms, but not what it catches.
    held = known & (truths >= 0) & ~(strategy.learned & np.isin(truths, list(recall)))
    usual = (truths >= 0) | (old.exemplars is None)  # a pool may hold anything
    reference = OodReference(features[usual], labels[usual])
    model = _extended(run, old, head, len(train))
    model = with_decision_rule(model, reference, unseen[held], labels[held], recall, run.seed)
    rule = DecisionRule.of(model).inheriting(old)
    least = min(rule.min_confidence, DecisionRule.of(old).min_confidence)
    model = model.with_manifest(postprocess=rule.model_copy(update={"min_confidence": least}))

    fair = np.flatnonzero((known & ~strategy.learned)[: len(train)])
    source = ScoreSource("folds", "models like this one", notes=(SET_THRESHOLD,) if recall else ())
    scored = ClassPredictions(train[fair], classes, unseen[fair], source=source)
    said = np.where(truths < 0, strategy.old.logits(features).argmax(1), truths)
    # Where the pool holds a new class, the old model's label for it is no truth.
    known &= (truths >= 0) | (labels.ids < count)
    against = "by cross-validation, against the labels that the old model learned or gave"
    table = _Table(said[known], unseen[known], against)
    if subset := run.validator.scoring_set(holds_out=False):
        answers = probabilities_of(embedder, head, subset.samples, run.budget, FEWEST_SCORED)
        scored = ClassPredictions(
            subset[: len(answers)], classes, answers, source=run.validator.source
        )
        if scored.labels.ids.min() < count:
            table = _Table(scored.labels.ids, answers, scored.source.where)

    pool = None
    if run.splits.unlabeled and targets is not None:
        alone = np.full_like(unseen, np.nan)
        if (strategy.ids == OLD).any():  # or only the pool shows the old classes
            labeled = [(learned & (truths >= 0), tested) for learned, tested in folds]
            alone = _cross_validated(run, strategy, labeled, 1)
        rows = (truths >= 0) & ~np.isnan(alone + unseen).any(1)
        pool = _pool_use(run, targets[truths < 0], labels[rows], alone[rows], unseen[rows])
    return TrainingResult(
        model, scored, pool=pool, extension=table.extension(classes, count, labels.counts)
    )


def _extended(run: ClassifierRun, old: Model, head: Head, images: int) -> Model:
    history = {
        "method": "extend",
        "backbone": old.network.architecture.name,
        "why": "The old classes keep their weights, and each new one gets its own.",
        "images": images,
    }
    names = (*old.manifest.classes, *run.classes[len(old.manifest.classes) :])
    return Model.of(
        run.splits.task, names, old.network, DecisionRule(), history, head, old.manifest.precision
    )


def _cross_validated(
    run: ClassifierRun,
    strategy: NewClassTraining,
    folds: list[tuple[np.ndarray, np.ndarray]],
    rounds: int,
) -> np.ndarray:
    """Return each row's probabilities from a head that did not learn it, or NaN."""
    unseen = np.full((len(strategy.ids), len(run.classes)), np.nan, np.float32)
    for learned, scored in folds:
        if not run.budget.is_spent:
            head = self_train(strategy[learned], strategy.old, rounds)[0]
            unseen[scored] = head.probabilities(strategy.features[scored])
    return unseen


def _pool_use(
    run: ClassifierRun, targets: np.ndarray, truths: Labels, before: np.ndarray, after: np.ndarray
) -> PoolUse:
    """Compare the held-out probabilities without and with the pool, which was given `targets`."""
    source = ScoreSource("folds", notes=("on the labels and the old model's examples",))

    def score(probabilities: np.ndarray) -> Score:
        if not len(truths):
            return source.score("accuracy", 0)
        return classifier_metrics(
            truths.ids, probabilities.argmax(1), truths.groups, run.classes
        ).headline(source)

    return PoolUse(
        offered=len(run.splits.unlabeled),
        used=len(targets),
        taught=int((targets != UNSURE).sum()),
        labels_only=score(before),
        with_pool=score(after),
        comparison=gain_in_accuracy(truths, *(p.argmax(1) == truths.ids for p in (before, after))),
        kept=True,
        extends=True,
    )


def _within_budget(run: ClassifierRun, embedder: Embedder) -> Subset:
    """Return the training images that half of the time can embed, taken evenly from the classes."""
    train, order = run.splits.train, interleaved(run.labels.ids, run.seed)
    least = max(FEWEST_SCORED, 2 * len(run.classes))
    count = len(embedder.embed(train[order].samples, run.budget.share(0.5), least))
    if count < len(train):
        log.warning(f"The budget had room for {count:,} of the {len(train):,} labeled images.")
    return train[np.sort(order[:count])]


def _with_head(model: Model) -> Model:
    if model.head:
        return model
    from fewlabel.tasks.classify.methods.darknet_head import with_head_apart

    return with_head_apart(model)


def _strategy(
    run: ClassifierRun, old: Model, embedder: Embedder, train: Subset
) -> tuple[NewClassTraining, np.ndarray, np.ndarray]:
    """Return the strategy, with each row's class, or -1 in the pool, and its group."""
    count = len(old.manifest.classes)
    most = min(int(_POOL_SECONDS / Cost.of(old.network).embed), _MOST_IN_POOL)
    pool = draw_pool(run.splits, most, run.seed)
    labeled = embedder.embed(train.samples)
    unlabeled = embedder.embed(pool.samples, run.budget.share(0.6), FEWEST_SCORED)
    ids, again = (
        labels_of(train, run.classes).ids,
        np.isin(image_hashes(train.samples), old.learned),
    )
    kept, kept_ids = labeled[:0], ids[:0]
    if old.exemplars:
        # An old image that is given again must not also be its own neighbour.
        copies = old.exemplars.squares(labeled[again]).argmin(1)
        kept = np.delete(old.exemplars.features, copies, axis=0)
        kept_ids = np.delete(old.exemplars.class_ids, copies)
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
    strategy = NewClassTraining(
        old.head,
        np.vstack([labeled, kept, unlabeled]),
        feature_blocks(old.network.towers),
        np.where(truths < 0, UNSURE, np.maximum(truths - count, OLD)),
        learned,
        len(run.classes) - count,
    )
    return strategy, truths, groups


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
