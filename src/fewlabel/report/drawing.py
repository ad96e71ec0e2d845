"""Boxes and labels drawn on an image."""

import colorsys
from contextlib import suppress
from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont

from fewlabel.runtime.prediction import Prediction

# Pillow's own font has no Hangul and few accents, so the systems' wide ones come first.
_FONTS = ("NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "malgun.ttf", "DejaVuSans.ttf")


def draw_prediction(image: Image.Image, prediction: Prediction) -> Image.Image:
    """A copy of the upright RGB image, with a detector's boxes or a classifier's label."""
    canvas = image.copy()
    pen = ImageDraw.Draw(canvas)
    stroke = max(1, round(max(image.size) / 320))
    font = _font(max(10, round(max(image.size) / 50)))
    tags = []
    for found in reversed(prediction.detections or ()):  # the surest goes on top
        pen.rectangle(found.box, outline=_colour(found.class_id), width=stroke)
        tags.append((found.label, found.confidence, found.class_id, found.box[:2]))
    if prediction.label is not None and prediction.confidence is not None:
        tags.append((prediction.label, prediction.confidence, prediction.class_id or 0, (0, 0)))
    for label, confidence, class_id, (left, top) in tags:
        text = f"{' '.join(label.split())} {confidence:.2f}"
        _, _, width, height = font.getbbox(text)
        x = max(0, min(left, image.width - width - 4))
        y = max(0, top - height - 2)
        pen.rectangle((x, y, x + width + 4, y + height + 2), fill=_colour(class_id))
        pen.text((x + 2, y), text, fill="black", font=font)
    return canvas


def _colour(class_id: int) -> tuple[int, ...]:
    """Steps of the golden angle keep neighbouring classes apart."""
    return tuple(round(255 * v) for v in colorsys.hsv_to_rgb((0.3 + 0.618 * class_id) % 1, 0.6, 1))


@lru_cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in _FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
