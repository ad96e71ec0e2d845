"""Embedded ICC colour profiles, and the conversion from them to sRGB."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

_MODES = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}
_COLOUR_SPACE = slice(16, 20)  # of a profile's header
_SRGB_TOLERANCE = 0.5  # levels on average; the many sRGB profiles differ in their rounding


def embedded_profile(image: Image.Image) -> bytes | None:
    """Return the image's profile, unless it describes another colour space than the pixels'."""
    profile = image.info.get("icc_profile")
    if not isinstance(profile, bytes):
        return None
    mode = image.mode if image.mode == "CMYK" else Image.getmodebase(image.mode)
    return profile if _MODES.get(profile[_COLOUR_SPACE]) == mode.replace("P", "RGB") else None


def to_srgb(image: Image.Image, profile: bytes) -> Image.Image | None:
    """Return the image converted from `profile`, or None if that is damaged or is sRGB."""
    if (transform := _transform(profile)) is None:
        return None
    if image.mode != transform.input_mode:
        image = image.convert(transform.input_mode)
    converted = transform.apply(image)
    converted.info = {}
    return converted


@lru_cache(maxsize=64)
def _transform(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    mode = _MODES[profile[_COLOUR_SPACE]]
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
    colours = np.array(list(product(range(0, 256, 51), repeat=Image.getmodebands(mode))), np.uint8)
    chart = Image.frombytes(mode, (len(colours), 1), colours.tobytes())
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if abs(change).mean() > _SRGB_TOLERANCE else None
