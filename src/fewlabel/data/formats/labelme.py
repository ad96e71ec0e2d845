"""LabelMe: a JSON file for each image, with its shapes and its flags."""

import math
from typing import Any

from fewlabel.data.formats.label_file import LabelFile
from fewlabel.data.formats.shapes import ellipse_box, enclosing
from fewlabel.data.layout.label_fields import only_class, values_of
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
    flags = [flag for flag in values_of(content.get("flags")) if flag != _IGNORE]
    file.tag(image, {"flags": flags})


def _box(shape: JsonObject) -> list[float]:
    if shape.get("shape_type") != "circle":
        return enclosing(shape["points"])
    (x, y), rim = ([number(value) for value in point] for point in shape["points"])
    radius = math.dist((x, y), rim)
    return ellipse_box(x, y, radius, radius)
