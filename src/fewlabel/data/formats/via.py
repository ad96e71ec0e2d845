"""VGG Image Annotator 1 and 2: the JSON of a project, or its export of regions."""

from typing import Any

import numpy as np

from fewlabel.data.annotation import Annotation
from fewlabel.data.formats.label_file import LabelFile, Record
from fewlabel.data.formats.parsed_labels import ParsedLabels, located
from fewlabel.data.formats.shapes import ellipse_box, enclosing
from fewlabel.data.formats.tags import Fields, class_field, only_class, values_of
from fewlabel.data.text_files import number


def is_via(content: Any) -> bool:
    return any(
        isinstance(entry, dict) and "filename" in entry and "regions" in entry
        for entry in _entries(content)[:1]
    )


def read_via(source: LabelFile, labels: ParsedLabels) -> None:
    """Read regions and file attributes. VIA lists unopened images too, so none is background."""
    entries = _entries(source.content)
    attributes = [_fields(r.get("region_attributes")) for e in entries for r in _regions(e)]
    field = class_field(attributes, labels.label_column)
    for entry in entries:
        with located(f"image {entry['filename']}"):
            image = source.image(entry["filename"])
            labels.origins.setdefault(image, source.path)
            labels.assign(source.split, [image])
            labels.tag(image, _fields(entry.get("file_attributes")), source.path)
            boxes, names = [], []
            for region in _regions(entry):
                shape = region["shape_attributes"]
                given = _fields(region.get("region_attributes"))
                values = given.get(field, []) if field else ["object"]
                if box := _box(shape):
                    boxes.append(box)
                    names.append(only_class(values, "a region"))
                else:
                    labels.skip_shape(image, shape["name"], *values)
            if boxes:
                labels.add(image, Annotation(np.array(boxes), tuple(names)), source.path)


def _entries(content: Any) -> list[Any]:
    if isinstance(content, dict):
        content = content.get("_via_img_metadata", content)
    return _listed(content)


def _regions(entry: Record) -> list[Record]:
    return _listed(entry["regions"])


def _listed(items: Any) -> list[Any]:
    """Return the items of a list, or of the mapping that some versions write in its place."""
    if isinstance(items, dict):
        return list(items.values())
    return items if isinstance(items, list) else []


def _fields(attributes: Record | None) -> Fields:
    return {name: values_of(value) for name, value in (attributes or {}).items()}


def _box(shape: Record) -> list[float] | None:
    def values(*keys: str) -> list[float]:
        return [number(shape.get(key)) for key in keys]

    match shape["name"]:
        case "rect":
            x, y, width, height = values("x", "y", "width", "height")
            return [x, y, x + width, y + height]
        case "polygon":
            return enclosing(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
        case "circle":
            return ellipse_box(*values("cx", "cy", "r", "r"))
        case "ellipse":
            x, y, a, b = values("cx", "cy", "rx", "ry")
            return ellipse_box(x, y, a, b, number(shape.get("theta") or 0))
    return None
