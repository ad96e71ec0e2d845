"""Random views of an image."""

import math

import numpy as np
from PIL import Image, ImageEnhance

from fewlabel.data.images import Size
from fewlabel.runtime.manifest import Record

_SMALLEST_CROP = 0.5  # of the area
_COLOUR_RANGE = 0.25


class Augmentation(Record):
    flips: bool = True
    colour: bool = True

    def apply(self, image: Image.Image, size: Size, random: np.random.Generator) -> np.ndarray:
        """(H, W, 3) uint8."""
        # Half of the views are whole, since what decides may lie at an edge.
        box = _crop(image.size, random) if random.random() < 0.5 else None
        image = image.resize(size, Image.Resampling.BICUBIC, box)
        if self.flips and random.random() < 0.5:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return np.asarray(self.recolour(image, random))

    def recolour(self, image: Image.Image, random: np.random.Generator) -> Image.Image:
        if self.colour and random.random() < 0.5:
            for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
                image = change(image).enhance(1 + random.uniform(-_COLOUR_RANGE, _COLOUR_RANGE))
        return image


def _crop(size: Size, random: np.random.Generator) -> tuple[float, float, float, float]:
    side = math.sqrt(random.uniform(_SMALLEST_CROP, 1))
    stretch = math.exp(random.uniform(-0.15, 0.15))
    width, height = size[0] * min(1, side * stretch), size[1] * min(1, side / stretch)
    left, top = random.uniform(0, size[0] - width), random.uniform(0, size[1] - height)
    return left, top, min(size[0], left + width), min(size[1], top + height)
