"""Which images show one picture, and so must stay on one side of every split."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fewlabel.data.dataset import Sample
from fewlabel.data.duplicates.connected_components import cluster_ids, link_equal
from fewlabel.data.duplicates.edited_copies import LARGEST_GROUP, find_edited_copies
from fewlabel.data.duplicates.exact_copies import find_copies


def find_related(samples: Sequence[Sample], copies: np.ndarray | None = None) -> np.ndarray:
    """Return an id for each surveyed sample, shared by a picture, its copies, edits and burst.

    `copies` is the answer of `find_copies`, if that is at hand.
    """
    copies = find_copies(samples) if copies is None else copies
    distinct = np.unique(copies, return_index=True)[1].tolist()
    edits = link_equal(find_edited_copies([samples[row] for row in distinct]).tolist())
    links = [(distinct[a], distinct[b]) for a, b in edits]
    links += link_equal(copies.tolist()) + link_equal(_roboflow_stems(samples))
    return cluster_ids(len(samples), links)


def _roboflow_stems(samples: Sequence[Sample]) -> list[str | None]:
    """Return the name of each image's original, which Roboflow keeps before `.rf.`."""
    names = (sample.source.name if isinstance(sample.source, Path) else "" for sample in samples)
    stems = [name.partition(".rf.")[0] if ".rf." in name else None for name in names]
    # Many different photos may have been uploaded under one name, such as image.jpg.
    counts, most = Counter(stems), min(LARGEST_GROUP, len(samples) / 2)
    return [stem if counts[stem] <= most else None for stem in stems]
