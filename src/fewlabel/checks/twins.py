"""Duplicates, and leaks between splits."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

import numpy as np

from fewlabel.checks.records import Checks, Twins
from fewlabel.data.copies import find_copies
from fewlabel.data.dataset import SPLITS, Dataset


def check_twins(dataset: Dataset, copies: np.ndarray | None = None) -> Checks:
    """Of a surveyed dataset. `copies` saves finding them again."""
    samples = list(dataset.samples())
    splits: list[str] = [split for split in SPLITS for _ in dataset.split(split)]
    copies = find_copies(samples) if copies is None else copies

    def twins(rows: list[int], group: str | None = None) -> Twins:
        names, labels = [samples[row].name for row in rows], [samples[row].label for row in rows]
        return Twins(names, [splits[row] for row in rows], labels, group)

    pictures = [twins(rows) for rows in _shared(copies.tolist())]
    groups = [twins(rows, samples[rows[0]].group) for rows in _shared(s.group for s in samples)]
    duplicates = [found for found in pictures if not _leaks(found)]
    duplicates.sort(key=lambda found: (not found.disagree, -len(found.names)))
    return Checks(duplicates, list(filter(_leaks, pictures + groups)))


def _shared(keys: Iterable[Hashable | None]) -> list[list[int]]:
    """The rows of each key that comes more than once."""
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return [found for key, found in rows.items() if key is not None and len(found) > 1]


def _leaks(twins: Twins) -> bool:
    splits = set(twins.splits)
    return len(splits) > 1 and not splits.isdisjoint(("val", "test"))
