"""Which images show one picture, and so must stay on one side of every split."""

from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from fewlabel.data.dataset import Sample
from fewlabel.data.duplicates.connected_components import cluster_ids, link_equal
from fewlabel.data.duplicates.edited_copies import find_edited_copies
from fewlabel.data.duplicates.exact_copies import find_copies

_MOST_VERSIONS = 64  # that Roboflow is taken to have made of one photo


def find_related(samples: Sequence[Sample], copies: np.ndarray | None = None) -> np.ndarray:
    """Return an id for each surveyed sample, shared by a picture, its copies, edits and burst.

    `copies` is the answer of `find_copies`, if that is at hand.
    """
    copies = find_copies(samples) if copies is None else copies
    distinct = np.unique(copies, return_index=True)[1].tolist()
    edits = link_equal(find_edited_copies([samples[row] for row in distinct]).tolist())
    links = [(distinct[a], distinct[b]) for a, b in edits]
    links += link_equal(copies.tolist()) + link_equal(_roboflow_originals(samples))
    return cluster_ids(len(samples), links)


def _roboflow_originals(samples: Sequence[Sample]) -> list[Hashable | None]:
    """Return a key for each image's original, whose name Roboflow keeps before `.rf.`.

    Many photos may have been uploaded under one name. A name that most files have joins nothing.
    One that occurs in several classes, as 0.jpg may, joins only files of one class and folder.
    """
    paths = [sample.source if isinstance(sample.source, Path) else Path() for sample in samples]
    stems = [path.name.partition(".rf.")[0] if ".rf." in path.name else None for path in paths]
    labels = [sample.label for sample in samples]
    classes = Counter(stem for stem, label in set(zip(stems, labels, strict=True)) if label)
    keys = [
        (stem, label, path.parent) if stem and classes[stem] > 1 else stem
        for stem, label, path in zip(stems, labels, paths, strict=True)
    ]
    counts, most = Counter(keys), min(_MOST_VERSIONS, len(samples) / 2)
    return [key if counts[key] <= most else None for key in keys]
