"""The unlabeled images that a run learns from."""

import heapq
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fewlabel.cache import digest
from fewlabel.data.copies import find_copies
from fewlabel.data.dataset import Dataset, Sample
from fewlabel.data.related import find_related
from fewlabel.data.splits import split_groups
from fewlabel.data.survey import survey
from fewlabel.progress import listed, log
from fewlabel.recipes.intake import Intake, Part, of_depth


class Pool(Part):
    """Surveyed, and in a random order, so that any beginning is a fair sample.

    An image has the group of the training images that it belongs with, or a negative one.
    """

    def apart_from(self, held_out: Part) -> "Pool":
        """Without the images that share a group with these training images."""
        return self[~np.isin(self.groups, held_out.groups)]

    @property
    def key(self) -> str:
        """For the name of a checkpoint."""
        return digest(*(sample.surveyed.digest for sample in self.samples), self.groups.tobytes())


def draw_pool(intake: Intake, most: int, seed: int) -> Pool:
    """Up to `most` unlabeled images: readable, distinct, and unrelated to those that give scores.

    The others are never opened. Unreadable ones are added to `intake.unreadable`.
    """
    drawn = sampled(intake.unlabeled, most, seed)
    if len(drawn) < len(intake.unlabeled):
        log.info(f"Sampling {len(drawn):,} of the {len(intake.unlabeled):,} unlabeled images.")
    surveyed = survey(Dataset(unlabeled=drawn, task=intake.task))
    drawn, misfits = of_depth(surveyed.dataset.unlabeled, intake.window)
    for file in surveyed.unreadable + misfits:
        log.warning(f"Skipping {file.name}: {file.reason}")
        intake.unreadable.append(file)

    samples = [*intake.train.samples, *intake.scoring, *drawn]
    trained, first = len(intake.train), len(samples) - len(drawn)
    copies = find_copies(samples)
    groups = split_groups(samples, find_related(samples, copies))
    leaks = np.isin(groups[first:], groups[trained:first])
    if leaked := [drawn[row].name for row in np.flatnonzero(leaks)]:
        log.warning(
            "Kept out of the pool, since the test or validation data holds a copy, edited or not, "
            f"or the same group: {listed(leaked)}."
        )
        intake.leaked.extend(leaked)
    is_new = np.zeros(len(samples), bool)
    is_new[np.unique(copies, return_index=True)[1]] = True
    tied = -1 - np.arange(len(samples))
    tied[groups[:trained]] = intake.train.groups
    return Pool(drawn, tied[groups[first:]])[is_new[first:] & ~leaks]


def sampled(samples: Sequence[Sample], most: int, seed: int) -> list[Sample]:
    """By a digest of each name, so that the sample, and its cached features, outlast additions."""

    def lot(sample: Sample) -> str:
        source = sample.source
        name = "/".join(source.parts[-2:]) if isinstance(source, Path) else sample.name
        return digest(f"{seed} {name}")

    return heapq.nsmallest(most, samples, key=lot)
