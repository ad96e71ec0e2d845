"""The search for pairs of images of which one may be a mirrored, turned or cropped other."""

from functools import cache
from itertools import product

import numpy as np

from fewlabel.data.duplicates.thumbnails import blur, detail, grid, sample
from fewlabel.neighbours import nearest, unit

_SIDE = 20  # of the image that views are cut from
_POINTS = 10  # a side of a descriptor
_SPAN = 0.8  # of the image; the rim is what crops and turns change most
_ORIENTATIONS = 3  # of the eight, under which each image is indexed
_PER_VIEW = 4
_PER_IMAGE = 5
_LEAST_COSINE = 0.5
_CHUNK = 5000  # images whose views are held at once
_PER_CENTRE = 500  # descriptors in the index
_LISTS = 4  # in which each of them is filed


class _InvertedIndex:
    """An inverted file: each descriptor is listed under its nearest centres, a query reads one.

    With dozens of queries an image, this is several times faster than a graph index.
    """

    def __init__(self, descriptors: np.ndarray) -> None:
        count = len(descriptors) // _PER_CENTRE
        rows = np.random.default_rng(0).choice(len(descriptors), count if count > _LISTS else 1)
        self._descriptors, self._centres = descriptors, descriptors[rows]
        filed = nearest(descriptors, _LISTS, self._centres)[0]
        self._lists = [np.flatnonzero(filed == i) // filed.shape[1] for i in range(len(rows))]

    def search(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return for each hit the row of its query, the row of its descriptor, and their cosine."""
        centres, found = nearest(queries, 1, self._centres)[0][:, 0], []
        for centre in np.unique(centres):
            asking, listed = np.flatnonzero(centres == centre), self._lists[centre]
            hits, cosines = nearest(queries[asking], _PER_VIEW, self._descriptors[listed])
            close = cosines > _LEAST_COSINE
            found.append((asking[np.nonzero(close)[0]], listed[hits[close]], cosines[close]))
        query, hit, cosine = (np.concatenate(parts) for parts in zip(*found, strict=True))
        return query, hit, cosine


def candidate_pairs(
    pixels: np.ndarray, sought: np.ndarray, among: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (m, 2) rows of thumbnails, and (m, 3, 3) rough affine maps from second to first.

    Crops and small turns of the rows `sought` are looked up among the whole images of the rows
    `among`. To save trying all eight orientations, each descriptor is first turned to face one way.
    """
    coarse = np.vstack([blur(pixels[i : i + 256], _SIDE, 1) for i in range(0, len(pixels), 256)])
    coarse = coarse.reshape(len(coarse), -1)
    whole, whole_turns = _descriptors(coarse[among] @ _view_matrices()[0], _ORIENTATIONS)
    # The symmetry that applies one and undoes another, for each two.
    products = np.einsum("aij,bkj->abik", _symmetries(), _symmetries())
    relative = np.einsum("abij,cij->abc", products, _symmetries()).argmax(axis=2)
    index, found = _InvertedIndex(whole), []
    for rows in np.array_split(sought, 1 + len(sought) // _CHUNK):
        part = coarse[rows]
        oriented = [_descriptors(part @ matrix, 1) for matrix in _view_matrices()]
        queries, turns = (np.concatenate(arrays) for arrays in zip(*oriented, strict=True))
        query, hit, cosine = index.search(queries)
        view, row = np.divmod(query, len(part))
        pairs = np.column_stack([rows[row], among[hit // _ORIENTATIONS]])
        symmetry = relative[turns[query], whole_turns[hit]]
        best = _best_of_each(pairs, symmetry, cosine)
        best = best[np.argsort(pairs[best, 0], kind="stable")]
        owners = pairs[best, 0]
        best = best[np.arange(len(best)) - np.searchsorted(owners, owners) < _PER_IMAGE]
        found.append((pairs[best], view[best], symmetry[best], cosine[best]))
    pairs, view, symmetry, cosine = (np.concatenate(parts) for parts in zip(*found, strict=True))
    best = _best_of_each(np.sort(pairs, axis=1), symmetry, cosine)
    return pairs[best], _views()[view[best]] @ _symmetries()[symmetry[best]]


def _best_of_each(pairs: np.ndarray, symmetry: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    """Return the rows of the best view for each pair of two images and each symmetry, best first.

    A shirt looks much like its mirror image, so only alignment can tell which way it fits.
    """
    order = np.argsort(-cosines, kind="stable")
    order = order[pairs[order, 0] != pairs[order, 1]]
    keys = (pairs[:, 0] << 32) + (pairs[:, 1] << 3) + symmetry
    return order[np.sort(np.unique(keys[order], return_index=True)[1])]


def _descriptors(views: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the views' detail in the `count` orientations that best fit a pattern, and those."""
    descriptors = detail(views.reshape(-1, _POINTS, _POINTS), _POINTS).reshape(views.shape)
    orders, patterns = _permutations()
    turns = np.argsort(descriptors @ patterns, axis=1)[:, :count].ravel()
    rows = np.arange(len(descriptors)).repeat(count)
    return unit(descriptors).ravel().take(orders[turns] + _POINTS**2 * rows[:, None]), turns


@cache
def _symmetries() -> np.ndarray:
    """Return (8, 3, 3): the mirrorings and quarter turns."""
    flips = [np.diag([x, y, 1]) for x, y in product((1, -1), repeat=2)]
    return np.array(flips + [flip[[1, 0, 2]] for flip in flips], np.float32)


@cache
def _permutations() -> tuple[np.ndarray, np.ndarray]:
    """Return how each symmetry reorders a descriptor, and the pattern as each would meet it."""
    x, y, _ = np.rint(((_symmetries() @ grid(_POINTS) + 1) * _POINTS - 1) / 2).transpose(1, 0, 2)
    orders = (y * _POINTS + x).astype(np.intp)
    x, y, _ = grid(_POINTS)
    pattern = np.exp(-8 * ((x - 0.45) ** 2 + (y - 0.2) ** 2))
    return orders, pattern[np.argsort(orders, axis=1)].T


@cache
def _views() -> np.ndarray:
    """Return (v, 3, 3) affine maps into an image: the whole, then crops, shifts and small turns."""
    steps = list(product((0, -1, 1), repeat=2))
    sizes = ((1, 0.1), (0.9, 0.1), (0.8, 0.13))
    views = [(size, 0, x * shift, y * shift) for size, shift in sizes for x, y in steps]
    views += [(size, angle, 0, 0) for size in (1, 0.87) for angle in (-14, -7, 7, 14)]
    maps = []
    for size, degrees, x, y in views:
        cos, sin = size * np.cos(np.radians(degrees)), size * np.sin(np.radians(degrees))
        maps.append([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])
    return np.array(maps, np.float32)


@cache
def _view_matrices() -> np.ndarray:
    """Return for each view the matrix that cuts it from a coarse image."""
    pixels = np.eye(_SIDE**2, dtype=np.float32).reshape(-1, _SIDE, _SIDE)
    points = grid(_POINTS) * np.array([[_SPAN], [_SPAN], [1]], np.float32)
    return np.stack([sample(pixels, (view @ points)[None, :2]) for view in _views()])
