"""LabelMe: a JSON file for each image, with its shapes and its flags."""

import base64
import io
import math
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from fewlabel.data.formats.label_file import LabelFile
from fewlabel.data.formats.shapes import ellipse_box, enclosing
from fewlabel.data.layout.label_fields import only_class, values_of
from fewlabel.data.masks.regions import Polygon, Region, RunLengths, Shape, runs_of
from fewlabel.data.text_files import JsonObject, declared_size, located, number

_AREAS = ("rectangle", "polygon", "circle", "mask", "oriented_rectangle", "rotation")
_IGNORE = "__ignore__"  # LabelMe's name for what is of no class


def is_labelme(content: Any) -> bool:
    if not (isinstance(content, dict) and isinstance(shapes := content.get("shapes"), list)):
        return False
    return "imagePath" in content or any(isinstance(s, dict) and "points" in s for s in shapes)


def read_labelme(content: JsonObject, file: LabelFile) -> None:
    """Read an image's shapes and flags."""
    image = file.own_image(content.get("imagePath") or f"{file.path.stem}.jpg")
    objects: dict[tuple[str, object], list[list[float]]] = {}
    for index, shape in enumerate(content["shapes"], 1):
        with located(f"object {index}"):
            name = only_class(values_of(shape.get("label")), "it")
            kind = shape.get("shape_type") or "polygon"
            if kind not in _AREAS or name == _IGNORE:
                file.labels.skip_shape(image, kind, name)
                continue
            # The polygons of one group are the visible parts of one object.
            group = shape.get("group_id") if kind == "polygon" else None
            key = index if group is None else f"group {group}"
            box = _box(shape)
            objects.setdefault((name, key), []).extend([box[:2], box[2:]])
    size = declared_size(content.get("imageWidth"), content.get("imageHeight"))
    file.add(image, [(name, enclosing(ends)) for (name, _), ends in objects.items()], size=size)
    file.labels.outlines[image] = partial(_regions, content["shapes"])
    flags = [flag for flag in values_of(content.get("flags")) if flag != _IGNORE]
    file.tag(image, {"flags": flags})


def _box(shape: JsonObject) -> list[float]:
    if shape.get("shape_type") != "circle":
        return enclosing(shape["points"])
    (x, y), rim = ([number(value) for value in point] for point in shape["points"])
    radius = math.dist((x, y), rim)
    return ellipse_box(x, y, radius, radius)


def _regions(shapes: list[JsonObject]) -> list[Region]:
    areas = (shape for shape in shapes if (shape.get("shape_type") or "polygon") in _AREAS)
    named = ((values_of(shape["label"])[0], _outline(shape)) for shape in areas)
    return [Region(None if name == _IGNORE else name, outline) for name, outline in named]


def _outline(shape: JsonObject) -> Shape:
    kind, (x1, y1, x2, y2) = shape.get("shape_type"), _box(shape)
    if kind == "circle":
        return Polygon.ellipse((x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2)
    if kind == "mask":
        image = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"])
        return RunLengths(
            runs_of(np.asarray(image.convert("L")) > 0), image.size, (int(x1), int(y1))
        )
    return (
        Polygon.box([x1, y1, x2, y2]) if kind == "rectangle" else Polygon.through(shape["points"])
    )
