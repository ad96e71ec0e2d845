"""The values of a mask file's pixels. A colour is the number 0xRRGGBB, and a grey its level."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from fewlabel.cache import file_digest
from fewlabel.data.images.decode import Size, UnreadableImage, load_as_stored
from fewlabel.data.masks.mask import UNLABELED, Mask
from fewlabel.errors import FewlabelError

TRANSPARENT = -1
GREY = 0x010101  # times a grey's level is its colour
_LOSSY = ("JPEG", "MPO", "AVIF", "HEIF")
_MOST_THIN_VALUES = 8  # that fill no region, in a mask with hard edges
_EVEN = 12  # the most by which a channel varies inside a region of a blurred mask
_PATCH = 4  # px, the side of the squares in which that is measured


@dataclass(frozen=True)
class ValueCounts:
    """What one mask file holds. Deep greys count as colours too, at `GREY` times their level."""

    path: Path
    digest: str
    size: Size
    colours: Counter[int]
    palette: dict[int, int] | None  # the colour of each index in use
    is_grey: bool
    blurred: bool
    even: Counter[int]  # of a blurred mask: the colours inside its regions
    solid: Counter[int]  # those of them that do not vary at all


@dataclass(frozen=True, eq=False)
class MaskFile(Mask):
    """A mask in an image file."""

    path: Path
    digest: str
    by_index: bool  # whether a palette's indices are the values, rather than its colours
    values: dict[int, int]  # each value's place in `labels`, or `UNLABELED`

    @property
    def content_key(self) -> str:
        return f"{self.digest} {self.by_index} {sorted(self.values.items())}"

    def indices(self, size: Size) -> np.ndarray:
        image = _load(self.path)
        if self.by_index and image.mode == "P":
            image = Image.fromarray(np.asarray(image))
        pixels = _colours(image)
        found = np.unique(pixels)
        known = nearest(found, list(self.values))
        table = np.array([self.values[value] for value in known.tolist()], np.uint8)
        return table[np.searchsorted(found, pixels)]


def count_values(path: Path) -> ValueCounts:
    """Read a mask file, and count its colours."""
    image = _load(path)
    pixels = _colours(image)
    colours, palette = _counts(pixels), None
    if image.mode == "P":
        indices, first = np.unique(np.asarray(image), return_index=True)
        palette = dict(zip(indices.tolist(), pixels.ravel()[first].tolist(), strict=True))
    blurred = image.info["format"] in _LOSSY or _has_soft_edges(pixels, colours)
    even, solid = _inner_colours(pixels) if blurred else (Counter[int](), Counter[int]())
    is_grey = all(colour % GREY == 0 for colour in colours if colour != TRANSPARENT)
    facts = (colours, palette, is_grey, blurred, even, solid)
    return ValueCounts(path, file_digest(path), image.size, *facts)


def channels(colours: np.ndarray | Sequence[int]) -> np.ndarray:
    """Return the red, green and blue of each colour, on a new last axis."""
    return (np.asarray(colours, np.int64)[..., None] >> np.array([16, 8, 0]) & 255).astype(np.int32)


def nearest(colours: np.ndarray | Sequence[int], known: Sequence[int]) -> np.ndarray:
    """Return each colour if it is known, or else the nearest known one."""
    result, opaque = np.array(colours), [colour for colour in known if colour != TRANSPARENT]
    if (strange := ~np.isin(result, known)).any():
        own = channels(result[strange])
        distances = [((own - channels([colour])) ** 2).sum(1) for colour in opaque]
        result[strange] = np.array(opaque)[np.argmin(distances, axis=0)]
    return result


def _load(path: Path) -> Image.Image:
    try:
        return load_as_stored(path)
    except UnreadableImage as error:
        raise FewlabelError(f"cannot read the mask {path}: {error}. Save it again.") from error


def _colours(image: Image.Image) -> np.ndarray:
    """Return (H, W) colours."""
    if image.mode.startswith(("I", "F")):
        levels = np.rint(np.nan_to_num(np.asarray(image), nan=-1)).astype(np.int64)
        return GREY * np.where((levels < 0) | (levels == 0xFFFF), UNLABELED, levels)
    rgba = np.asarray(image.convert("RGBA")).view(">u4")[..., 0]
    return np.where(rgba & 255 < 128, TRANSPARENT, (rgba >> 8).astype(np.int32))


def _counts(colours: np.ndarray) -> Counter[int]:
    values, counts = np.unique(colours, return_counts=True)
    return Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))


def _has_soft_edges(pixels: np.ndarray, colours: Counter[int]) -> bool:
    """Tell whether there are values that only line edges: many, or greys amid black and white."""
    greys = {colour for colour in colours if colour % GREY == 0} - {0, 255 * GREY}
    is_two_tone = len(colours) - len(greys) == 2 and max(greys, default=0) >= 128 * GREY
    if len(colours) <= _MOST_THIN_VALUES and not is_two_tone:
        return False
    corner = pixels[1:, 1:]
    inside = _counts(corner[(corner == pixels[:-1, 1:]) & (corner == pixels[1:, :-1])])
    thin = {colour for colour, count in colours.items() if inside[colour] < count / 4}
    return len(thin) > max(_MOST_THIN_VALUES, len(colours) / 2) or (is_two_tone and greys <= thin)


def _inner_colours(pixels: np.ndarray) -> tuple[Counter[int], Counter[int]]:
    """Count the colours of the small squares that vary little, and of those that do not vary."""
    rows, columns = (side // _PATCH for side in pixels.shape)
    squares = pixels[: rows * _PATCH, : columns * _PATCH].reshape(rows, _PATCH, columns, _PATCH)
    spread = np.ptp(channels(squares), axis=(1, 3)).max(-1)
    return _counts(squares[:, 1, :, 1][spread <= _EVEN]), _counts(squares[:, 1, :, 1][spread == 0])
