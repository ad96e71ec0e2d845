"""A classifier's answers on images that it did not learn: for choices, and for its score."""

import math
import time
from dataclasses import dataclass, field

import numpy as np

from fewlabel.classify.labels import FOLDS, Labels, interleaved
from fewlabel.classify.metrics import FEWEST_IMAGES
from fewlabel.classify.probe import cross_validate
from fewlabel.classify.weighting import parts_of
from fewlabel.recipes.classifiers.candidate import Candidate
from fewlabel.recipes.classifiers.stages import Workshop
from fewlabel.recipes.intake import Part
from fewlabel.recipes.outcome import Guesses
from fewlabel.runtime.head import softmax
from fewlabel.teaching.evidence import Evidence, weigh

FEWEST_SCORED = 50  # even when the budget has run out
_MOST_TO_CROSS_VALIDATE = 4000  # past it, one fold gives as narrow an interval as is needed
_MOST_JUDGES = 500  # validation images that choose between models
_MOST_TO_FIT, _PLAIN_LOSS = 200, 0.1


@dataclass
class Judge:
    """It remembers whether its images chose anything, and the score owns up to that."""

    workshop: Workshop
    chose: bool = False
    _cross_validated: dict[Candidate, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.intake, self.labels = self.workshop.intake, self.workshop.labels
        self.rows = np.arange(len(self.labels))
        folds, groups = self.labels.folds(self.workshop.options.seed), self.labels.groups
        # What a fine-tune leaves out when it has no validation split to be judged on.
        unfit = ~self.labels.learnable(folds) | self.intake.spoiled
        self.held = (folds == 0) & ~np.isin(groups, groups[unfit])
        self.val, self.test = (
            part if len(part) >= FEWEST_IMAGES else part[:0]
            for part in (self.intake.val, self.intake.test)
        )

    @property
    def can_hold_out(self) -> bool:
        return not self.val and self.held.sum() >= FEWEST_IMAGES

    def folds_for(self, candidate: Candidate) -> int:
        hurried = self.workshop.deadline - time.monotonic() < FOLDS * candidate.fit_seconds
        return 1 if len(candidate.rows) > _MOST_TO_CROSS_VALIDATE or hurried else FOLDS

    def for_choosing(self, candidate: Candidate) -> Guesses:
        """On the validation images if there are any. Never on the test images."""
        if not self.val:
            return self.unseen(candidate)
        judges = self.val[interleaved(self.val.ids(self.intake.classes), 0)[:_MOST_JUDGES]]
        return self._on(candidate, judges)

    def unseen(self, candidate: Candidate) -> Guesses:
        """On training images, each from a model like this one that did not learn it."""
        is_linear = self.workshop.options.head == "linear"
        if is_linear and candidate.out_of_fold is not None and candidate.cross_validated is None:
            return self._of_rows(candidate.rows, candidate.out_of_fold)
        if not candidate.is_tuned:
            return self._by_cross_validation(candidate)
        return self._on(candidate, self.intake.train[self.held & candidate.holds_out])

    def is_wrecked(self, tuned: Candidate, origin: Candidate) -> bool:
        """Whether it does far worse than its origin on images that both have learned."""
        part = self.intake.train[np.intersect1d(tuned.rows, origin.rows)]
        classes = self.intake.classes
        part = part[interleaved(part.ids(classes), 0)[:_MOST_TO_FIT]]
        old, new = paired(self._on(origin, part), self._on(tuned, part))
        return balanced_accuracy(new, classes) < balanced_accuracy(old, classes) - _PLAIN_LOSS

    def for_scoring(self, candidate: Candidate) -> tuple[Guesses, str]:
        """The answers behind the score, and whose they are on which images."""
        owning_up = ", which also chose the method" * self.chose
        for part, name in (
            (self.test, "the test images"),
            (self.val, f"the validation images{owning_up}"),
            (self.intake.train[self.held & candidate.holds_out], f"a held-out fifth{owning_up}"),
        ):
            if part:
                guesses = self._on(candidate, part)
                cut = ", as many as the budget allowed" * (len(guesses.part) < len(part))
                return guesses, f"this model, on {name}{cut}"
        if candidate.features is None:
            return self._on(candidate, self.val), "no image was held out"
        guesses = self._by_cross_validation(candidate)
        whole = len(guesses.part) > len(candidate.rows) / 2
        how = f"{FOLDS}-fold cross-validation" if whole else "a held-out fifth"
        of_what = "the probe that this model started from" if candidate.is_tuned else None
        return guesses, f"{of_what or 'probes like this one'}, by {how}{owning_up}"

    def _by_cross_validation(self, candidate: Candidate) -> Guesses:
        logits = candidate.cross_validated
        if logits is None and (logits := self._cross_validated.get(candidate)) is None:
            assert candidate.features is not None
            options, labels = self.workshop.options, self.labels[candidate.rows]
            parts, folds = parts_of(candidate.embedder.network.towers), self.folds_for(candidate)
            logits = cross_validate(
                candidate.features, labels, parts, options.head, options.seed, folds
            )
            self._cross_validated[candidate] = logits
        return self._of_rows(candidate.rows, logits)

    def _of_rows(self, rows: np.ndarray, logits: np.ndarray) -> Guesses:
        known = ~np.isnan(logits[:, 0]) & ~self.intake.spoiled[rows]
        return Guesses(self.intake.train[rows[known]], softmax(logits[known]), by_folds=True)

    def _on(self, candidate: Candidate, part: Part) -> Guesses:
        deadline = self.workshop.deadline
        if deadline < math.inf:
            part = part[interleaved(part.ids(self.intake.classes), self.workshop.options.seed)]
        probabilities = candidate.probabilities(part.samples, deadline, FEWEST_SCORED)
        return Guesses(part[: len(probabilities)], probabilities)


def paired(old: Guesses, new: Guesses) -> tuple[Guesses, Guesses]:
    """Both on the images that they share."""
    row_of = {id(sample): row for row, sample in enumerate(old.part.samples)}
    rows = np.array([row_of.get(id(sample), -1) for sample in new.part.samples], int)
    return old[rows[rows >= 0]], new[rows >= 0]


def balanced_accuracy(guesses: Guesses, classes: list[str]) -> float:
    truths = guesses.part.ids(classes)
    hits = guesses.probabilities.argmax(1) == truths
    return float(np.average(hits, weights=1 / np.bincount(truths)[truths]))


def evidence_of(old: Guesses, new: Guesses, classes: list[str]) -> Evidence | None:
    """Of a gain in balanced accuracy, for `paired` answers."""
    answers = (each.probabilities.argmax(1) for each in (old, new))
    return gain_in_accuracy(new.labels(classes), *answers)


def gain_in_accuracy(truths: Labels, old: np.ndarray, new: np.ndarray) -> Evidence | None:
    """Return the evidence that the `new` class ids have a higher balanced accuracy."""
    if len(truths) < FEWEST_IMAGES:
        return None
    before, after = ((answers == truths.ids).astype(int) for answers in (old, new))
    weights = 1 / truths.counts[truths.ids]
    # One made-up win and one loss, or a single disagreement would look like a certainty.
    gains, weights = np.append(after - before, [1, -1]), np.append(weights, [weights.mean()] * 2)
    groups = np.append(truths.groups, truths.groups.min() - np.array([1, 2]))
    return weigh(lambda times: float(np.average(gains, weights=weights * times)), groups)
