"""Descriptors of the shape and the colour of small pictures, which need no network."""

import numpy as np
from PIL import Image

SIDE = 64  # of a picture
_CELLS, _DIRECTIONS = 16, 8
_HUES, _LEVELS = 24, 12

# Kinds of features, each (N, its own width).
Blocks = list[np.ndarray]


def shape_blocks(pictures: np.ndarray) -> Blocks:
    """Describe the edges of (N, SIDE, SIDE, 3) pictures, whatever their brightness and contrast.

    These are histograms of oriented gradients on several grids, and how often two directions lie
    side by side, which does not depend on where the object is.
    """
    signed = np.array([_gradient_histograms(picture) for picture in pictures])
    unsigned = signed[..., : _DIRECTIONS // 2] + signed[..., _DIRECTIONS // 2 :]
    blocks = [_pooled(maps, side) for maps in (signed, unsigned) for side in (1, 2, 4, 8)]
    for maps in (signed, unsigned):
        blocks += [_cooccurrences(_pooled(maps, side)) for side in (8, 16)]
    return [_root_shares(block) for block in blocks]


def colour_blocks(pictures: np.ndarray) -> Blocks:
    """Describe the hue, saturation and brightness of the pictures, and of their middles."""
    small = np.ascontiguousarray(pictures[:, ::2, ::2])
    column = Image.fromarray(small.reshape(-1, SIDE // 2, 3))
    hsv = np.asarray(column.convert("HSV")).reshape(small.shape) / 256
    middle = slice(SIDE // 8, -SIDE // 8)
    blocks = []
    for region in (hsv, hsv[:, middle, middle]):
        hue, saturation, value = region.reshape(len(pictures), -1, 3).transpose(2, 0, 1)
        chroma, ones = saturation * value, np.ones_like(hue)
        blocks += [
            _histograms(hue, chroma, _HUES),
            _histograms(saturation, ones, _LEVELS),
            _histograms(value, ones, _LEVELS),
        ]
    return [_root_shares(block) for block in blocks]


def _gradient_histograms(picture: np.ndarray) -> np.ndarray:
    """Return (cells, cells, directions). A gradient is shared by the two nearest directions."""
    down, across = np.gradient(np.asarray(Image.fromarray(picture).convert("L"), np.float32))
    strength = np.sqrt(down**2 + across**2)
    direction = np.arctan2(down, across) * np.float32(_DIRECTIONS / (2 * np.pi))
    lower = np.floor(direction)
    cell = np.arange(SIDE) * _CELLS // SIDE
    first_bin = (cell[:, None] * _CELLS + cell) * _DIRECTIONS
    counts = np.zeros(_CELLS**2 * _DIRECTIONS)
    for step, share in ((0, 1 + lower - direction), (1, direction - lower)):
        bins = first_bin + (lower.astype(int) + step) % _DIRECTIONS
        counts += np.bincount(bins.ravel(), (strength * share).ravel(), len(counts))
    return counts.reshape(_CELLS, _CELLS, _DIRECTIONS).astype(np.float32)


def _pooled(maps: np.ndarray, side: int) -> np.ndarray:
    step = _CELLS // side
    return maps.reshape(len(maps), side, step, side, step, -1).sum(2).sum(3)


def _cooccurrences(maps: np.ndarray) -> np.ndarray:
    """Sum the products of each two directions in neighbouring cells."""
    neighbours = [
        (maps[:, :, :-1], maps[:, :, 1:]),
        (maps[:, :-1], maps[:, 1:]),
        (maps[:, :-1, :-1], maps[:, 1:, 1:]),
        (maps[:, :-1, 1:], maps[:, 1:, :-1]),
    ]
    flat = (len(maps), -1, maps.shape[-1])
    return np.hstack([one.reshape(flat).mT @ other.reshape(flat) for one, other in neighbours])


def _histograms(values: np.ndarray, weights: np.ndarray, bins: int) -> np.ndarray:
    """Return a histogram for each row of values from 0 to under 1."""
    rows = zip((values * bins).astype(int), weights, strict=True)
    return np.array([np.bincount(row, row_weights, bins) for row, row_weights in rows])


def _root_shares(counts: np.ndarray) -> np.ndarray:
    flat = counts.reshape(len(counts), -1)
    return np.sqrt(flat / (flat.sum(1, keepdims=True) + 1e-6)).astype(np.float32)
