"""Darknet's resize: bilinear, corner-aligned, in float32 and without antialiasing."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image


class Axis(NamedTuple):
    """`length` pixels from `start` are scaled to `resized`; `kept` follow the first `skipped`."""

    start: int
    length: int
    resized: int
    skipped: int
    kept: int


def darknet_resize(image: Image.Image, x: Axis, y: Axis) -> np.ndarray:
    """An RGB image as unrounded (y.kept, x.kept, 3) float32."""
    rows = np.asarray(image).reshape(image.height, -1)
    above, below, down = _taps(y, 1)
    left, right, across = _taps(x, 3)
    tall = _blend(rows.take(above, 0), rows.take(below, 0), down[:, None])
    return _blend(tall.take(left, 1), tall.take(right, 1), across).reshape(y.kept, x.kept, 3)


def _blend(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> np.ndarray:
    result = np.subtract(second, first, dtype=np.float32)
    result *= weight
    result += first
    return result


@lru_cache(maxsize=256)
def _taps(axis: Axis, channels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each output value, its two neighbours in the source and the weight of the second."""
    index = np.arange(axis.skipped, axis.skipped + axis.kept).clip(0, axis.resized - 1)
    step = np.float32(axis.length - 1) / np.float32(max(1, axis.resized - 1))
    position = index.astype(np.float32) * step
    # Darknet can land just short of the last row, and then blackens it. We copy it.
    position[index == axis.resized - 1] = axis.length - 1
    first = position.astype(np.intp)
    second = np.minimum(first + 1, axis.length - 1)

    def spread(pixels: np.ndarray) -> np.ndarray:
        return ((pixels[:, None] + axis.start) * channels + np.arange(channels)).ravel()

    return spread(first), spread(second), (position - first).astype(np.float32).repeat(channels)
