"""Boxes and labels drawn on an image."""

import colorsys
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from fewlabel.data.images.decode import Box

# Pillow's own font has no Hangul and few accents, so the systems' wide ones come first.
_FONTS = ("NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "malgun.ttf", "DejaVuSans.ttf")
_SMALLEST_PICTURE = 160  # px


class DrawnLabel(NamedTuple):
    """A class with its confidence, at a box or else in a list in the image's corner."""

    label: str
    confidence: float | None  # None for a remark, as is `class_id`
    class_id: int | None
    box: Box | None = None


def with_room_for_labels(image: Image.Image) -> Image.Image:
    """Enlarge a small image by a whole factor, so that a label fits on it."""
    factor = max(1, _SMALLEST_PICTURE // image.width)
    return image.resize((image.width * factor, image.height * factor))


def draw_labels(image: Image.Image, tags: Sequence[DrawnLabel]) -> Image.Image:
    """Return a copy of the RGB image with the tags drawn on it, the first on top."""
    canvas = image.copy()
    pen = ImageDraw.Draw(canvas)
    stroke = max(1, round(max(image.size) / 320))
    font = _font(max(10, round(max(image.size) / 50)))
    for tag in reversed(tags):
        if tag.box and tag.class_id is not None:
            pen.rectangle(tag.box, outline=class_colour(tag.class_id), width=stroke)
    line = int(font.getbbox("Ag")[3]) + 3
    for index, (label, confidence, class_id, box) in reversed(list(enumerate(tags))):
        text = " ".join(label.split()) + ("" if confidence is None else f" {confidence:.2f}")
        colour = "white" if class_id is None else class_colour(class_id)
        _, _, width, height = font.getbbox(text)
        x = max(0, min(box[0], image.width - width - 4)) if box else 0
        y = max(0, box[1] - height - 2) if box else index * line
        pen.rectangle((x, y, x + width + 4, y + height + 2), fill=colour)
        pen.text((x + 2, y), text, fill="black", font=font)
    return canvas


def class_colour(class_id: int) -> tuple[int, ...]:
    """Return a class's colour. Steps of the golden angle keep neighbouring ids apart."""
    return tuple(round(255 * v) for v in colorsys.hsv_to_rgb((0.3 + 0.618 * class_id) % 1, 0.6, 1))


@lru_cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in _FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
