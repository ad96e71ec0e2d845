"""Small grey versions of images, and their detail at several scales."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageStat

SIDE = 48
_FAINT = 0.15  # of an image's usual detail; anything fainter is not amplified
_COARSE = 8  # the side of a fingerprint
_STEPS = 256  # of a fingerprint, to a grey level: flat pictures differ by less than one
_RECORD = np.dtype(
    [
        ("fingerprint", "<u2", (_COARSE, _COARSE)),
        ("pixels", "u1", (SIDE, SIDE)),  # stretched to span 0 to 255, so that faint detail survives
        ("colour", "<f4", 3),  # the mean
        ("two_tone", "?"),  # nearly all in two shades, as drawings and thresholded scans are
    ]
)


def pack(image: Image.Image) -> bytes:
    """Return the thumbnail of an RGB image, with its fingerprint."""
    small = image.convert("L")
    if min(small.size) >= 1024:
        small = small.reduce(min(small.size) // 256)
    small = small.convert("F").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    record, grey = np.zeros((), _RECORD), np.asarray(small)
    coarse = small.resize((_COARSE, _COARSE), Image.Resampling.BILINEAR)
    record["fingerprint"] = np.rint(np.asarray(coarse) * _STEPS)
    record["pixels"] = np.rint((grey - grey.min()) * (255 / max(float(np.ptp(grey)), 1)))
    # Single pixels, since averaging would put shades between the two tones of a drawing.
    spots = image.resize((SIDE, SIDE), Image.Resampling.NEAREST)
    record["colour"] = ImageStat.Stat(spots).mean
    shades = np.asarray(spots.convert("L"), np.intp).ravel()
    steps = (shades - shades.min()) * 16 // (np.ptp(shades) + 1)
    record["two_tone"] = np.sort(np.bincount(steps))[-2:].sum() > 0.9 * len(steps)
    return record.tobytes()


def unpack(thumbnails: Sequence[bytes]) -> np.ndarray:
    """Return a record for each thumbnail, with the fields `pixels`, `colour` and `two_tone`."""
    return np.frombuffer(b"".join(thumbnails), _RECORD)


def fingerprints(thumbnails: Sequence[bytes]) -> np.ndarray:
    """Return (n, 64) grey levels, without copying the rest of each thumbnail."""
    starts = b"".join(each[: _RECORD["fingerprint"].itemsize] for each in thumbnails)
    return np.frombuffer(starts, "<u2").reshape(-1, _COARSE**2) / np.float32(_STEPS)


def detail(images: np.ndarray, side: int) -> np.ndarray:
    """Return (n, side, side): the finest detail at that size, with its local contrast normalised.

    Brightness and contrast drop out, and faint texture counts as much as a strong edge.
    """
    small = blur(images - images.mean((1, 2), np.float32, keepdims=True), side, 0.7)
    band = small - blur(small, side, 1.5)
    power = blur(band**2, side, 2)
    return band / np.sqrt(power + _FAINT**2 * power.mean(axis=(1, 2), keepdims=True) + 1e-3)


def centres(side: int) -> np.ndarray:
    """Return the positions of the pixels of a row, where the image spans -1 to 1."""
    return (np.arange(side, dtype=np.float32) * 2 + 1) / side - 1


@cache
def grid(side: int) -> np.ndarray:
    """Return (3, side * side): x, y and 1 for each pixel."""
    x, y = np.meshgrid(centres(side), centres(side))
    return np.stack([x.ravel(), y.ravel(), np.ones_like(x).ravel()])


def sample(images: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return (n, m) values of square images, interpolated at (n, 2, m) points."""
    count, side, _ = images.shape
    places = ((points + 1) * (side / 2) - 0.5).clip(0, side - 1.001)
    whole = np.floor(places)
    across, down = (places - whole).transpose(1, 0, 2)
    at = (whole[:, 1] * side + whole[:, 0]).astype(np.intp) + side**2 * np.arange(count)[:, None]
    a, b, c, d = (images.ravel()[offset:].take(at) for offset in (0, 1, side, side + 1))
    top, bottom = a + across * (b - a), c + across * (d - c)
    return top + down * (bottom - top)


def blur(images: np.ndarray, side: int, sigma: float) -> np.ndarray:
    """Return square images resized to `side`, blurred by `sigma` pixels of that size."""
    weights = _gaussian(images.shape[-1], side, sigma)
    return weights.T @ images @ weights


@cache
def _gaussian(before: int, after: int, sigma: float) -> np.ndarray:
    distances = (centres(before)[:, None] - centres(after)) * (after / 2 / sigma)
    weights = np.exp(-(distances**2) / 2) * (np.abs(distances) < 4)
    return weights / weights.sum(axis=0)
