"""Label Studio: a JSON list of tasks. `annotations` are people's, and `predictions` a model's."""

import json
import math
from collections.abc import Iterable, Sequence
from itertools import filterfalse
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from fewlabel.data.annotation import Annotation
from fewlabel.data.files import is_image_name
from fewlabel.data.formats.label_file import LabelFile
from fewlabel.data.formats.labeled_image import LabeledImage, write_lines
from fewlabel.data.formats.parsed_labels import ONLY_PREDICTIONS
from fewlabel.data.formats.shapes import annotation_of, ellipse_box, enclosing
from fewlabel.data.formats.xml_files import write_xml
from fewlabel.data.layout.label_fields import Fields, only_class, values_of
from fewlabel.data.tables.columns import LABEL_STUDIO_FIELDS
from fewlabel.data.text_files import JsonObject, declared_size, number
from fewlabel.errors import FewlabelError

# What JSON-MIN says of a task and its annotation, beside the task's data and the choices.
_BOOKKEEPING = (*LABEL_STUDIO_FIELDS, "state", "comments", "reviews", "history")
_GEOMETRY = ("x", "points", "rle", "vertices", "original_width")


def is_label_studio_json(content: Any) -> bool:
    """Tell whether it is the export JSON or JSON-MIN, or tasks to import."""
    tasks = content if isinstance(content, list) else []
    return any(
        isinstance(task, dict) and (isinstance(task.get("data"), dict) or "annotation_id" in task)
        for task in tasks
    )


def read_label_studio(content: list[JsonObject], file: LabelFile) -> None:
    """Read shapes and choices. In a folder, a file that has neither is passed over."""
    done = []
    for index, task in enumerate(content, 1):
        with file.entry(f"task {task.get('id', index) if isinstance(task, dict) else index}"):
            regions, choices = _regions(task), _choices(task)
            if regions is not None or choices:
                shapes = [r for r in regions or [] if any(key in r for key in _GEOMETRY)]
                done.append(
                    (task, shapes, None if regions is None else _annotation(shapes), choices)
                )
    drawn = any(shapes for _, shapes, _, _ in done)
    if not drawn and not any(choices for *_, choices in done):
        if file.root is None:
            reason = "none of its annotations has a box or a choice." if done else ONLY_PREDICTIONS
            raise FewlabelError(reason)
        if not done:
            file.labels.prediction_files.append(file.path)
        return
    for task, shapes, annotation, choices in done:
        image = file.image(_image_of(task))
        if not drawn:
            file.tag(image, choices)
        elif annotation is not None:
            file.labels.add(image, annotation, file.path)
        for shape in filterfalse(_has_area, shapes):
            kind = "point" if "x" in shape else "brush or path"
            file.labels.skip_shape(image, kind, *_classes(shape))


def _regions(task: JsonObject) -> list[JsonObject] | None:
    """Return the results of a task, each with its value. None means that nobody annotated it."""
    if "data" not in task:  # JSON-MIN, which gives a skipped task as it gives an empty one
        lists = (value for value in task.values() if isinstance(value, list))
        return [item for items in lists for item in items if isinstance(item, dict)] or None
    if (results := _results(task)) is None:
        return None
    # With <Rectangle> beside <Labels>, two results share one region's id.
    regions: dict[object, JsonObject] = {}
    for index, result in enumerate(results):
        regions.setdefault(result.get("id", index), {}).update(result | result.get("value", {}))
    return list(regions.values())


def _results(task: JsonObject) -> list[JsonObject] | None:
    """Return the results of the task's ground truth, or else of its last annotation."""
    given = task.get("annotations") or task.get("completions") or []
    submitted = [annotation for annotation in given if not annotation.get("was_cancelled")]
    if not submitted:
        return None
    best = max(
        reversed(submitted), key=lambda a: (bool(a.get("ground_truth")), a.get("updated_at") or "")
    )
    return list(best["result"])


def _choices(task: JsonObject) -> Fields:
    """Return what was chosen for the whole image, by the name of the control."""
    if "data" in task:
        results = _results(task) or []
        given = {str(r.get("from_name") or "choice"): r.get("value") for r in results}
    else:
        given = {key: value for key, value in task.items() if key not in _BOOKKEEPING}
    chosen = {name: _chosen(value) for name, value in given.items()}
    return {name: values for name, values in chosen.items() if values}


def _chosen(value: Any) -> list[str]:
    """Return the choices in a result's value. JSON-MIN gives a single one as plain text."""
    if isinstance(value, str):
        return [] if _image_in(value) else values_of(value)
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, dict):
        return []
    return values_of(value.get("choices") or [path[-1] for path in value.get("taxonomy", [])])


def _has_area(shape: JsonObject) -> bool:
    return any(key in shape for key in ("height", "points", "radiusX"))


def _classes(shape: JsonObject) -> list[str]:
    """Return a shape's labels, whichever control gave them: rectanglelabels, labels and so on."""
    return next(
        (values_of(shape[key]) for key in shape if key.endswith("labels") and shape[key]), []
    )


def _annotation(shapes: list[JsonObject]) -> Annotation:
    objects, size = [], None
    for shape in filter(_has_area, shapes):
        name = only_class(_classes(shape), "a box")
        size = declared_size(shape.get("original_width"), shape.get("original_height")) or size
        percents = _box(shape, size[0] / size[1] if size else 1)
        objects.append((name, [value / 100 for value in percents]))
    return annotation_of(objects, fractions=True, size=size)


def _box(shape: JsonObject, aspect: float) -> list[float]:
    """Return the corners in percent of the image's sides. A shape turns about x, y, in pixels."""
    if "points" in shape:
        return enclosing(shape["points"])
    x, y = number(shape.get("x")), number(shape.get("y"))
    angle = math.radians(number(shape.get("rotation") or 0))
    if "radiusX" in shape:  # x, y is its centre
        a, b = number(shape["radiusX"]) * aspect, number(shape.get("radiusY"))
        x1, y1, x2, y2 = ellipse_box(x * aspect, y, a, b, angle)
        return [x1 / aspect, y1, x2 / aspect, y2]
    cos, sin = math.cos(angle), math.sin(angle)
    steps = [(a, b) for a in (0, number(shape.get("width"))) for b in (0, number(shape["height"]))]
    return enclosing(
        [(x + a * cos - b * sin / aspect, y + a * sin * aspect + b * cos) for a, b in steps]
    )


def _image_of(task: JsonObject) -> str:
    data = task.get("data", task)
    for address in (data.get("image"), *data.values()):
        if isinstance(address, str) and (path := _image_in(address)):
            return path
    raise FewlabelError(f"task {task.get('id', '')} names no image file in its data.")


def _image_in(address: str) -> str | None:
    """Return the image's path in an upload's, a local file's or a bucket's address."""
    path = unquote(address.rpartition("?d=")[2].partition("?")[0])
    return path.rpartition("://")[2] if is_image_name(path) else None


def write_tasks(
    folder: Path, images: Iterable[LabeledImage], classes: Sequence[str], served_at: str
) -> None:
    """Write tasks and their interface. `served_at` leads from the document root to the images."""
    tasks = []
    for image in images:
        address = quote(f"{served_at}/{image.name}", errors="surrogateescape")
        task: JsonObject = {"data": {"image": f"/data/local-files/?d={address}"}}
        results = [
            {"id": f"box{index}", "from_name": "label", "to_name": "image"}
            | {"type": "rectanglelabels", "score": round(confidence, 4), "image_rotation": 0}
            | {"original_width": image.size[0], "original_height": image.size[1]}
            | {"value": _value(box, image) | {"rectanglelabels": [classes[class_id]]}}
            for index, (class_id, confidence, box) in enumerate(image.boxes())
        ]
        if results:
            task["predictions"] = [{"model_version": "fewlabel", "result": results}]
        tasks.append(task)
    write_lines(folder / "label_studio.json", [json.dumps(tasks, indent=1)])
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true")
    control = SubElement(view, "RectangleLabels", name="label", toName="image")
    for name in classes:
        SubElement(control, "Label", value=name)
    write_xml(folder / "label_studio.xml", view)


def _value(box: list[float], image: LabeledImage) -> JsonObject:
    x1, y1, x2, y2 = (100 * np.array(box) / (image.size * 2)).tolist()
    sides = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rotation": 0}
    return {key: round(value, 4) for key, value in sides.items()}
