"""LabelMe: a JSON file for each image, with its shapes and its flags."""

import math
from typing import Any

import numpy as np

from fewlabel.data.annotation import Annotation
from fewlabel.data.formats.label_file import LabelFile, Record
from fewlabel.data.formats.parsed_labels import ParsedLabels, located
from fewlabel.data.formats.shapes import ellipse_box, enclosing
from fewlabel.data.formats.tags import only_class, values_of
from fewlabel.data.text_files import declared_size, number

_AREAS = ("rectangle", "polygon", "circle", "mask", "oriented_rectangle", "rotation")
_IGNORE = "__ignore__"  # LabelMe's name for what is of no class


def is_labelme(content: Any) -> bool:
    if not (isinstance(content, dict) and isinstance(shapes := content.get("shapes"), list)):
        return False
    return "imagePath" in content or any(isinstance(s, dict) and "points" in s for s in shapes)


def read_labelme(source: LabelFile, labels: ParsedLabels) -> None:
    content = source.content
    image = source.own_image(content.get("imagePath") or f"{source.path.stem}.jpg")
    labels.origins.setdefault(image, source.path)
    objects: dict[tuple[str, object], list[list[float]]] = {}
    for index, shape in enumerate(content["shapes"], 1):
        with located(f"object {index}"):
            name = only_class(values_of(shape.get("label")), "it")
            kind = shape.get("shape_type") or "polygon"
            if kind not in _AREAS or name == _IGNORE:
                labels.skip_shape(image, kind, name)
                continue
            # The polygons of one group are the visible parts of one object.
            group = shape.get("group_id") if kind == "polygon" else None
            key = index if group is None else f"group {group}"
            box = _box(shape)
            objects.setdefault((name, key), []).extend([box[:2], box[2:]])
    boxes = np.array([enclosing(corners) for corners in objects.values()])
    size = declared_size(content.get("imageWidth"), content.get("imageHeight"))
    labels.add(image, Annotation(boxes, tuple(name for name, _ in objects), size=size), source.path)
    flags = [flag for flag in values_of(content.get("flags")) if flag != _IGNORE]
    labels.tag(image, {"flags": flags}, source.path)


def _box(shape: Record) -> list[float]:
    if shape.get("shape_type") != "circle":
        return enclosing(shape["points"])
    (x, y), rim = ([number(value) for value in point] for point in shape["points"])
    radius = math.dist((x, y), rim)
    return ellipse_box(x, y, radius, radius)
