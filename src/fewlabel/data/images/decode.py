"""The one image decoder: a file or an image in memory goes in, and upright 8-bit RGB comes out."""

import io
import os
import threading
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageFile, JpegImagePlugin

from fewlabel.data.images.bit_depth import (
    Window,
    apply_window,
    deep_values,
    has_deep_colour,
    read_deep_colour,
)
from fewlabel.data.images.colour_profiles import embedded_profile, to_srgb
from fewlabel.data.images.decode_cache import DecodeCache
from fewlabel.data.images.orientation import mirrored, orientation, turned, upright
from fewlabel.data.images.rgb import to_rgb
from fewlabel.data.images.strip_metadata import split_metadata
from fewlabel.data.video.frames import Frame, UnreadableVideo
from fewlabel.errors import FewlabelError

T = TypeVar("T")
R = TypeVar("R")
Source = Path | bytes | Image.Image | np.ndarray | Frame
Size = tuple[int, int]
Box = tuple[float, float, float, float]

MAX_PIXELS = 175_000_000  # just under the point at which Pillow itself refuses

# Pillow warns from 89 megapixels, which phones exceed. The program's own filters come first.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, append=True)
# It also warns of damaged EXIF and MPO data, which do the picture no harm.
warnings.filterwarnings(
    "ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin", append=True
)

# Not all that Pillow knows: for EPS, for one, it would start another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1", b"msf1")
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
_LARGEST_TO_RETRY = 256 << 20  # bytes of a file that is read into memory
_decode_cache = DecodeCache()
_callers_image = threading.Lock()  # one lazily opened image may be given to several threads


class UnreadableImage(FewlabelError):
    """An image cannot be decoded. The message is the cause, without the path."""


@dataclass(frozen=True)
class Decoded:
    """An image in 8-bit RGB, and how it relates to the full-sized one."""

    image: Image.Image  # upright 8-bit RGB, perhaps at reduced size
    size: Size  # of the full upright image
    box: Box  # what the picture covers of `image`: reduction pads it to whole pixels


@dataclass(frozen=True)
class LoadedImage:
    """An upright image at its own bit depth, whose colour profile is not applied yet."""

    pixels: Image.Image | np.ndarray  # 8-bit RGB, or the HWC values of a deep image
    size: Size
    jpeg: Mapping[str, Any] | None = None  # the options with which a JPEG file was saved
    format: str | None = None  # of a file
    box: Box | None = None  # after a reduction
    profile: bytes | None = None  # the ICC profile of an 8-bit image
    cmyk: Image.Image | None = None  # what a CMYK profile applies to, in place of `pixels`

    def rgb(self, window: Window | None) -> Image.Image:
        """Return 8-bit RGB. Deep images, and only they, need a `window`."""
        if isinstance(self.pixels, Image.Image):
            if window is not None:
                raise UnreadableImage("8-bit image, where 12-, 16- or 32-bit images are expected")
            return self.pixels
        if window is None:
            bits = 8 * self.pixels.itemsize
            raise UnreadableImage(f"{bits}-bit image, where 8-bit images are expected")
        return to_rgb(apply_window(self.pixels, window))


def decode(
    source: Source,
    *,
    window: Window | None = None,
    at_least: Size | None = None,
    colour_profiles: bool = True,
) -> Decoded:
    """Decode an image to upright 8-bit RGB.

    Deep images, and only they, need a `window`. A JPEG or a frame may shrink, down to `at_least`.
    """
    loaded = load(source, at_least)
    image = loaded.rgb(window)
    if colour_profiles and loaded.profile:
        image = to_srgb(loaded.cmyk or image, loaded.profile) or image
    return Decoded(image, loaded.size, loaded.box or (0, 0, *loaded.size))


def load(source: Source, at_least: Size | None = None, keep: bool = False) -> LoadedImage:
    """Read an image at its own bit depth, which is the first half of `decode`.

    With `keep`, a JPEG that was reduced stays in memory for a while.
    """
    if isinstance(source, np.ndarray):
        return _from_array(source)
    try:
        if isinstance(source, Image.Image):
            return _from_callers_image(source)
        if isinstance(source, Frame):
            image, size = source.image(at_least)
            return LoadedImage(image, size, box=(0, 0, *image.size))
        if not isinstance(source, bytes | str | os.PathLike):
            raise UnreadableImage(f"a {type(source).__name__}, not a path, Pillow image or array")
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
            seekable = file if file.seekable() else io.BytesIO(file.read())
            return _read(seekable, lambda file, image: _from_file(file, image, at_least, keep))
    except UnreadableImage:
        raise
    except UnreadableVideo as error:
        raise UnreadableImage(str(error)) from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(_TOO_LARGE) from error
    except Exception as error:  # damaged files make Pillow's plugins raise almost anything
        raise UnreadableImage(cause_of(error)) from error


def load_as_stored(path: Path) -> Image.Image:
    """Read an upright image with its own mode and values. Its `info` has its "format"."""

    def read(_: IO[bytes], image: ImageFile.ImageFile) -> Image.Image:
        _check_size(image.size)
        image.load()
        own = upright(image).copy()
        own.info["format"] = image.format
        return own

    try:
        with path.open("rb") as file:
            return _read(file, read)
    except UnreadableImage:
        raise
    except Exception as error:  # as in `load`
        raise UnreadableImage(cause_of(error)) from error


def attempt(work: Callable[[T], R], item: T) -> R | UnreadableImage:
    """Return `work(item)`, or the error if the image cannot be read."""
    try:
        return work(item)
    except UnreadableImage as error:
        return UnreadableImage(str(error))  # without the traceback, whose frames hold pixels


def orientation_of(source: Source) -> int:
    """Return the EXIF orientation of a readable image: 1 if it is stored upright."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            return _read(file, lambda _, image: orientation(image))
    return orientation(source) if isinstance(source, Image.Image) else 1


def cause_of(error: Exception) -> str:
    """Return why an image could not be read, without its path."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return f"damaged or truncated image ({str(error).strip() or type(error).__name__})"


def _read(file: IO[bytes], reader: Callable[[IO[bytes], ImageFile.ImageFile], R]) -> R:
    """Give the opened image to `reader`. If that fails, try again without the file's metadata."""
    try:
        return reader(file, _open(file))
    except Exception:
        file.seek(0)
        content = file.read(_LARGEST_TO_RETRY)
        bare, info = split_metadata(content)
        if bare == content or len(content) == _LARGEST_TO_RETRY:
            raise
    image = _open(file := io.BytesIO(bare))
    image.info.update(info)
    return reader(file, image)


def _from_file(
    file: IO[bytes], image: ImageFile.ImageFile, at_least: Size | None, keep: bool
) -> LoadedImage:
    _check_size(image.size)
    if image.format == "TIFF" and getattr(image, "is_animated", False):
        raise UnreadableImage("multi-page TIFF; save each page as a file of its own")
    if has_deep_colour(image):
        if image.format == "TIFF" and image.getexif().get(ExifTags.Base.PlanarConfiguration) == 2:
            raise UnreadableImage("16-bit TIFF with separate colour planes; save it interleaved")
        values = read_deep_colour(image, _open(file), upright)
        return LoadedImage(values, (values.shape[1], values.shape[0]))
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        return _from_jpeg(file, image, at_least, keep)
    image.load()
    return replace(_loaded(upright(image)), format=image.format)


def _from_jpeg(
    file: IO[bytes], image: JpegImagePlugin.JpegImageFile, at_least: Size | None, keep: bool
) -> LoadedImage:
    jpeg = {"qtables": image.quantization, "subsampling": JpegImagePlugin.get_sampling(image)}
    stored, size = image.size, turned(image.size, image)
    box = _reduce(image, at_least) if at_least else None
    profile = embedded_profile(image)
    # Only RGB pixels are kept, which are of no use to a CMYK profile.
    reusable = image.size != stored and not (profile and image.mode == "CMYK")
    if reusable and not keep and (pixels := _decode_cache.find(file, image.size)):
        return LoadedImage(pixels, size, jpeg, image.format, box, profile)
    image.load()
    loaded = _loaded(upright(image))
    if reusable and keep:
        _decode_cache.keep(file, image.size, loaded.rgb(None))
    return replace(loaded, size=size, jpeg=jpeg, format=image.format, box=box)


def _reduce(image: JpegImagePlugin.JpegImageFile, at_least: Size) -> Box | None:
    """Ask for a reduced decoding. Returns what the picture will cover of the upright result."""
    draft = image.draft(None, turned(at_least, image))
    if draft is None:
        return None
    width, height = turned(draft[1][2:], image)
    across, down = mirrored(orientation(image))
    left, top = -width % 1 * across, -height % 1 * down
    return left, top, left + width, top + height


def _open(file: IO[bytes]) -> ImageFile.ImageFile:
    try:
        return Image.open(file, formats=_FORMATS)
    except Image.UnidentifiedImageError:
        file.seek(0)
        start = file.read(12)
    if start[4:8] != b"ftyp" or start[8:] not in _HEIF_BRANDS:
        raise UnreadableImage("damaged, or not a known image format" if start else "empty file")
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise UnreadableImage("HEIC needs an extra: pip install 'fewlabel[heic]'") from None
    file.seek(0)
    return HeifImageFile(file)


def _from_callers_image(image: Image.Image) -> LoadedImage:
    _check_size(image.size)
    if isinstance(image, ImageFile.ImageFile) and image.filename and has_deep_colour(image):
        return load(Path(os.fsdecode(image.filename)))  # loading it would drop the low bytes
    with _callers_image:
        image.load()
        own = upright(image)
    return _loaded(image.copy() if own is image else own)


def _from_array(array: np.ndarray) -> LoadedImage:
    values = array[..., None] if array.ndim == 2 else array
    if values.ndim != 3 or values.shape[2] not in (1, 3, 4):
        raise UnreadableImage(
            f"array of shape {array.shape}; give (height, width) or (height, width, 1, 3 or 4)"
        )
    size = (values.shape[1], values.shape[0])
    _check_size(size)
    if values.dtype.kind == "u" and values.itemsize == 2:
        return LoadedImage(values, size)
    if values.dtype.kind in "bf" and values.min() >= 0 and values.max() <= 1:
        values = np.rint(values * np.float32(255)).astype(np.uint8)
    if values.dtype != np.uint8:
        raise UnreadableImage(
            f"array of {array.dtype} with these values; give uint8, uint16, bool, or floats in 0..1"
        )
    return LoadedImage(
        to_rgb(Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)), size
    )


def _check_size(size: Size) -> None:
    if min(size) < 1:
        raise UnreadableImage("image without pixels")
    if size[0] * size[1] > MAX_PIXELS:
        raise UnreadableImage(_TOO_LARGE)


def _loaded(image: Image.Image) -> LoadedImage:
    """Take the pixels and the profile of an upright image, which may lose its metadata."""
    if (values := deep_values(image)) is not None:
        return LoadedImage(values, image.size)
    profile = embedded_profile(image)
    cmyk = image if profile and image.mode == "CMYK" else None
    return LoadedImage(to_rgb(image), image.size, profile=profile, cmyk=cmyk)
