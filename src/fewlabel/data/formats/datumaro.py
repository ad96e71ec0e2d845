"""Datumaro, which CVAT exports: a JSON file of items for each subset."""

import math
from typing import Any

import numpy as np

from fewlabel.data.annotation import Annotation
from fewlabel.data.formats.label_file import LabelFile, Record
from fewlabel.data.formats.parsed_labels import UNCHECKED_CLASS, ParsedLabels, located
from fewlabel.data.formats.shapes import ellipse_box, enclosing, rectangle_box
from fewlabel.data.text_files import declared_size, number


def is_datumaro(content: Any) -> bool:
    return (
        isinstance(content, dict)
        and isinstance(content.get("items"), list)
        and isinstance(content.get("categories"), dict)
        and "label" in content["categories"]
    )


def read_datumaro(source: LabelFile, labels: ParsedLabels) -> None:
    """Read tags and shapes. As in CVAT's XML, only the marker makes an empty image background."""
    listed = source.content["categories"]["label"]["labels"]
    classes = dict(enumerate(label["name"].strip() for label in listed))
    for item in source.content["items"]:
        with located(f"image {item['id']}"):
            media = item.get("image") or {}
            image = source.image(media.get("path") or item["id"])
            labels.origins.setdefault(image, source.path)
            labels.assign(source.split, [image])
            boxes, names, tags = [], [], []
            for shape in item.get("annotations", []):
                if shape["type"] == "label":
                    tags.append(classes[shape["label_id"]])
                elif box := _box(shape):
                    boxes.append(box)
                    names.append(classes[shape["label_id"]])
                else:
                    labels.skip_shape(image, shape["type"], classes.get(shape.get("label_id"), ""))
            labels.tag(image, {"tags": tags}, source.path)
            if boxes or UNCHECKED_CLASS in classes.values():
                height, width = media.get("size") or (0, 0)
                size = declared_size(width, height)
                labels.add(image, Annotation(np.array(boxes), tuple(names), size=size), source.path)


def _box(shape: Record) -> list[float] | None:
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
