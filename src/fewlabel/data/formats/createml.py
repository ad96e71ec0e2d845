"""Create ML: a JSON list of images, whose boxes are a centre and a size in pixels."""

from typing import Any

from fewlabel.data.formats.label_file import LabelFile
from fewlabel.data.formats.shapes import NamedBox, numbers, rectangle_box
from fewlabel.data.layout.label_fields import only_class, values_of
from fewlabel.data.text_files import JsonObject, located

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


def read_createml(content: list[JsonObject], file: LabelFile) -> None:
    """Read the file of a whole split, or LabelImg's of one image."""
    find = file.own_image if len(content) == 1 else file.image
    for entry in content:
        written = _first(entry, _IMAGE_KEYS)
        with located(f"image {written}"):
            file.add(find(written), [_object(item) for item in _first(entry, _OBJECT_KEYS)])


def _first(entry: JsonObject, keys: tuple[str, ...]) -> Any:
    return next((entry[key] for key in keys if key in entry), None)


def _object(item: JsonObject) -> NamedBox:
    name = only_class(values_of(item.get("label")), "a box")
    return name, rectangle_box(*numbers(item["coordinates"], "x", "y", "width", "height"))
