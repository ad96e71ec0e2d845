"""The step that ends every reader: sorting its samples into the splits of a dataset."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from fewlabel.data.dataset import SPLITS, Dataset, Sample, Split


class SampleRow(NamedTuple):
    """A sample, the folder or file that it was read from, and the split stated there."""

    place: Path | str
    sample: Sample
    split: Split | None = None  # None means train


def as_dataset(rows: Iterable[SampleRow], label_files: Iterable[Path] = ()) -> Dataset:
    """Sort rows into splits. One without a target is unlabeled, whatever its split."""
    found: dict[object, dict[Split, list[Sample]]] = defaultdict(lambda: {s: [] for s in SPLITS})
    for place, sample, split in rows:
        if sample.target is None:
            found[place]["unlabeled"].append(sample)
        elif split == "unlabeled":
            found[place][split].append(replace(sample, target=None))
        else:
            found[place][split or "train"].append(sample)
    dataset = Dataset(label_files=list(label_files))
    for origin, splits in found.items():
        for name, samples in splits.items():
            dataset.add(origin, name, samples)
    return dataset


def rows_of(dataset: Dataset) -> Iterator[SampleRow]:
    """Yield the rows that a dataset was made of."""
    samples = {split: iter(dataset.split(split)) for split in SPLITS}
    for source in dataset.roles:
        for sample in islice(samples[source.role], source.count):
            yield SampleRow(source.place, sample, source.role)
