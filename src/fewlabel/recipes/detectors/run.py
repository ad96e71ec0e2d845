"""What every way to a detector shares: the held-out images, the pool, and the ending."""

from pathlib import Path

import numpy as np

from fewlabel.data.splits import assign_folds
from fewlabel.detect.geometry import tiles_in
from fewlabel.detect.metrics import best_threshold
from fewlabel.devices import choose_device
from fewlabel.recipes.augmentation import AugmentationChoice
from fewlabel.recipes.costs import machine_speed
from fewlabel.recipes.detectors.fitted import Fitted
from fewlabel.recipes.detectors.job import Job
from fewlabel.recipes.findings import Findings, headline
from fewlabel.recipes.intake import Intake
from fewlabel.recipes.options import Options
from fewlabel.recipes.outcome import Outcome
from fewlabel.recipes.pool import Pool, draw_pool
from fewlabel.runtime.model import Model

FEWEST_TO_HOLD_OUT = 5
MOST_IN_POOL = 400  # images or tiles
_FEWEST_IN_POOL = 10  # images, however many tiles they make
_MOST_JUDGES = 100  # images; more do not move a threshold


class DetectorRun:
    def __init__(self, intake: Intake, options: Options, folder: Path, deadline: float) -> None:
        self.intake, self.options = intake, options
        device = choose_device(options.device)
        held = np.zeros(len(intake.train), bool) if intake.val else _held_out(intake, options.seed)
        train, self._spare = intake.train[~held], intake.train[held]
        judges = intake.val or self._spare
        if intake.test or options.budget:
            most = int(np.clip((options.budget or np.inf) / 2, 10, _MOST_JUDGES))
            judges = judges[np.random.default_rng(options.seed).permutation(len(judges))[:most]]
        self.judges = judges
        self.job = Job(
            intake.classes,
            train.samples,
            self._spare.samples,
            len(judges) + len(intake.test),
            intake.window,
            options,
            AugmentationChoice(options, intake.train.samples, intake.window, intake.train.groups),
            device,
            machine_speed(device, options.precision),
            folder,
            deadline,
            tested=bool(intake.test),
        )

    def pool_for(self, teacher: Model, inputs: int = MOST_IN_POOL) -> Pool:
        """Unlabeled images that make about this many inputs. Only tiles make more than one each."""
        pool = draw_pool(self.intake, inputs, self.options.seed).apart_from(self._spare)
        tiling, side = teacher.manifest.tiling, teacher.manifest.preprocessing.width
        totals = np.cumsum([tiles_in(sample, tiling, side) for sample in pool.samples])
        return pool[: max(_FEWEST_IN_POOL, int((totals <= inputs).sum()))]

    def judge(self, fitted: Fitted) -> Findings | None:
        return fitted.find_unseen(self.judges) if self.judges else None

    def test(self, fitted: Fitted) -> Findings | None:
        return fitted.find(self.intake.test) if self.intake.test else None

    @property
    def images_scored(self) -> str:
        if self.intake.test:
            return "the test images"
        return "the validation images" if self.intake.val else "a held-out part"

    def source(self, fitted: Fitted) -> str:
        """Which model, on which images, gives the score."""
        is_final = self.intake.test or fitted.first is fitted.last
        return f"this model{'' if is_final else ' before its last steps'}, on {self.images_scored}"

    def outcome(
        self, fitted: Fitted, judged: Findings | None, shown: Findings | None, note: str = ""
    ) -> Outcome:
        """`judged` sets the threshold, and `shown` gives the score, whose source takes `note`."""
        intake, options, model = self.intake, self.options, fitted.last
        assert model.manifest.suppression
        # A student that has learned an elder's confidences can do with its threshold.
        rule = (options.elder or model).manifest.suppression or model.manifest.suppression
        threshold = rule.threshold
        if judged:
            threshold = best_threshold(judged.truths, judged.found, intake.classes)
        metrics = shown.measure(intake.classes, threshold) if shown else None
        source = self.source(fitted) + note
        if options.budget and metrics and metrics.images < len(intake.test or intake.val):
            source += ", as many as the budget allowed"
        history = {"options": options.as_history(), "plan": fitted.plan.model_dump(mode="json")}
        if augmentation := fitted.method.job.augmentation.latest:
            history["augmentation"] = augmentation.model_dump(mode="json")
        inherited = options.elder.manifest.category_ids if options.elder else {}
        model = model.with_manifest(
            suppression=model.manifest.suppression.model_copy(update={"threshold": threshold}),
            category_ids=_category_ids(inherited, intake.category_ids),
            precision=options.prediction_precision,
            training={"method": options.method, **model.manifest.training, **history},
            score=headline(metrics, source),
        )
        return Outcome(model, metrics, shown)


def _category_ids(inherited: dict[str, int], own: dict[str, int]) -> dict[str, int]:
    """An old class keeps its COCO id, and a new one whose id is taken gets the next free one."""
    ids = dict(inherited)
    for name, number in own.items():
        taken = number in inherited.values()
        ids.setdefault(name, max(*ids.values(), *own.values()) + 1 if taken else number)
    return ids


def _held_out(intake: Intake, seed: int) -> np.ndarray:
    """A fifth, or less of a large set, and never the only images of a class."""
    train = intake.train
    if len(train) < FEWEST_TO_HOLD_OUT:
        return np.zeros(len(train), bool)
    with_boxes = np.array([bool(sample.labels) for sample in train.samples])
    folds = assign_folds(with_boxes, train.groups, max(5, len(train) // _MOST_JUDGES), seed)
    held = folds == folds.max()
    learned = {label for sample in train[~held].samples for label in sample.labels}
    needed = [not learned.issuperset(sample.labels) for sample in train.samples]
    return held & ~np.isin(train.groups, train.groups[intake.spoiled | needed])
