"""Training images at the network's size, kept in memory as far as a bound allows."""

import mmap
from collections.abc import Sequence

import numpy as np
from PIL import Image

from fewlabel.data.dataset import Sample
from fewlabel.data.images.decode import UnreadableImage
from fewlabel.data.images.preprocess import Preprocessing, prepare

MEMORY = 1 << 30  # bytes


class TrainingImages:
    """Decoded images by index. Forked workers share the memory, and what each has decoded."""

    def __init__(self, samples: Sequence[Sample], preprocessing: Preprocessing) -> None:
        self.samples, self._preprocessing = samples, preprocessing
        shape = (preprocessing.height, preprocessing.width, 3)
        row = np.dtype([("pixels", np.uint8, shape), ("is_kept", bool)])
        count = max(1, min(len(samples), MEMORY // row.itemsize))
        self._rows = np.frombuffer(mmap.mmap(-1, count * row.itemsize), row)

    def __getitem__(self, index: int) -> Image.Image:
        row = self._rows[index] if index < len(self._rows) else None
        if row is not None and row["is_kept"]:
            return Image.fromarray(row["pixels"])
        pixels = training_image(self.samples[index], self._preprocessing)
        if row is not None:
            row["pixels"], row["is_kept"] = pixels, True
        return Image.fromarray(pixels)


def training_image(sample: Sample, preprocessing: Preprocessing) -> np.ndarray:
    """Return the pixels (H, W, 3) uint8 of a sample that the survey could read."""
    try:
        pixels = prepare(sample.source, preprocessing).pixels
    except UnreadableImage as error:
        raise sample.changed(error) from error
    return pixels if pixels.dtype == np.uint8 else np.rint(pixels).astype(np.uint8)
