"""Carrying out one stage of a classifier's plan."""

import math
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fewlabel.backbones.embedding import Embedder
from fewlabel.classify.labels import Labels, interleaved
from fewlabel.classify.probe import HIDDEN_UNITS, fit_probe
from fewlabel.classify.weighting import parts_of
from fewlabel.devices import trains_in_bf16
from fewlabel.progress import log
from fewlabel.recipes.costs import Cost, fit_seconds
from fewlabel.recipes.intake import Intake, Part
from fewlabel.recipes.options import Options
from fewlabel.recipes.plan import Plan, Stage
from fewlabel.runtime.head import Head
from fewlabel.runtime.network import Network

_CHUNK = 20_000  # images whose features are held at once


@dataclass(frozen=True)
class Candidate:
    """A trained model. `rows`, `features` and `out_of_fold` are those of its probe."""

    stage: Stage
    embedder: Embedder
    head: Head
    images: int  # that it learned from
    rows: np.ndarray  # of the training images
    features: np.ndarray | None = None
    fit_seconds: float = 0
    out_of_fold: np.ndarray | None = None
    losses: tuple[float, ...] = ()

    def guesses(self, part: Part, deadline: float = math.inf, at_least: int = 0) -> np.ndarray:
        """The classes of a part's images, or of as many as the deadline allows."""
        found: list[np.ndarray] = [np.zeros(0, int)]
        for start in range(0, len(part), _CHUNK):
            chunk = part.samples[start : start + _CHUNK]
            features = self.embedder.embed(chunk, deadline, at_least - start)
            found.append(self.head.logits(features).argmax(1))
            if len(features) < len(chunk):
                break
        return np.concatenate(found)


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

    def probe(
        self, stage: Stage, network: Network, rows: np.ndarray, share: float = 1
    ) -> Candidate:
        """It takes at most `share` of the time left, and fewer images if it must."""
        labels, seed = self.labels, self.options.seed
        wanted = len(rows)
        if wanted > self.plan.images or self.deadline < math.inf:
            rows = rows[interleaved(labels.ids[rows], seed)][: self.plan.images]
        embedder = self._embedder(network)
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
            stage, embedder, probe.head, len(rows), rows, features, seconds, probe.out_of_fold
        )

    def finetune(
        self, stage: Stage, network: Network, rows: np.ndarray, start: Candidate | None
    ) -> Candidate:
        """From the probe `start`, or from a random head."""
        from fewlabel.backbones.assemble import network_of
        from fewlabel.backbones.trunk import build_trunk
        from fewlabel.classify.finetune import Classification, TrainableHead, fresh_head
        from fewlabel.training.augment import Augmentation
        from fewlabel.training.checkpoint import Checkpoint
        from fewlabel.training.loop import train
        from fewlabel.training.pictures import Pictures
        from fewlabel.training.task import Learner

        options, labels, device = self.options, self.labels[rows], self.plan.device
        if start:
            head = TrainableHead(start.head, start.features)
        else:
            hidden = [HIDDEN_UNITS] * (options.head == "hidden")
            head = TrainableHead(fresh_head([network.width, *hidden, labels.classes], options.seed))
        trunk = build_trunk(network).requires_grad_()
        pictures = Pictures(self.intake.train[rows].samples, network.preprocessing)
        task = Classification(
            pictures, labels, Augmentation(flips=options.flips, colour=options.colour)
        )
        cost = Cost.of(network)
        scored = len(self.intake.test) + len(self.intake.val) + len(self.intake.train) - len(rows)
        assert stage.schedule
        losses = train(
            Learner(trunk, head),
            task,
            stage.schedule,
            device=device,
            bf16=trains_in_bf16(device, options.precision),
            checkpoint=Checkpoint(self.folder / f"{network.key}-{self.plan.stages.index(stage)}"),
            deadline=self.deadline - cost.compile - scored * cost.embed / self.plan.speed,
        )
        embedder = self._embedder(network_of(trunk, network))
        probed = (start.rows, start.features) if start else (rows, None)
        return Candidate(stage, embedder, head.plain(), len(rows), *probed, losses=tuple(losses))

    def _embedder(self, network: Network) -> Embedder:
        return Embedder(network, self.options.precision, self.plan.device)
