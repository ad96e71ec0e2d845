"""Dropping the towers that add nothing on this data, so that they cost nothing at prediction."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy  # it loads each part on first use

from fewlabel.probing.feature_weighting import feature_blocks
from fewlabel.probing.labels import Labels, interleaved
from fewlabel.probing.probe import fit_probe
from fewlabel.runtime.manifest import Tower, Towers
from fewlabel.runtime.network import Network, prefixed, under

_FEWEST_IMAGES, _MOST_IMAGES = 30, 1000
_TOLERANCE = 0.04  # of log loss, which is worth about half a point of accuracy


def choose_towers(
    features: np.ndarray,
    labels: Labels,
    towers: Sequence[Tower],
    seed: int,
    names: np.ndarray | None = None,
) -> list[int]:
    """Return the indices of the towers to keep. The costliest is tried for dropping first.

    A tower goes only where the labels show that it is not needed: without it, the out-of-fold log
    loss, plus two standard errors, is within a small tolerance of that with all the towers.
    """
    kept = list(range(len(towers)))
    rows = interleaved(labels.ids, seed)[: max(_MOST_IMAGES, 4 * labels.classes)]
    features, labels = features[rows], labels[rows]
    scored = labels.learnable(labels.folds(seed))
    if len(towers) == 1 or scored.sum() < _FEWEST_IMAGES:
        return kept

    def losses(indices: list[int]) -> np.ndarray:
        columns = columns_of(towers, indices)
        blocks = feature_blocks([towers[index] for index in indices])
        own = names_within(names, columns)
        logits = fit_probe(features[:, columns], labels, blocks, "linear", seed, own).out_of_fold
        logs = scipy.special.log_softmax(logits[scored], axis=1)
        return -logs[np.arange(len(logs)), labels.ids[scored]]

    with_all = losses(kept)
    weights = 1 / labels[scored].counts[labels.ids[scored]]  # a rare class counts like any other
    weights /= weights.sum()
    for index in sorted(kept, key=lambda index: -towers[index].multiply_adds):
        if not (others := [other for other in kept if other != index]):
            break
        rises = losses(others) - with_all
        mean = weights @ rises
        if mean + 2 * np.linalg.norm(weights * (rises - mean)) <= _TOLERANCE:
            kept = others
    return kept


def tower_columns(towers: Sequence[Tower]) -> list[np.ndarray]:
    """Return each tower's columns among the joined features."""
    ends = np.cumsum([sum(tower.widths) for tower in towers])
    return np.split(np.arange(ends[-1]), ends[:-1])


def columns_of(towers: Sequence[Tower], kept: Sequence[int]) -> np.ndarray:
    """Return the columns of the towers that are `kept`."""
    columns = tower_columns(towers)
    return np.concatenate([columns[index] for index in kept])


def names_within(names: np.ndarray | None, columns: np.ndarray) -> np.ndarray | None:
    """Return these columns of the names' vectors, or None if their tower is not among them."""
    return names[:, columns] if names is not None and names[:, columns].any() else None


def with_towers(network: Network, kept: Sequence[int]) -> Network:
    """Return a network of some of the towers. Its input, and so their features, stay the same."""
    tensors: dict[str, np.ndarray] = {}
    for new, old in enumerate(kept):
        tensors |= prefixed(f"towers.{new}.", under(f"towers.{old}.", network.tensors))
    architecture = Towers(towers=tuple(network.towers[index] for index in kept))
    return replace(network, architecture=architecture, tensors=tensors)
