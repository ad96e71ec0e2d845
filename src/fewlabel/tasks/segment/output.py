"""What a segmenter says of an image."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from PIL import Image

from fewlabel.data.masks.mask import UNLABELED, is_background
from fewlabel.runtime.prediction import Output

_OPACITY = 120  # of 255


@dataclass(frozen=True)
class Segmentation(Output):
    """A class for each pixel of one image."""

    areas: dict[str, int]  # the pixels of every class, in the order of the ids
    mask: np.ndarray = field(repr=False, compare=False)  # (H, W) class ids, of the upright image
    uncertainty: float = 0  # the pixels' mean of 1 less the margin between the two best classes

    @classmethod
    def from_json(cls, row: dict[str, Any]) -> Self:
        return cls(row["areas"], from_png(base64.b64decode(row["mask"])), row["uncertainty"])

    def as_json(self) -> dict[str, Any]:
        return {"areas": self.areas}

    def as_saved(self) -> dict[str, Any]:
        return vars(self) | {"mask": base64.b64encode(as_png(self.mask)).decode()}

    def found_classes(self) -> list[str]:
        return [name for name, pixels in self.areas.items() if pixels and not is_background(name)]

    def fields_shown(self) -> list[str]:
        shares = (f"{n / self.mask.size:.1%} {name}" for name, n in self.areas.items() if n)
        return [", ".join(shares)]

    def draw(self, image: Image.Image) -> Image.Image:
        from fewlabel.report.drawing import DrawnLabel, draw_labels, with_room_for_labels

        key = [
            DrawnLabel(f"{name} {pixels / self.mask.size:.1%}", None, class_id)
            for class_id, (name, pixels) in enumerate(self.areas.items())
            if pixels and not is_background(name)
        ]
        return draw_labels(with_room_for_labels(overlay(image, self.mask, list(self.areas))), key)


def overlay(image: Image.Image, mask: np.ndarray, classes: Sequence[str]) -> Image.Image:
    """Tint an RGB image by a mask of any size. The background and unlabeled pixels stay clear."""
    from fewlabel.report.drawing import class_colour

    table = np.array([(*class_colour(i), _OPACITY) for i in range(256)], np.uint8)
    table[[UNLABELED, *(i for i, name in enumerate(classes) if is_background(name))], 3] = 0
    tint = Image.fromarray(table[resized(mask, image.size)])
    return Image.composite(tint.convert("RGB"), image, tint)


def resized(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return a mask at another width and height."""
    return np.asarray(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST))


def as_png(mask: np.ndarray) -> bytes:
    Image.fromarray(mask).save(file := io.BytesIO(), "PNG", compress_level=3)
    return file.getvalue()


def from_png(content: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(content)))
