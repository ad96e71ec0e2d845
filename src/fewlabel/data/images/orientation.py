"""EXIF's eight orientations."""

from typing import TypeVar

from PIL import ExifTags, Image

T = TypeVar("T")

TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
QUARTER_TURNS = (5, 6, 7, 8)  # which swap width and height


def orientation(image: Image.Image) -> int:
    """Return the EXIF orientation: 1 if the image is stored upright."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # broken metadata is no reason to lose the picture
        return 1


def upright(image: Image.Image) -> Image.Image:
    """Turn an image upright. Load it first: Pillow turns a TIFF by itself while loading."""
    turn = TURNS.get(orientation(image))
    return image if turn is None else image.transpose(turn)


def turned(size: tuple[T, T], image: Image.Image) -> tuple[T, T]:
    """Convert a stored size to the upright one, or back."""
    return (size[1], size[0]) if orientation(image) in QUARTER_TURNS else size


def mirrored(turn: int) -> tuple[bool, bool]:
    """Return whether the upright image's x, and its y, run against the stored pixels."""
    return turn in (2, 3, 6, 7), turn in (3, 4, 7, 8)
