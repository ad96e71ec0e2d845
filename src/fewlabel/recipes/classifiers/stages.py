"""Carrying out one stage of a classifier's plan."""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from fewlabel.backbones.embedding import Embedder
from fewlabel.classify.labels import Labels, interleaved
from fewlabel.classify.probe import HIDDEN_UNITS, fit_probe
from fewlabel.classify.weighting import parts_of
from fewlabel.progress import log
from fewlabel.recipes.augmentation import AugmentationChoice
from fewlabel.recipes.classifiers.candidate import Candidate
from fewlabel.recipes.costs import Cost, fit_seconds
from fewlabel.recipes.intake import Intake
from fewlabel.recipes.options import Options
from fewlabel.recipes.plan import Plan, Stage
from fewlabel.runtime.network import Network


@dataclass(frozen=True)
class Workshop:
    intake: Intake
    options: Options
    plan: Plan
    folder: Path  # for checkpoints
    deadline: float

    @cached_property
    def labels(self) -> Labels:
        train, classes = self.intake.train, self.intake.classes
        return Labels(train.ids(classes), train.groups, len(classes))

    @cached_property
    def augmentation(self) -> AugmentationChoice:
        train = self.intake.train
        return AugmentationChoice(self.options, train.samples, self.intake.window, train.groups)

    def probe(
        self, stage: Stage, network: Network, rows: np.ndarray, share: float = 1
    ) -> Candidate:
        """It takes at most `share` of the time left, and fewer images if it must."""
        labels, seed = self.labels, self.options.seed
        wanted = len(rows)
        if wanted > self.plan.images or self.deadline < math.inf:
            rows = rows[interleaved(labels.ids[rows], seed)][: self.plan.images]
        embedder = Embedder(network, self.options.precision, self.plan.device)
        scored = len(self.intake.test) or len(self.intake.val)
        fitting = fit_seconds(len(rows), network.width, labels.classes) * (1.5 if scored else 6)
        now = time.monotonic()
        share *= max(0.7, len(rows) / (len(rows) + scored))
        until = now + share * max(self.deadline - now - fitting, (self.deadline - now) / 2)
        features = embedder.embed(self.intake.train[rows].samples, until, 2 * labels.classes)
        if len(features) < wanted:
            log.warning(
                f"The probe learns from {len(features):,} of the {wanted:,} images, taken evenly "
                "from the classes, to stay within its time and memory."
            )
        # In the data's own order, the result does not depend on whether there was a budget.
        order = np.argsort(rows[: len(features)])
        rows, features = rows[order], features[order]
        started = time.monotonic()
        probe = fit_probe(features, labels[rows], parts_of(network.towers), self.options.head, seed)
        seconds = time.monotonic() - started
        return Candidate(
            stage,
            embedder,
            probe.head,
            rows,
            features=features,
            weighting=probe.weighting,
            fit_seconds=seconds,
            out_of_fold=probe.out_of_fold,
        )

    def finetune(
        self, stage: Stage, network: Network, rows: np.ndarray, start: Candidate | None
    ) -> Candidate:
        """From the probe `start`, or from a random head."""
        from fewlabel.classify.finetune import Classification, TrainableHead, fresh_head
        from fewlabel.recipes.classifiers.tuning import tune
        from fewlabel.training.pictures import Pictures

        options, labels = self.options, self.labels[rows]
        if start:
            head = TrainableHead(start.head, start.features)
        else:
            hidden = [HIDDEN_UNITS] * (options.head == "hidden")
            head = TrainableHead(fresh_head([network.width, *hidden, labels.classes], options.seed))
        pictures = Pictures(self.intake.train[rows].samples, network.preprocessing)
        task = Classification(pictures, labels, self.augmentation.choose())
        folder = self.folder / f"{network.key}-{self.plan.stages.index(stage)}"
        deadline = self.last_step(network, rows)
        tuned = tune(network, head, task, stage, options, self.plan.device, folder, deadline)
        tuned = replace(tuned, rows=rows, holds_out=len(rows) < len(self.labels))
        return replace(tuned, rows=start.rows, features=start.features) if start else tuned

    def last_step(self, network: Network, rows: np.ndarray) -> float:
        """When training on these rows must end, to leave time for compiling and scoring."""
        cost, intake = Cost.of(network), self.intake
        scored = len(intake.test) + len(intake.val) + len(intake.train) - len(rows)
        return self.deadline - cost.compile - scored * cost.embed / self.plan.speed
