"""Training images at the network's size, kept in memory as far as a bound allows."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from fewlabel.data.dataset import Sample
from fewlabel.data.images import UnreadableImage
from fewlabel.data.preprocess import Preprocessing, prepare
from fewlabel.errors import FewlabelError

MEMORY = 1 << 30  # bytes


class Pictures:
    def __init__(self, samples: Sequence[Sample], preprocessing: Preprocessing) -> None:
        self._samples, self._preprocessing = samples, preprocessing
        self._room = MEMORY // (3 * preprocessing.width * preprocessing.height)
        self._kept: dict[int, np.ndarray] = {}

    def __getitem__(self, index: int) -> Image.Image:
        pixels = self._kept.get(index)
        if pixels is None:
            pixels = training_image(self._samples[index], self._preprocessing)
            if len(self._kept) < self._room:
                self._kept[index] = pixels
        return Image.fromarray(pixels)


def training_image(sample: Sample, preprocessing: Preprocessing) -> np.ndarray:
    """(H, W, 3) uint8, of a sample that the survey could read."""
    try:
        pixels = prepare(sample.source, preprocessing).pixels
    except UnreadableImage as error:
        raise FewlabelError(f"{sample.name} changed during the run: {error}") from error
    return pixels if pixels.dtype == np.uint8 else np.rint(pixels).astype(np.uint8)
