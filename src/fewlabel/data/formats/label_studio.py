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
from fewlabel.data.files import Folder, is_image_name
from fewlabel.data.formats.box_labels import GUESSES, BoxLabels, at, enclosing
from fewlabel.data.formats.labeled_image import LabeledImage, write_lines
from fewlabel.data.formats.places import locate, locator_for, split_of_file
from fewlabel.data.formats.xml_files import write_xml
from fewlabel.data.text import declared_size, number
from fewlabel.errors import FewlabelError

Record = dict[str, Any]

_CLASS_KEYS = ("rectanglelabels", "polygonlabels", "labels")


def holds_tasks(content: Any) -> bool:
    """Whether it is the export JSON or JSON-MIN, or tasks to import."""
    tasks = content if isinstance(content, list) else []
    return any(
        isinstance(task, dict) and (isinstance(task.get("data"), dict) or "annotation_id" in task)
        for task in tasks
    )


def read_tasks(tasks: list[Any], file: Path, root: Folder | None, labels: BoxLabels) -> None:
    """In a folder, a file in which no person has drawn a box is passed over."""
    locator, split = locator_for(file, root), split_of_file(file, root)
    with labels.reading(file):
        done = []
        for index, task in enumerate(tasks, 1):
            try:
                with at(f"task {task.get('id', index)}"):
                    if (regions := _regions(task)) is not None:
                        done.append((task, _annotation(regions)))
            except (TypeError, AttributeError, KeyError, ValueError):
                raise FewlabelError(f"task {index} is not as Label Studio writes it.") from None
        if not any(annotation for _, annotation in done):
            if root is None:
                raise FewlabelError("none of its annotations has a box." if done else GUESSES)
            labels.guess_files += [file] * (not done)
            return
        for task, annotation in done:
            path = locate(locator, _image_of(task), split)
            labels.add(path, annotation, file)
            labels.assign(split, [path])


def _regions(task: Record) -> list[Record] | None:
    """Those of the task's ground truth, else of its last annotation. None if it has neither."""
    if "data" not in task:  # JSON-MIN, which gives a skipped task as it gives an empty one
        lists = (value for value in task.values() if isinstance(value, list))
        return [item for items in lists for item in items if isinstance(item, dict)] or None
    given = task.get("annotations") or task.get("completions") or []
    submitted = [annotation for annotation in given if not annotation.get("was_cancelled")]
    if not submitted:
        return None
    best = max(
        reversed(submitted), key=lambda a: (bool(a.get("ground_truth")), a.get("updated_at") or "")
    )
    # With <Rectangle> beside <Labels>, two results share one region's id.
    regions: dict[object, Record] = {}
    for index, result in enumerate(best["result"]):
        regions.setdefault(result.get("id", index), {}).update(result | result.get("value", {}))
    return list(regions.values())


def _annotation(regions: list[Record]) -> Annotation:
    boxes, names, size = [], [], None
    for region in regions:
        if "height" not in region and "points" not in region:
            continue  # a choice, a key point or a relation
        given: list[object] = next((region[key] for key in _CLASS_KEYS if region.get(key)), [])
        if len(given) != 1:
            raise FewlabelError(f"a box has {len(given)} labels. Give it one.")
        size = declared_size(region.get("original_width"), region.get("original_height")) or size
        boxes.append(_box(region, size[0] / size[1] if size else 1))
        names.append(str(given[0]).strip())
    return Annotation(np.array(boxes) / 100, tuple(names), fractions=True, size=size)


def _box(region: Record, aspect: float) -> list[float]:
    """In percent of the image's sides. A rectangle turns about its first corner, in pixels."""
    if "points" in region:
        return enclosing([(number(x), number(y)) for x, y in region["points"]])
    x, y, width, height = (number(region.get(key)) for key in ("x", "y", "width", "height"))
    angle = math.radians(number(region.get("rotation") or 0))
    cos, sin = math.cos(angle), math.sin(angle)
    steps = [(a, b) for a in (0, width) for b in (0, height)]
    return enclosing(
        [(x + a * cos - b * sin / aspect, y + a * sin * aspect + b * cos) for a, b in steps]
    )


def _image_of(task: Record) -> str:
    """The path in an upload's, a local file's or a bucket's address."""
    data = task.get("data", task)
    for address in (data.get("image"), *data.values()):
        if isinstance(address, str):
            path = unquote(address.rpartition("?d=")[2].partition("?")[0])
            if is_image_name(path):
                return path.rpartition("://")[2]
    raise FewlabelError(f"task {task.get('id', '')} names no image file in its data.")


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
