"""From a pool of images, and perhaps a model, to the ones to label next."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewlabel.choosing.doubts import ClassDoubts, probe_doubts, reason_for
from fewlabel.choosing.picks import choose, near_copies
from fewlabel.data.copies import find_copies
from fewlabel.data.dataset import Sample
from fewlabel.progress import log, track
from fewlabel.recipes.costs import Cost
from fewlabel.recipes.learned import marks_of
from fewlabel.recipes.options import Options
from fewlabel.recipes.pool import sampled
from fewlabel.recipes.suggesting.candidates import Candidates, embedder_for
from fewlabel.recipes.suggesting.guide import Guide
from fewlabel.recipes.suggesting.to_label import learned_among

_EMBEDDING_SECONDS = 170  # of the reference machine, without a budget
_LONGEST_SECONDS = 480  # of this one, without a budget
_HASHING_SHARE, _LOOKING_SHARE = 0.1, 0.85  # of the time


@dataclass(frozen=True)
class Picked:
    sample: Sample  # surveyed
    reason: str
    guess: tuple[str, float] | None  # a classifier's


def pick_images(
    pool: list[Sample],
    labeled: list[Sample],
    count: int,
    guide: Guide | None,
    options: Options,
    started: float,
) -> list[Picked]:
    """Up to `count` of the `pool`, best first. `started` is on the monotonic clock."""
    seconds, model = options.budget or _LONGEST_SECONDS, guide.model if guide else None
    pool = sampled(pool, len(pool), options.seed)
    candidates = Candidates(embedder_for(pool, options, model))
    affordable = _EMBEDDING_SECONDS / Cost.of(candidates.embedder.network).embed
    most = len(pool) if options.budget else max(int(affordable), 2 * count)
    marks = set(model.learned.tolist()) if model else set()
    learned = learned_among(pool, marks, time.monotonic() + _HASHING_SHARE * seconds)
    taken = set(map(id, learned))
    pool = [sample for sample in pool if id(sample) not in taken]

    def take(samples: list[Sample], share: float, at_least: int) -> Iterator[Sample]:
        """In batches of about a second or more, until their share of the time is spent."""
        start, size, first = 0, 16, len(candidates.samples)
        while start < len(samples):
            began, enough = time.monotonic(), len(candidates.samples) - first >= at_least
            if enough and began > started + share * seconds:
                return
            batch = samples[start : start + size]
            readable = candidates.readable(batch)
            features = candidates.add(readable)
            if guide:
                guide.look_at(readable, features)
            yield from batch
            start, size = start + size, min(2048, size * (2 if time.monotonic() - began < 1 else 1))

    # Every labeled image rules out its copies, though there may be no time to embed them all.
    labeled = candidates.readable(sampled([*labeled, *learned], len(labeled) + len(learned), 0))
    if absent := len(marks.difference(marks_of(labeled).tolist())):
        log.info(
            f"If these images may hold resized or re-encoded copies of the {absent:,} that the "
            "model learned elsewhere, give those with --labeled."
        )
    list(take(labeled[: max(most // 2, 1000)], _LOOKING_SHARE / 2, at_least=count))
    known = len(candidates.samples)
    drawn = take(pool[:most], _LOOKING_SHARE, at_least=2 * count)
    if (seen := sum(1 for _ in track(drawn, "Looking", len(pool[:most])))) < len(pool):
        log.info(
            f"Choosing among a random {seen:,} of the {len(pool):,} unlabeled images. "
            "A longer --budget, or a lighter --backbone, takes in more."
        )
    candidates.check_any()
    return _picks(candidates, known, labeled[known:], count, guide, options.seed)


def _picks(
    candidates: Candidates,
    known: int,
    more_labeled: list[Sample],
    count: int,
    guide: Guide | None,
    seed: int,
) -> list[Picked]:
    """The first `known` candidates are labeled."""
    samples, size = candidates.samples, len(candidates.samples)
    copies = find_copies([*samples, *more_labeled])
    labeled, barred = np.arange(size) < known, np.isin(copies[:size], copies[size:])
    if guide:
        labeled |= np.isin(marks_of(samples), guide.model.learned)
        if not guide.engine and guide.model.exemplars:
            candidates.space.add(guide.model.exemplars.features)
    vectors = candidates.space.vectors()
    barred |= near_copies(vectors[:size], vectors[size:])
    names = {row: s.label for row, s in enumerate(samples[:known]) if s.label is not None}
    doubts = guide.doubts if guide else probe_doubts(vectors, names)
    unsure, worth = doubts.weights() if doubts else (np.ones(size), np.ones(size))

    def padded(values: np.ndarray, value: int) -> np.ndarray:
        """For the model's exemplars, which stand for labeled images that may not be here."""
        return np.pad(values, (0, len(vectors) - size), constant_values=value)

    picks = choose(
        vectors,
        count,
        padded(labeled, True),
        doubts=padded(unsure, 0),
        worth=padded(worth, 0),
        copies=padded(copies[:size], -1),
        barred=padded(barred, False),
        seed=seed,
    )
    guess = doubts.guess if isinstance(doubts, ClassDoubts) else lambda row: None
    return [Picked(samples[p.row], reason_for(p, doubts), guess(p.row)) for p in picks]
