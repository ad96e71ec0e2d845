"""Made-up images, each different from all others, in any number and size."""

import io

import numpy as np
from PIL import Image, ImageDraw


def picture(seed, kind, size):
    """A class is a coarse pattern of colours; each image adds a finer one of its own."""
    random = np.random.default_rng([1, seed])
    pattern = np.random.default_rng([0, kind]).integers(160, size=(2, 2, 3))
    pixels = pattern.repeat(3, 0).repeat(3, 1) + random.integers(96, size=(6, 6, 3))
    image = Image.fromarray(pixels.astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)
    if min(size) < 256:
        return image
    # Grain, without which a large JPEG is far quicker to decode than a photo.
    grain = random.integers(256, size=(size[1] // 3, size[0] // 3, 3), dtype=np.uint8)
    return Image.blend(image, Image.fromarray(grain).resize(size, Image.Resampling.NEAREST), 0.12)


def write_pictures(folder, seeds, classes=10, size=(32, 32), flat=False):
    """In a folder for each class, or all in one."""
    for seed in seeds:
        place = folder if flat else folder / f"class-{seed % classes}"
        place.mkdir(parents=True, exist_ok=True)
        content = io.BytesIO()
        picture(seed, seed % classes, size).save(content, "JPEG", quality=90)
        (place / f"{seed}.jpg").write_bytes(content.getvalue())
    return folder


def write_scenes(folder, seeds, size, classes=2, objects=2, side=0.3):
    """Striped squares whose sides are about `side` of the image's height, and a CSV of them."""
    folder.mkdir(parents=True)
    lines = ["filename,class,xmin,ymin,xmax,ymax"]
    for seed in seeds:
        random, image = np.random.default_rng([2, seed]), picture(seed, 0, size)
        pen = ImageDraw.Draw(image)
        for number in range(objects):
            kind, length = (seed * objects + number) % classes, size[1] * side
            length = round(length * random.uniform(0.8, 1.2))
            x, y = random.integers(np.subtract(size, length)).tolist()
            outer, inner = np.random.default_rng([3, kind]).integers(256, size=(2, 3)).tolist()
            box = (x, y, x + length, y + length)
            pen.rectangle(box, tuple(inner), tuple(outer), max(1, length // 4))
            lines.append(",".join(map(str, [f"{seed}.jpg", f"class-{kind}", *box])))
        image.save(folder / f"{seed}.jpg", quality=90)
    (folder / "boxes.csv").write_text("\n".join(lines))
    return folder
