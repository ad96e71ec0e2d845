"""From a pool of images, and perhaps a model, to the ones to label next."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fewlabel.active_learning.candidates import CandidatePool, embedder_for, has_features
from fewlabel.active_learning.known_labels import find_training_images
from fewlabel.active_learning.selection import near_copies, select_batch
from fewlabel.active_learning.uncertainty import (
    MarginUncertainty,
    Uncertainty,
    probe_uncertainty,
    reason_for,
)
from fewlabel.data.dataset import Sample
from fewlabel.data.duplicates.exact_copies import find_copies
from fewlabel.devices import choose_device
from fewlabel.pipeline.budget import Budget, now
from fewlabel.pipeline.config import BackboneConfig, RunConfig
from fewlabel.pipeline.costs import Cost
from fewlabel.pipeline.image_hashes import image_hashes
from fewlabel.pipeline.pool import sampled
from fewlabel.progress import log, track
from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import Output

_EMBEDDING_SECONDS = 170  # of the reference machine, without a budget
_LONGEST_SECONDS = 480  # of this one, without a budget
_HASHING_SHARE, _LOOKING_SHARE = 0.1, 0.85  # of the time


@dataclass(frozen=True)
class SuggestedImage:
    sample: Sample  # surveyed
    reason: str
    guess: Output | None = None  # the model's answer
    guessed: Mapping[str, Any] = field(default_factory=dict)  # as `suggest --json` prints it

    @property
    def model_label(self) -> str | None:
        return self.guessed.get("model_label")


def pick_images(
    pool: list[Sample],
    labeled: list[Sample],
    count: int,
    model: Model | None,
    backbone: BackboneConfig,
    options: RunConfig,
) -> list[SuggestedImage]:
    """Choose up to `count` of the `pool`, best first."""
    budget = Budget.of(options.budget or _LONGEST_SECONDS)
    labeled_budget, pool_budget = budget.share(_LOOKING_SHARE / 2), budget.share(_LOOKING_SHARE)
    uncertainty = model.task.uncertainty(model, choose_device(options.device)) if model else None
    pool = sampled(pool, len(pool), options.seed)
    candidates = CandidatePool(embedder_for(pool, backbone, options, model))
    affordable = _EMBEDDING_SECONDS / Cost.of(candidates.embedder.network).embed
    most = len(pool) if options.budget else max(int(affordable), 2 * count)
    marks = set(model.learned.tolist()) if model else set()
    learned = find_training_images(pool, marks, budget.share(_HASHING_SHARE))
    taken = set(map(id, learned))
    pool = [sample for sample in pool if id(sample) not in taken]

    def take(samples: list[Sample], budget: Budget, at_least: int) -> Iterator[Sample]:
        """In batches of about a second or more, until their share of the time is spent."""
        start, size, first = 0, 16, len(candidates.samples)
        while start < len(samples):
            began, enough = now(), len(candidates.samples) - first >= at_least
            if enough and budget.is_spent:
                return
            batch = samples[start : start + size]
            readable = candidates.readable(batch)
            features = candidates.add(readable)
            if uncertainty:
                uncertainty.add_images(readable, features)
            yield from batch
            start, size = start + size, min(2048, size * (2 if now() - began < 1 else 1))

    # Every labeled image rules out its copies, though there may be no time to embed them all.
    labeled = candidates.readable(sampled([*labeled, *learned], len(labeled) + len(learned), 0))
    if absent := len(marks.difference(image_hashes(labeled).tolist())):
        log.info(
            f"If these images may hold resized or re-encoded copies of the {absent:,} that the "
            "model learned elsewhere, give those with --labeled."
        )
    list(take(labeled[: max(most // 2, 1000)], labeled_budget, at_least=count))
    known = len(candidates.samples)
    drawn = take(pool[:most], pool_budget, at_least=2 * count)
    if (seen := sum(1 for _ in track(drawn, "Looking", len(pool[:most])))) < len(pool):
        log.info(
            f"Choosing among a random {seen:,} of the {len(pool):,} unlabeled images. "
            "A longer --budget, or a lighter --backbone, takes in more."
        )
    candidates.check_any()
    return _picks(candidates, known, labeled[known:], count, model, uncertainty, options.seed)


def _picks(
    candidates: CandidatePool,
    known: int,
    more_labeled: list[Sample],
    count: int,
    model: Model | None,
    uncertainty: Uncertainty | None,
    seed: int,
) -> list[SuggestedImage]:
    """The first `known` candidates are labeled."""
    samples, size = candidates.samples, len(candidates.samples)
    copies = find_copies([*samples, *more_labeled])
    labeled, barred = np.arange(size) < known, np.isin(copies[:size], copies[size:])
    if model:
        labeled |= np.isin(image_hashes(samples), model.learned)
        if has_features(model) and model.exemplars:
            candidates.space.add(model.exemplars.features)
    vectors = candidates.space.vectors()
    barred |= near_copies(vectors[:size], vectors[size:])
    names = {row: s.label for row, s in enumerate(samples[:known]) if s.label is not None}
    doubts = uncertainty or probe_uncertainty(vectors, names)
    unsure, worth = doubts.weights() if doubts else (np.ones(size), np.ones(size))

    def padded(values: np.ndarray, value: int) -> np.ndarray:
        """For the model's exemplars, which stand for labeled images that may not be here."""
        return np.pad(values, (0, len(vectors) - size), constant_values=value)

    picks = select_batch(
        vectors,
        count,
        padded(labeled, True),
        uncertainty=padded(unsure, 0),
        worth=padded(worth, 0),
        copies=padded(copies[:size], -1),
        barred=padded(barred, False),
        seed=seed,
    )
    picked = [SuggestedImage(samples[pick.row], reason_for(pick, doubts)) for pick in picks]
    rows = [pick.row for pick in picks]
    if uncertainty:
        pairs = zip(picked, uncertainty.guesses(rows, samples), strict=True)
        return [
            replace(one, guess=guess, guessed=guess.as_guess() if guess else {})
            for one, guess in pairs
        ]
    if isinstance(doubts, MarginUncertainty):  # of a probe on the known labels
        guessed = (
            dict(zip(("model_label", "confidence"), doubts.guess(row), strict=True)) for row in rows
        )
        return [replace(one, guessed=guess) for one, guess in zip(picked, guessed, strict=True)]
    return picked
