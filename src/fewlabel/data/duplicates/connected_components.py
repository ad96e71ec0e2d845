"""Joining linked items into clusters."""

from collections.abc import Hashable, Iterable

import numpy as np


def link_equal(keys: Iterable[Hashable | None]) -> list[tuple[int, int]]:
    """Link each item to the first with the same key. None links nothing."""
    first: dict[Hashable, int] = {}
    links = ((first.setdefault(key, i), i) for i, key in enumerate(keys) if key is not None)
    return [(a, b) for a, b in links if a != b]


def cluster_ids(count: int, links: Iterable[tuple[int, int]]) -> np.ndarray:
    """Return a cluster id for each of `count` items, from 0 in order of first appearance."""
    parent = list(range(count))

    def root(item: int) -> int:
        while parent[item] != item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    for a, b in links:
        low, high = sorted((root(a), root(b)))
        parent[high] = low
    return np.unique([root(item) for item in range(count)], return_inverse=True)[1]
