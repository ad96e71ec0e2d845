"""Noisy Student (Xie et al., 2020), as a teaching `Course`."""

import time
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fewlabel.classify.finetune import TrainableHead
from fewlabel.classify.imitation import Imitation
from fewlabel.classify.labels import Labels
from fewlabel.classify.spreading import Targets, confident
from fewlabel.recipes.classifiers.candidate import Candidate
from fewlabel.recipes.classifiers.judging import Judge
from fewlabel.recipes.classifiers.pupils import Pupil
from fewlabel.recipes.classifiers.tuning import tune
from fewlabel.recipes.plan import Stage
from fewlabel.recipes.pool import Pool
from fewlabel.training.pictures import Pictures

_DROPOUT = 0.2
_LABELED_SHARE = 0.2  # the least, of an epoch
_SURE = 7.0  # the logit of a person's label, against 0 for the other classes


@dataclass
class NoisyStudent:
    judge: Judge
    stage: Stage
    first_teacher: Candidate
    pool: Pool
    rows: np.ndarray  # of the training images
    _latest: Candidate | None = field(default=None, init=False)

    @classmethod
    def begin(cls, judge: Judge, stage: Stage, teacher: Candidate, pool: Pool) -> Self:
        """Images that will judge the student are kept from its teachers too."""
        workshop, network = judge.workshop, teacher.embedder.network
        holds_out = teacher.holds_out if teacher.is_tuned else judge.can_hold_out
        rows = judge.rows[~(judge.held & holds_out)]
        if not stage.schedule:  # a fine-tune won, where a probe was expected to
            stage = teacher.stage.self_trained(workshop.options.rounds or 1)
        if holds_out and not teacher.is_tuned:
            teacher = workshop.probe(teacher.stage, network, rows)
        now = time.monotonic()
        answered = teacher.probabilities(pool.samples, now + (workshop.deadline - now) / 3)
        pool = pool[: len(answered)].apart_from(judge.intake.train[judge.held & holds_out])
        return cls(judge, stage, teacher, pool, rows)

    @property
    def rounds(self) -> int:
        return int(self.stage.settings["rounds"])

    def targets(self, teacher: Candidate) -> Targets | None:
        self._latest = teacher
        if not self.pool:
            return None
        probabilities = teacher.probabilities(self.pool.samples)
        sure = confident(probabilities)
        return Targets(probabilities, probabilities.max(1), sure) if sure.any() else None

    def student(self, targets: Targets, number: int) -> Candidate:
        """After the first round it goes on from its teacher's weights, to save a CPU's time."""
        workshop, teacher = self.judge.workshop, self._latest
        options, labels, device = (
            workshop.options,
            self.judge.labels[self.rows],
            workshop.plan.device,
        )
        samples = workshop.intake.train[self.rows].samples + self.pool[targets.taught].samples
        known = _SURE * (labels.ids[:, None] == np.arange(labels.classes))
        logits = np.vstack([known, np.log(targets.probabilities[targets.taught] + 1e-6)])
        logits = logits.astype(np.float32)
        assert teacher
        if teacher.is_tuned:
            network, sample = teacher.embedder.network, samples[:: 1 + len(samples) // 500]
            head = TrainableHead(teacher.head, teacher.embedder.embed(sample), _DROPOUT)
        else:
            pupil = Pupil(options, workshop.intake.train.samples, workshop.intake.window)
            network, head = pupil.network, pupil.first_head(samples, logits, device, _DROPOUT)
        task = Imitation(
            Pictures(samples, network.preprocessing),
            logits,
            np.full(len(samples), -1),
            _epoch(logits.argmax(1), labels),
            workshop.augmentation.choose(strong=True),
        )
        now = time.monotonic()
        end = now + (workshop.last_step(network, self.rows) - now) / (self.rounds - number)
        folder = workshop.folder / f"{network.key}-{self.pool.key}-{number}"
        tuned = tune(network, head, task, self.stage, options, device, folder, end)
        losses = (teacher.losses if number else ()) + tuned.losses
        holds_out = len(self.rows) < len(self.judge.rows)
        return replace(tuned, rows=self.rows, holds_out=holds_out, losses=losses)


def _epoch(ids: np.ndarray, labels: Labels) -> np.ndarray:
    """The labeled rows, which come first, are repeated; so are those of rare classes."""
    repeats = np.ones(len(ids), int)
    repeats[: len(labels)] = max(1, round(_LABELED_SHARE * len(ids) / len(labels)))
    rows = np.repeat(np.arange(len(ids)), repeats)
    return rows[Labels(ids[rows], rows, labels.classes).evened(power=1)]
