"""Datumaro, which CVAT exports: a JSON file of items for each subset."""

import math
from typing import Any

from fewlabel.data.formats.label_file import LabelFile
from fewlabel.data.formats.parsed_labels import UNCHECKED_CLASS
from fewlabel.data.formats.shapes import ellipse_box, enclosing, rectangle_box
from fewlabel.data.text_files import JsonObject, declared_size, located, number


def is_datumaro(content: Any) -> bool:
    return (
        isinstance(content, dict)
        and isinstance(content.get("items"), list)
        and isinstance(content.get("categories"), dict)
        and "label" in content["categories"]
    )


def read_datumaro(content: JsonObject, file: LabelFile) -> None:
    """Read tags and shapes. As in CVAT's XML, only the marker makes an empty image background."""
    listed = content["categories"]["label"]["labels"]
    classes = dict(enumerate(label["name"].strip() for label in listed))
    for item in content["items"]:
        with located(f"image {item['id']}"):
            media = item.get("image") or {}
            image, objects = file.image(media.get("path") or item["id"]), []
            for shape in item.get("annotations", []):
                if shape["type"] == "label":
                    file.tag(image, {"tags": [classes[shape["label_id"]]]})
                elif box := _box(shape):
                    objects.append((classes[shape["label_id"]], box))
                else:
                    name = classes.get(shape.get("label_id"), "")
                    file.labels.skip_shape(image, shape["type"], name)
            if objects or UNCHECKED_CLASS in classes.values():
                height, width = media.get("size") or (0, 0)
                file.add(image, objects, size=declared_size(width, height))


def _box(shape: JsonObject) -> list[float] | None:
    angle = math.radians(number(shape.get("attributes", {}).get("rotation") or 0))
    match shape["type"]:
        case "bbox":
            x, y, width, height = map(number, shape["bbox"])
            return rectangle_box(x + width / 2, y + height / 2, width, height, angle)
        case "ellipse":
            x1, y1, x2, y2 = map(number, shape["points"])
            return ellipse_box((x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2, angle)
        case "polygon":
            return enclosing(zip(shape["points"][::2], shape["points"][1::2], strict=True))
    return None
