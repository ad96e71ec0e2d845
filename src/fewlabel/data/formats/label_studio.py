"""Label Studio: a JSON list of tasks. `annotations` are people's, and `predictions` a model's."""

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from fewlabel.data.annotation import Annotation
from fewlabel.data.files import is_image_name
from fewlabel.data.formats.label_file import LabelFile, Record
from fewlabel.data.formats.labeled_image import LabeledImage, write_lines
from fewlabel.data.formats.parsed_labels import ONLY_PREDICTIONS, ParsedLabels, located
from fewlabel.data.formats.shapes import ellipse_box, enclosing
from fewlabel.data.formats.tags import Fields, values_of
from fewlabel.data.formats.xml_files import write_xml
from fewlabel.data.text_files import declared_size, number
from fewlabel.errors import FewlabelError

# What JSON-MIN says of a task and its annotation, beside the task's data and the choices.
_BOOKKEEPING = (
    *("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"),
    *("agreement", "state", "comments", "reviews", "history"),
)
_GEOMETRY = ("x", "points", "rle", "vertices", "original_width")


def holds_tasks(content: Any) -> bool:
    """Whether it is the export JSON or JSON-MIN, or tasks to import."""
    tasks = content if isinstance(content, list) else []
    return any(
        isinstance(task, dict) and (isinstance(task.get("data"), dict) or "annotation_id" in task)
        for task in tasks
    )


def read_tasks(source: LabelFile, labels: ParsedLabels) -> None:
    """Read shapes and choices. In a folder, a file that has neither is passed over."""
    done = []
    for index, task in enumerate(source.content, 1):
        try:
            with located(f"task {task.get('id', index)}"):
                regions, choices = _regions(task), _choices(task)
                if regions is not None or choices:
                    shapes = [r for r in regions or [] if any(key in r for key in _GEOMETRY)]
                    annotation = None if regions is None else _annotation(shapes)
                    done.append((task, shapes, annotation, choices))
        except (TypeError, AttributeError, KeyError, ValueError, IndexError):
            raise FewlabelError(f"task {index} is not as Label Studio writes it.") from None
    drawn = any(shapes for _, shapes, _, _ in done)
    if not drawn and not any(choices for *_, choices in done):
        if source.alone:
            raise FewlabelError(
                "none of its annotations has a box or a choice." if done else ONLY_PREDICTIONS
            )
        if not done:
            labels.prediction_files.append(source.path)
        return
    for task, shapes, annotation, choices in done:
        image = source.image(_image_of(task))
        labels.assign(source.split, [image])
        if not drawn:
            labels.tag(image, choices, source.path)
        elif annotation is not None:
            labels.add(image, annotation, source.path)
        for shape in shapes:
            if not _has_area(shape):
                labels.skip_shape(
                    image, "point" if "x" in shape else "brush or path", *_classes(shape)
                )


def _regions(task: Record) -> list[Record] | None:
    """Return the results of a task, each with its value. None means that nobody annotated it."""
    if "data" not in task:  # JSON-MIN, which gives a skipped task as it gives an empty one
        lists = (value for value in task.values() if isinstance(value, list))
        return [item for items in lists for item in items if isinstance(item, dict)] or None
    if (results := _results(task)) is None:
        return None
    # With <Rectangle> beside <Labels>, two results share one region's id.
    regions: dict[object, Record] = {}
    for index, result in enumerate(results):
        regions.setdefault(result.get("id", index), {}).update(result | result.get("value", {}))
    return list(regions.values())


def _results(task: Record) -> list[Record] | None:
    """Return the results of the task's ground truth, or else of its last annotation."""
    given = task.get("annotations") or task.get("completions") or []
    submitted = [annotation for annotation in given if not annotation.get("was_cancelled")]
    if not submitted:
        return None
    best = max(
        reversed(submitted), key=lambda a: (bool(a.get("ground_truth")), a.get("updated_at") or "")
    )
    return list(best["result"])


def _choices(task: Record) -> Fields:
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


def _has_area(shape: Record) -> bool:
    return any(key in shape for key in ("height", "points", "radiusX"))


def _classes(shape: Record) -> list[str]:
    """Return a shape's labels, whichever control gave them: rectanglelabels, labels and so on."""
    return next(
        (values_of(shape[key]) for key in shape if key.endswith("labels") and shape[key]), []
    )


def _annotation(shapes: list[Record]) -> Annotation:
    boxes, names, size = [], [], None
    for shape in filter(_has_area, shapes):
        if len(given := _classes(shape)) != 1:
            raise FewlabelError(f"a box has {len(given)} labels. Give it one.")
        size = declared_size(shape.get("original_width"), shape.get("original_height")) or size
        boxes.append(_box(shape, size[0] / size[1] if size else 1))
        names.append(given[0])
    return Annotation(np.array(boxes) / 100, tuple(names), fractions=True, size=size)


def _box(shape: Record, aspect: float) -> list[float]:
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


def _image_of(task: Record) -> str:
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
    """The tasks and their interface. `served_at` leads from the document root to the images."""
    tasks = []
    for image in images:
        address = quote(f"{served_at}/{image.name}", errors="surrogateescape")
        task: Record = {"data": {"image": f"/data/local-files/?d={address}"}}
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


def _value(box: list[float], image: LabeledImage) -> Record:
    x1, y1, x2, y2 = (100 * np.array(box) / (image.size * 2)).tolist()
    sides = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rotation": 0}
    return {key: round(value, 4) for key, value in sides.items()}
