"""Random views of an image."""

import math
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from fewlabel.data.images.decode import Size
from fewlabel.runtime.manifest import Record

_SMALLEST_CROP = 0.5  # of the area
_COLOUR_RANGE = 0.25
_GREY = (128, 128, 128)


def _warped(image: Image.Image, *matrix: float) -> Image.Image:
    affine, smooth = Image.Transform.AFFINE, Image.Resampling.BILINEAR
    return image.transform(image.size, affine, matrix, smooth, fillcolor=_GREY)


# RandAugment's changes, by a strength from -1 to 1. torchvision's draw from torch's one generator,
# which threads would share, and a run would not repeat.
Change = Callable[[Image.Image, float], Image.Image]
_WARPS: list[Change] = [
    lambda image, _: image,
    lambda image, by: image.rotate(20 * by, Image.Resampling.BILINEAR, fillcolor=_GREY),
    lambda image, by: _warped(image, 1, 0.2 * by, -0.1 * by * image.height, 0, 1, 0),
    lambda image, by: _warped(image, 1, 0, 0, 0.2 * by, 1, -0.1 * by * image.width),
    lambda image, by: _warped(image, 1, 0, 0.15 * by * image.width, 0, 1, 0),
    lambda image, by: _warped(image, 1, 0, 0, 0, 1, 0.15 * by * image.height),
    lambda image, by: ImageEnhance.Sharpness(image).enhance(1 + 0.6 * by),
]
_RECOLOURINGS: list[Change] = [
    lambda image, by: ImageEnhance.Brightness(image).enhance(1 + 0.4 * by),
    lambda image, by: ImageEnhance.Contrast(image).enhance(1 + 0.4 * by),
    lambda image, by: ImageEnhance.Color(image).enhance(1 + 0.4 * by),
    lambda image, by: ImageOps.posterize(image, 8 - round(3 * abs(by))),
    lambda image, by: ImageOps.solarize(image, 256 - round(64 * abs(by))),
    lambda image, _: ImageOps.autocontrast(image),
    lambda image, _: ImageOps.equalize(image),
]


class Augmentation(Record):
    """The random changes that training makes to an image."""

    flips: bool = True
    colour: bool = True
    strong: bool = False  # RandAugment
    reasons: tuple[str, ...] = ()  # why the data turned a change off

    def apply(self, image: Image.Image, size: Size, random: np.random.Generator) -> np.ndarray:
        """Return a random view, as (H, W, 3) uint8."""
        # Half of the views are whole, since what decides may lie at an edge.
        box = _crop(image.size, random) if random.random() < 0.5 else None
        image = image.resize(size, Image.Resampling.BICUBIC, box)
        if self.flips and random.random() < 0.5:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        if not self.strong:
            return np.asarray(self.recolour(image, random))
        changes = _WARPS + _RECOLOURINGS if self.colour else _WARPS
        for choice in random.integers(len(changes), size=2):
            image = changes[choice](image, random.uniform(-1, 1))
        return np.asarray(image)

    def recolour(self, image: Image.Image, random: np.random.Generator) -> Image.Image:
        """Change the colours of half of the images, if that is turned on."""
        if self.colour and random.random() < 0.5:
            return self.change_colours(image, random)
        return image

    def change_colours(self, image: Image.Image, random: np.random.Generator) -> Image.Image:
        """Apply one random change of the kind that training makes."""
        if self.strong:
            return _RECOLOURINGS[random.integers(len(_RECOLOURINGS))](image, random.uniform(-1, 1))
        for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
            image = change(image).enhance(1 + random.uniform(-_COLOUR_RANGE, _COLOUR_RANGE))
        return image


def _crop(size: Size, random: np.random.Generator) -> tuple[float, float, float, float]:
    side = math.sqrt(random.uniform(_SMALLEST_CROP, 1))
    stretch = math.exp(random.uniform(-0.15, 0.15))
    width, height = size[0] * min(1, side * stretch), size[1] * min(1, side / stretch)
    left, top = random.uniform(0, size[0] - width), random.uniform(0, size[1] - height)
    return left, top, min(size[0], left + width), min(size[1], top + height)
