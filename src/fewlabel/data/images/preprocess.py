"""The one resize: from an image to a network's input, and from its boxes back."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

from fewlabel.data.images.bit_depth import Window
from fewlabel.data.images.darknet_resize import Axis, darknet_resize
from fewlabel.data.images.decode import Decoded, Size, Source, decode

_FILTERS = {"bicubic": Image.Resampling.BICUBIC, "bilinear": Image.Resampling.BILINEAR}
_GREY = 127.5  # of a letterbox's margins
_JPEG_MARGIN = 2  # a JPEG decoded at twice the needed size resizes much as the full one does


class Preprocessing(BaseModel):
    """How a model wants its images. The network applies `mean` and `std`, on the 0..1 scale."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    width: PositiveInt
    height: PositiveInt
    fit: Literal["stretch", "letterbox", "short_side_crop", "square_crop"] = "stretch"
    interpolation: Literal["bicubic", "bilinear", "darknet"] = "bicubic"
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1.0, 1.0, 1.0)
    window: Window | None = None
    colour_profiles: bool = True  # whether an embedded profile converts the pixels to sRGB


@dataclass(frozen=True)
class PreparedImage:
    """An image at a network's input size."""

    pixels: np.ndarray  # HWC RGB in 0..255: uint8, or float32 from Darknet's interpolation
    size: Size  # of the full upright image


def prepare(source: Source, preprocessing: Preprocessing) -> PreparedImage:
    """Decode an image and fit it to the network."""
    width, height = preprocessing.width, preprocessing.height
    if preprocessing.fit != "stretch":
        width = height = max(width, height)
    exact = preprocessing.interpolation == "darknet"
    at_least = None if exact else (_JPEG_MARGIN * width, _JPEG_MARGIN * height)
    decoded = decode_for(source, preprocessing, at_least)
    return PreparedImage(_fit(decoded, preprocessing), decoded.size)


def decode_for(
    source: Source, preprocessing: Preprocessing, at_least: Size | None = None
) -> Decoded:
    """Decode an image with the colours that a model was trained on."""
    window, profiles = preprocessing.window, preprocessing.colour_profiles
    return decode(source, window=window, at_least=at_least, colour_profiles=profiles)


def fit_image(image: Image.Image, preprocessing: Preprocessing) -> np.ndarray:
    """Resize a decoded RGB image to the network's input."""
    return _fit(Decoded(image, image.size, (0, 0, *image.size)), preprocessing)


def boxes_to_source(boxes_xyxy: np.ndarray, size: Size, preprocessing: Preprocessing) -> np.ndarray:
    """Map (..., 4) fractions of the network's input to pixels of the source, unclipped."""
    if preprocessing.fit not in ("stretch", "letterbox"):
        raise ValueError(f"boxes cannot be mapped back through {preprocessing.fit}")
    network = np.tile([preprocessing.width, preprocessing.height], 2)
    resized = np.tile(_resized_size(size, preprocessing), 2)
    # Darknet pastes at the rounded margin but maps back through the unrounded one.
    spare = network - resized
    margin = spare / 2 if preprocessing.interpolation == "darknet" else spare // 2
    return (np.asarray(boxes_xyxy) * network - margin) / resized * np.tile(size, 2)


def _resized_size(size: Size, preprocessing: Preprocessing) -> Size:
    """Return the image's size after scaling and before any padding or cropping."""
    (w, h), width, height = size, preprocessing.width, preprocessing.height
    if preprocessing.fit == "letterbox":
        wide = width * h < height * w
        return (width, max(1, h * width // w)) if wide else (max(1, w * height // h), height)
    if preprocessing.fit == "short_side_crop":
        return (w * width // min(size), h * width // min(size))
    return width, height


def _axes(size: Size, preprocessing: Preprocessing) -> list[Axis]:
    axes = []
    network = (preprocessing.width, preprocessing.height)
    for full, resized, room in zip(size, _resized_size(size, preprocessing), network, strict=True):
        used = min(size) if preprocessing.fit == "square_crop" else full
        kept = resized if preprocessing.fit == "letterbox" else room
        axes.append(Axis((full - used) // 2, used, resized, int((resized - kept) / 2), kept))
    return axes


def _fit(decoded: Decoded, preprocessing: Preprocessing) -> np.ndarray:
    """Resize by the layout of the full size, so that a reduced JPEG lands in the same place."""
    image, size = decoded.image, decoded.size
    x, y = _axes(size, preprocessing)
    if preprocessing.interpolation == "darknet":
        pixels = darknet_resize(image, x, y)
    else:
        left, right = _span(x, size[0], *decoded.box[0::2])
        top, bottom = _span(y, size[1], *decoded.box[1::2])
        resample = _FILTERS[preprocessing.interpolation]
        pixels = np.array(image.resize((x.kept, y.kept), resample, (left, top, right, bottom)))
    shape = (preprocessing.height, preprocessing.width, 3)
    if pixels.shape == shape:
        return pixels
    canvas = np.full(shape, round(_GREY) if pixels.dtype == np.uint8 else _GREY, pixels.dtype)
    row, column = (shape[0] - y.kept) // 2, (shape[1] - x.kept) // 2
    canvas[row : row + y.kept, column : column + x.kept] = pixels
    return canvas


def _span(axis: Axis, full: int, low: float, high: float) -> tuple[float, float]:
    """Return the part of the decoded image that the kept pixels show."""
    start = axis.start + axis.skipped * axis.length / axis.resized
    end = start + axis.kept * axis.length / axis.resized
    scale = (high - low) / full
    return max(low, low + start * scale), min(high, low + end * scale)
