"""Create ML: a JSON list of images, whose boxes are a centre and a size in pixels."""

from typing import Any

import numpy as np

from fewlabel.data.annotation import Annotation
from fewlabel.data.formats.label_file import LabelFile, Record
from fewlabel.data.formats.parsed_labels import ParsedLabels, located
from fewlabel.data.formats.shapes import rectangle_box
from fewlabel.data.formats.tags import only_class, values_of
from fewlabel.data.text_files import number

_IMAGE_KEYS = ("image", "imagefilename", "imageFilename", "imagefile", "path")
_OBJECT_KEYS = ("annotations", "annotation")


def is_createml(content: Any) -> bool:
    if not (isinstance(content, list) and content and isinstance(content[0], dict)):
        return False
    objects = _first(content[0], _OBJECT_KEYS)
    return (
        isinstance(_first(content[0], _IMAGE_KEYS), str)
        and isinstance(objects, list)
        and all(isinstance(item, dict) and "coordinates" in item for item in objects)
    )


def read_createml(source: LabelFile, labels: ParsedLabels) -> None:
    """Read the file of a whole split, or LabelImg's of one image."""
    find = source.own_image if len(source.content) == 1 else source.image
    for entry in source.content:
        written = _first(entry, _IMAGE_KEYS)
        with located(f"image {written}"):
            image = find(written)
            labels.origins.setdefault(image, source.path)
            objects = _first(entry, _OBJECT_KEYS)
            names = tuple(only_class(values_of(item.get("label")), "a box") for item in objects)
            boxes = np.array([_box(item["coordinates"]) for item in objects])
            labels.add(image, Annotation(boxes, names), source.path)
            labels.assign(source.split, [image])


def _first(entry: Record, keys: tuple[str, ...]) -> Any:
    return next((entry[key] for key in keys if key in entry), None)


def _box(coordinates: Record) -> list[float]:
    return rectangle_box(*(number(coordinates.get(key)) for key in ("x", "y", "width", "height")))
