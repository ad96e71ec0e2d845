"""Darknet's resize: bilinear, corner-aligned, in float32 and without antialiasing."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

_STRIP = 75_000  # values


class Axis(NamedTuple):
    """`length` pixels from `start` are scaled to `resized`; `kept` follow the first `skipped`."""

    start: int
    length: int
    resized: int
    skipped: int
    kept: int


def darknet_resize(image: Image.Image, x: Axis, y: Axis) -> np.ndarray:
    """Resize an RGB image to unrounded (y.kept, x.kept, 3) float32."""
    above, below, down = _taps(y, 1)
    left, right, across = _taps(x, 3)
    result = np.empty((y.kept, 3 * x.kept), np.float32)
    # Small strips stay in the processor's cache, and their memory is reused without page faults.
    step = max(1, _STRIP // (3 * max(image.width, x.kept)))
    for start in range(0, y.kept, step):
        strip = slice(start, start + step)
        top, bottom = int(above[start]), int(below[strip][-1]) + 1
        rows = np.asarray(image.crop((0, top, image.width, bottom))).reshape(bottom - top, -1)
        upper, lower = (rows.take(row[strip] - top, 0).astype(np.float32) for row in (above, below))
        _blend(upper, lower, down[strip, None], out=upper)
        # "wrap" spares the bounds check; the indices are all in range.
        first, second = (upper.take(column, 1, mode="wrap") for column in (left, right))
        _blend(first, second, across, out=result[strip])
    return result.reshape(y.kept, x.kept, 3)


def _blend(first: np.ndarray, second: np.ndarray, weight: np.ndarray, out: np.ndarray) -> None:
    """Interpolate linearly into `out`, overwriting `second`."""
    second -= first
    second *= weight
    np.add(first, second, out=out)


@lru_cache(maxsize=256)
def _taps(axis: Axis, channels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return for each output value its two neighbours in the source, and the second's weight."""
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
