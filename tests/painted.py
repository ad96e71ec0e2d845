"""Scenes that a small detector learns in a moment."""

import numpy as np
from PIL import Image

from fewlabel.data.annotation import Annotation

PAINT = {"lime": (20, 240, 20), "red": (240, 20, 20)}
SMALL = {"backbone": "test_resnet", "pretrained": False, "size": 96, "colour": False}


def scene(seed, mixed=False):
    """Two painted boxes, one in each half of a 96x64 image; if `mixed`, one of each class."""
    random = np.random.default_rng(seed)
    pixels, boxes = random.integers(90, 130, (64, 96, 3), dtype=np.uint8), []
    for half in (0, 48):
        width, height = random.integers(16, 30, 2)
        x, y = half + random.integers(48 - width), random.integers(64 - height)
        boxes.append([x, y, x + width, y + height])
    labels = random.choice(list(PAINT), 2, replace=not mixed).tolist()
    for (x1, y1, x2, y2), label in zip(boxes, labels, strict=True):
        pixels[y1:y2, x1:x2] = PAINT[label]
    return pixels, Annotation(boxes, labels)


def write_scenes(folder, seeds, classes=tuple(PAINT), mixed=False):
    """Only `classes` are labeled."""
    folder.mkdir()
    rows = ["filename,class,xmin,ymin,xmax,ymax"]
    for seed in seeds:
        pixels, annotation = scene(seed, mixed)
        Image.fromarray(pixels).save(folder / f"{seed}.png")
        for label, box in zip(annotation.labels, annotation.boxes, strict=True):
            rows += [",".join(map(str, [f"{seed}.png", label, *box]))] * (label in classes)
    if classes:
        (folder / "boxes.csv").write_text("\n".join(rows))
    return folder
