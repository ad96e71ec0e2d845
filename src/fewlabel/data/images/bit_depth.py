"""Images of more than 8 bits: their true values, and the window that maps them to 8."""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile

Window = tuple[float, float]  # the values that become black and white

_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


class IntensityRange(NamedTuple):
    """The range of an image's values, with and without lone hot or dead pixels."""

    minimum: float
    low: float
    high: float
    maximum: float


def deep_values(image: Image.Image) -> np.ndarray | None:
    """Return the (height, width, 1) values of a deep grey image, or None for any other."""
    return np.asarray(image)[..., None] if image.mode[0] in "IF" else None


def has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Return whether loading the file would keep only the top byte of each 16-bit channel."""
    if image.mode not in ("RGB", "RGBA") or not image.tile:
        return False
    if image.format == "TIFF":
        return 16 in np.ravel(image.getexif().get(ExifTags.Base.BitsPerSample, 8))
    return image.format == "PNG" and str(image.tile[0].args).endswith(";16B")


def read_deep_colour(
    high: ImageFile.ImageFile,
    low: ImageFile.ImageFile,
    upright: Callable[[Image.Image], Image.Image],
) -> np.ndarray:
    """Read all 16 bits from two openings of one file: the second gets the wrong byte order."""
    grey_with_alpha = low.tile[0].args == "LA;16B"
    low.tile = [tile._replace(args=_other_bytes(tile.args)) for tile in low.tile]
    high.load()
    low.load()
    low_bytes = np.asarray(upright(low))
    if grey_with_alpha:
        low_bytes = low_bytes[..., [1, 1, 1, 3]]
    return np.asarray(upright(high)).astype(np.uint16) << 8 | low_bytes


def _other_bytes(decoder_arguments: object) -> str | tuple[object, ...]:
    if isinstance(decoder_arguments, tuple):
        return (_other_bytes(decoder_arguments[0]), *decoder_arguments[1:])
    layout = str(decoder_arguments)
    # Pillow has no little-endian grey with alpha, but its four bytes pass for RGBA.
    return "RGBA" if layout == "LA;16B" else layout[:-1] + _OTHER_BYTE[layout[-1]]


def apply_window(values: np.ndarray, window: Window) -> Image.Image:
    """Return HWC values as an 8-bit image with the same channels."""
    low, high = window
    scaled = np.subtract(values, low, dtype=np.result_type(values, np.float32))
    scaled *= 255 / ((high - low) or 1)
    if values.shape[2] == 4:
        scaled[..., 3] = values[..., 3] >> 8
    np.nan_to_num(scaled.clip(0, 255, out=scaled), copy=False)
    pixels = np.rint(scaled, out=scaled).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def measure_levels(values: np.ndarray) -> IntensityRange:
    """Return the range of values. `low` and `high` must be reached by two touching pixels."""
    values = values[..., :3]
    finite = np.isfinite(values)
    if not finite.all():
        values = np.where(finite, values, np.median(values[finite]) if finite.any() else 0)
    minimum, maximum = float(values.min()), float(values.max())
    if min(values.shape[:2]) < 2:
        return IntensityRange(minimum, minimum, maximum, maximum)
    touching = [
        (values[1:], values[:-1]),
        (values[:, 1:], values[:, :-1]),
        (values[1:, 1:], values[:-1, :-1]),
        (values[1:, :-1], values[:-1, 1:]),
    ]
    low = min(float(np.maximum(*pair).min()) for pair in touching)
    high = max(float(np.minimum(*pair).max()) for pair in touching)
    return IntensityRange(minimum, min(low, high), max(low, high), maximum)
