"""Images of a grey, mottled part, which may have a red stain."""

import numpy as np
from PIL import Image

TINY = {"backbone": "test_vit", "pretrained": False, "size": 112, "precision": "float32"}
SIZE = (160, 80)


def part(seed, stained=False):
    """Return the image, and the mask of its stain."""
    random = np.random.default_rng(seed)
    mottle = Image.fromarray(random.integers(90, 170, (20, 40), np.uint8))
    pixels = np.array(mottle.resize(SIZE, Image.Resampling.BICUBIC).convert("RGB"))
    mask = np.zeros(SIZE[::-1], np.uint8)
    if stained:
        x, y = random.integers(8, SIZE[0] - 32), random.integers(8, SIZE[1] - 32)
        pixels[y : y + 24, x : x + 24], mask[y : y + 24, x : x + 24] = (220, 30, 30), 255
    return Image.fromarray(pixels), Image.fromarray(mask)


def write_parts(folder, seeds, stained=False, masks=None):
    """Write an image for each seed, and its mask in the folder `masks`."""
    for seed in seeds:
        image, mask = part(seed, stained)
        folder.mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{seed:03}.png")
        if masks:
            masks.mkdir(parents=True, exist_ok=True)
            mask.save(masks / f"{seed:03}_mask.png")
