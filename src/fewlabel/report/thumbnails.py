"""Small pictures for a report, kept in the cache so that a retrain decodes nothing."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from fewlabel.cache import digest
from fewlabel.data.dataset import Sample
from fewlabel.data.images.bit_depth import Window
from fewlabel.data.images.cached_map import cached_map
from fewlabel.data.images.decode import Box, decode
from fewlabel.data.survey import SURVEY_SIZE
from fewlabel.pipeline.budget import UNLIMITED, Budget

SMALL, LARGE = 168, 480  # px, the longer side
_TABLE = "pictures-2"
_CONTEXT = 2.5  # a close-up's side, as a multiple of its box's


@dataclass(frozen=True)
class Thumbnails:
    """Makes a report's small JPEG files, within a budget."""

    window: Window | None
    budget: Budget = UNLIMITED  # no image is decoded once it is spent

    def pictures(
        self, samples: Sequence[Sample], side: int = SMALL, regions: Sequence[Box | None] = ()
    ) -> list[list[bytes]]:
        """Return a JPEG file of each surveyed sample or its region; none if that fails."""
        wanted = list(zip(samples, regions or [None] * len(samples), strict=True))
        keys = [digest(s.surveyed.digest, repr((side, part, self.window))) for s, part in wanted]
        by_key = dict(zip(keys, wanted, strict=True))
        files = cached_map(_TABLE, lambda one: self._made(*one, side), by_key, "Making pictures")
        return [[file] if file and isinstance(file, bytes) else [] for file in map(files.get, keys)]

    def _made(self, sample: Sample, region: Box | None, side: int) -> bytes:
        if self.budget.is_spent:
            return b""
        full = np.array([sample.surveyed.width, sample.surveyed.height])
        corners = np.reshape(region or (0, 0, *full), (2, 2))
        scale = min(1, side / np.ptp(corners, axis=0).max())
        # No smaller than the survey's decoding, which may still be at hand.
        width, height = np.maximum(SURVEY_SIZE, full * scale).astype(int).tolist()
        window = self.window if sample.surveyed.deep else None
        decoded = decode(sample.source, window=window, at_least=(width, height))
        size = np.maximum(1, np.ptp(corners, axis=0) * scale).round().astype(int).tolist()
        part = (corners / full * decoded.image.size).clip(0, decoded.image.size).ravel().tolist()
        return as_jpeg(decoded.image.resize(size, Image.Resampling.BILINEAR, part), side)


def as_jpeg(image: Image.Image, side: int) -> bytes:
    """Encode an image at no more than `side` pixels, without its metadata."""
    image = image.copy()
    image.thumbnail((side, side))
    image.info.clear()  # a file's comment and profile have no place in a report
    file = io.BytesIO()
    image.save(file, "JPEG", quality=78 if max(image.size) > 64 else 92)
    return file.getvalue()


def close_up(sample: Sample, box: Box) -> Box:
    """Return a square round the box, as far as the image has room."""
    full = np.array([sample.surveyed.width, sample.surveyed.height])
    corners = np.reshape(box, (2, 2))
    sides = np.minimum(full, max(32, _CONTEXT * np.ptp(corners, axis=0).max()))
    start = (corners.mean(0) - sides / 2).clip(0, full - sides)
    x1, y1, x2, y2 = np.concatenate([start, start + sides]).round().tolist()
    return x1, y1, x2, y2


def within(box: Sequence[float] | np.ndarray, region: Sequence[float]) -> list[float]:
    """Return a box in shares of a region's sides."""
    start, end = np.reshape(region, (2, 2))
    return ((np.reshape(box, (2, 2)) - start) / (end - start)).clip(0, 1).ravel().tolist()
