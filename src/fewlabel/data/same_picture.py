"""Two tests, on pixels, of whether one image is a copy of another."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import Image

from fewlabel.data.dataset import Sample
from fewlabel.data.images import Loaded, Size, Window, decode, load

_FILTERS = (
    Image.Resampling.BICUBIC,
    Image.Resampling.LANCZOS,
    Image.Resampling.BILINEAR,
    Image.Resampling.BOX,
    Image.Resampling.NEAREST,
)
_DETAIL = 1024  # the longest side at which pictures are compared by eye, so to speak
_CELL = 4  # pixels a side, over which the noise of compression averages out


def reproduces(original: Sample, copy: Sample) -> bool:
    """Whether resizing and saving `original` the way `copy` was gives exactly its pixels.

    Neither sensor noise nor the faintest scratch can pass this, and a flat tile can.
    """
    source, target = load(original.source), load(copy.source)
    if isinstance(target.pixels, np.ndarray):
        return np.array_equal(np.asarray(source.pixels), target.pixels)
    wanted = target.pixels.tobytes()
    return any(image.tobytes() == wanted for image in _remakes(source.rgb(None), target))


def _remakes(image: Image.Image, target: Loaded) -> Iterator[Image.Image]:
    for resample in _FILTERS[:1] if image.size == target.size else _FILTERS:
        resized = image.resize(target.size, resample)
        yield resized
        if target.jpeg:
            file = io.BytesIO()
            grey = len(target.jpeg["qtables"]) == 1
            (resized.convert("L") if grey else resized).save(file, "JPEG", **target.jpeg)
            yield Image.open(file).convert("RGB")


def resembles(a: Sample, b: Sample) -> bool:
    """Whether the two differ nowhere by more than compression and resampling explain."""
    infos = (a.surveyed, b.surveyed)
    width, height = min(info.width for info in infos), min(info.height for info in infos)
    scale = min(1, _DETAIL / max(width, height)) / _CELL
    cells = (max(1, round(width * scale)), max(1, round(height * scale)))
    levels = [level for info in infos for level in info.levels or ()]
    window = (min(levels), max(levels)) if levels else None
    (mean_a, spread_a), (mean_b, spread_b) = (_cells(s, cells, window) for s in (a, b))
    difference = np.abs(mean_a - mean_b)
    # Errors grow with the detail that both show. A mark that only one has earns no allowance.
    allowed = np.array([6, 12, 12]) + 0.5 * np.minimum(spread_a, spread_b).max(axis=2)[..., None]
    overall = np.sqrt((difference[..., 0] ** 2).mean())
    return bool((difference <= allowed).all() and overall < 0.1 * mean_a[..., 0].std())


def _cells(sample: Sample, cells: Size, window: Window | None) -> tuple[np.ndarray, np.ndarray]:
    """The local mean and standard deviation of brightness and of the two colour differences."""
    size = (cells[0] * _CELL, cells[1] * _CELL)
    image = decode(sample.source, window=window, at_least=(2 * size[0], 2 * size[1])).image
    bands = image.resize(size, Image.Resampling.BICUBIC).convert("YCbCr").split()

    def local_mean(values: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(values).resize(cells, Image.Resampling.BILINEAR))

    planes = [np.asarray(band, np.float32) for band in bands]
    mean = np.dstack([local_mean(plane) for plane in planes])
    square = np.dstack([local_mean(plane**2) for plane in planes])
    return mean, np.sqrt((square - mean**2).clip(0))
