"""Heat maps: from the network's input to the image, and drawn on it."""

import numpy as np
from PIL import Image

from fewlabel.data.images.decode import Size
from fewlabel.data.images.preprocess import Preprocessing

_SIDE = 128  # the longer one of a heat map
# RGBA at each level. Cold parts are dimmed, so that hot ones show on an image of any colour.
_COLOURS = {
    0: (0, 0, 40, 130),
    0.35: (255, 230, 0, 20),
    0.65: (255, 170, 0, 110),
    1: (255, 0, 0, 150),
}


def over_image(evidence: np.ndarray, size: Size, preprocessing: Preprocessing) -> np.ndarray:
    """Lay a map of the network's input over the image, from 0 at its mean to 1 at its peak.

    What a crop kept from the network is 0.
    """
    seen = np.ones(2)  # the share of the input's sides that the image spans
    if preprocessing.fit != "stretch":
        ratios = np.divide(size, (preprocessing.width, preprocessing.height))
        seen = ratios / (ratios.max() if preprocessing.fit == "letterbox" else ratios.min())
    extent = np.r_[1 - seen, 1 + seen] / 2 * np.tile(evidence.shape[::-1], 2)
    width, height = np.maximum(1, np.multiply(size, _SIDE / max(size)).round()).astype(int).tolist()
    above = Image.fromarray((evidence - evidence.mean()).astype(np.float32))
    placed = above.transform(
        (width, height), Image.Transform.EXTENT, extent.tolist(), Image.Resampling.BILINEAR
    )
    heat = np.maximum(np.asarray(placed), 0)
    return heat / (heat.max() or 1)


def hottest_spot(heat: np.ndarray, size: Size) -> tuple[float, float]:
    """Return the x and y of a heat map's peak, in pixels of the image."""
    row, column = divmod(int(heat.argmax()), heat.shape[1])
    x, y = (column + 0.5) / heat.shape[1] * size[0], (row + 0.5) / heat.shape[0] * size[1]
    return round(x, 1), round(y, 1)


def with_heat(image: Image.Image, heat: np.ndarray) -> Image.Image:
    """Return a copy of the RGB image, tinted by a map in 0..1."""
    enlarged = Image.fromarray(heat.astype(np.float32)).resize(
        image.size, Image.Resampling.BILINEAR
    )
    channels = np.transpose(list(_COLOURS.values()))
    table = np.stack([np.interp(np.arange(256) / 255, list(_COLOURS), c) for c in channels], 1)
    levels = (255 * np.asarray(enlarged)).clip(0, 255).astype(np.uint8)
    tint = Image.fromarray(table.astype(np.uint8)[levels])
    return Image.composite(tint.convert("RGB"), image, tint)
