"""Pictures of a red disc and a blue bar on mottled ground, with their masks."""

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ["background", "disc", "bar"]


def masked_scene(seed, size=(96, 64)):
    """Return a picture and its (H, W) class ids."""
    random, mask = np.random.default_rng(seed), Image.new("L", size)
    for class_id, shape in ((1, "ellipse"), (2, "rectangle")):
        sides = random.uniform(0.25, 0.4, 2) * size
        corner = random.uniform(0, 1, 2) * (size - sides)
        getattr(ImageDraw.Draw(mask), shape)([*corner, *(corner + sides)], fill=class_id)
    ground = Image.fromarray(random.integers(0, 90, (6, 8, 1), np.uint8)[..., 0]).resize(size)
    colours = np.array([(60, 90, 60), (160, 20, 20), (20, 30, 160)], np.uint8)
    ids = np.array(mask)
    return Image.fromarray(colours[ids] + np.array(ground)[..., None].clip(0, 90)), ids


def write_masked_scenes(folder, seeds, size=(96, 64), masks=True):
    """Write images/ and, with `masks`, masks/ and classes.txt."""
    (folder / "images").mkdir(parents=True)
    for seed in seeds:
        picture, ids = masked_scene(seed, size)
        picture.save(folder / f"images/{seed}.png")
        if masks:
            (folder / "masks").mkdir(exist_ok=True)
            Image.fromarray(ids).save(folder / f"masks/{seed}.png")
            (folder / "classes.txt").write_text("\n".join(CLASSES))
    return folder
