"""Made-up pictures on which engines and exports are checked against torch."""

import numpy as np
from PIL import Image, ImageDraw

from fewlabel.data.images.preprocess import Preprocessing


def synthetic_images(preprocessing: Preprocessing, count: int = 3) -> np.ndarray:
    """Return (count, H, W, 3) float32 images with edges, flat parts and texture, like photos."""
    size = (preprocessing.width, preprocessing.height)
    pictures = []
    for seed in range(count):
        random = np.random.default_rng(seed)
        noises = (random.integers(256, size=(side, side, 3), dtype=np.uint8) for side in (3, 9, 40))
        coarse, middle, fine = (
            Image.fromarray(noise).resize(size, Image.Resampling.BICUBIC) for noise in noises
        )
        picture = Image.blend(coarse, middle, 0.3)
        pen = ImageDraw.Draw(picture)
        for draw in (pen.ellipse, pen.rectangle) * 3:
            corners = np.sort(random.random((2, 2)), axis=0) * size
            draw(corners.ravel().tolist(), fill=tuple(random.integers(256, size=3).tolist()))
        pictures.append(np.asarray(Image.blend(picture, fine, 0.15), np.float32))
    return np.stack(pictures)
