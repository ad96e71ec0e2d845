"""VGG Image Annotator 1 and 2: the JSON of a project, or its export of regions."""

from typing import Any

from fewlabel.data.formats.label_file import LabelFile
from fewlabel.data.formats.shapes import ellipse_box, enclosing, numbers
from fewlabel.data.layout.label_fields import Fields, class_field, only_class, values_of
from fewlabel.data.text_files import JsonObject, located, number


def is_via(content: Any) -> bool:
    return any(
        isinstance(entry, dict) and "filename" in entry and "regions" in entry
        for entry in _entries(content)[:1]
    )


def read_via(content: Any, file: LabelFile) -> None:
    """Read regions and file attributes. VIA lists unopened images too, so none is background."""
    entries = _entries(content)
    regions = (region for entry in entries for region in _listed(entry["regions"]))
    attributes = (_fields(region.get("region_attributes")) for region in regions)
    field = class_field(attributes, file.labels.label_column)
    for entry in entries:
        with located(f"image {entry['filename']}"):
            image, objects = file.image(entry["filename"]), []
            file.tag(image, _fields(entry.get("file_attributes")))
            for region in _listed(entry["regions"]):
                shape = region["shape_attributes"]
                given = _fields(region.get("region_attributes"))
                values = given.get(field, []) if field else ["object"]
                if box := _box(shape):
                    objects.append((only_class(values, "a region"), box))
                else:
                    file.labels.skip_shape(image, shape["name"], *values)
            if objects:
                file.add(image, objects)


def _entries(content: Any) -> list[Any]:
    if isinstance(content, dict):
        content = content.get("_via_img_metadata", content)
    return _listed(content)


def _listed(items: Any) -> list[Any]:
    """Return the items of a list, or of the mapping that some versions write in its place."""
    if isinstance(items, dict):
        return list(items.values())
    return items if isinstance(items, list) else []


def _fields(attributes: JsonObject | None) -> Fields:
    return {name: values_of(value) for name, value in (attributes or {}).items()}


def _box(shape: JsonObject) -> list[float] | None:
    match shape["name"]:
        case "rect":
            x, y, width, height = numbers(shape, "x", "y", "width", "height")
            return [x, y, x + width, y + height]
        case "polygon":
            return enclosing(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
        case "circle":
            return ellipse_box(*numbers(shape, "cx", "cy", "r", "r"))
        case "ellipse":
            x, y, a, b = numbers(shape, "cx", "cy", "rx", "ry")
            return ellipse_box(x, y, a, b, number(shape.get("theta") or 0))
    return None
