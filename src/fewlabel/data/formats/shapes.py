"""The upright boxes round the shapes that labeling tools draw, as x1, y1, x2, y2."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fewlabel.data.annotation import Annotation
from fewlabel.data.text_files import number
from fewlabel.errors import FewlabelError

NamedBox = tuple[str, list[float]]  # an object's class and its box


def annotation_of(objects: Sequence[NamedBox], **details: Any) -> Annotation:
    """Return the annotation of an image's objects."""
    boxes = np.array([box for _, box in objects])
    return Annotation(boxes, tuple(name for name, _ in objects), **details)


def numbers(shape: Mapping[str, object], *keys: str) -> list[float]:
    """Parse the coordinates under these keys."""
    return [number(shape.get(key)) for key in keys]


def enclosing(points: Iterable[Iterable[object]]) -> list[float]:
    """Return the box round points, whose x and y may still be text."""
    pairs = [[number(value) for value in point] for point in points]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise FewlabelError("a shape's points are not pairs of x and y.")
    xs, ys = zip(*pairs, strict=True)
    return [min(xs), min(ys), max(xs), max(ys)]


def rectangle_box(x: float, y: float, width: float, height: float, angle: float = 0) -> list[float]:
    """Return the box round a rectangle that is turned by `angle` radians about its centre x, y."""
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    across, down = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return [x - across, y - down, x + across, y + down]


def ellipse_box(x: float, y: float, a: float, b: float, angle: float = 0) -> list[float]:
    """Return the box round an ellipse with the centre x, y and the radii a and b."""
    cos, sin = math.cos(angle), math.sin(angle)
    across, down = math.hypot(a * cos, b * sin), math.hypot(a * sin, b * cos)
    return [x - across, y - down, x + across, y + down]
