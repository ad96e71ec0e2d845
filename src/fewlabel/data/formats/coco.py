"""COCO: one JSON file of images, categories and annotations."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.data.annotation import Annotation
from fewlabel.data.formats.label_file import LabelFile, Record
from fewlabel.data.formats.labeled_image import PREDICTION_NOTICE, LabeledImage
from fewlabel.data.formats.parsed_labels import ParsedLabels, located
from fewlabel.data.text_files import declared_size, number
from fewlabel.errors import FewlabelError

_KEYS = ("images", "annotations", "categories")


def has_boxes(content: Any) -> bool:
    if not (isinstance(content, dict) and all(isinstance(content.get(k), list) for k in _KEYS)):
        return False
    items = content["annotations"]
    return not items or any(isinstance(item, dict) and "bbox" in item for item in items)


def read_coco(source: LabelFile, labels: ParsedLabels) -> None:
    """Read the boxes. In a folder, our own predictions are passed over."""
    content, file = source.content, source.path
    if not source.alone and PREDICTION_NOTICE in str(content.get("info")):
        return
    paths: dict[str, Path] = {}
    for image in content["images"]:
        recorded = file.parent / str(image.get("path") or "")
        path = source.image(str(recorded if recorded.is_file() else image["file_name"]))
        if paths.setdefault(_key(image["id"]), path) != path:
            raise FewlabelError(f"two images have the id {image['id']}.")
        labels.origins.setdefault(path, file)
    names = _categories(content, labels)
    items = defaultdict(list)
    for index, item in enumerate(content["annotations"], 1):
        with located(f"annotation {item.get('id', index)}"):
            items[_known(item, "image_id", paths)].append(_box(item, names))
    for image in content["images"]:
        key = _key(image["id"])
        labels.add(paths[key], _annotation(image, items[key]), file)
    labels.assign(source.split, paths.values())


def _key(identifier: object) -> str:
    """Scripts write one id as 1, 1.0 and "1"."""
    return str(identifier).strip().removesuffix(".0")


def _known(item: Record, field: str, known: Mapping[str, object]) -> str:
    if (key := _key(item[field])) not in known:
        raise FewlabelError(f"the file does not list its {field}, {key}.")
    return key


def _categories(content: Record, labels: ParsedLabels) -> dict[str, str]:
    """The name of each id. All but unused parents are added to the classes, in order of id."""
    categories = content["categories"]
    names = {_key(category["id"]): str(category["name"]).strip() for category in categories}
    if nameless := [c["id"] for c in categories if c["name"] in (None, "")]:
        raise FewlabelError(f"the category {nameless[0]} has no name.")
    used = {_key(item["category_id"]) for item in content["annotations"]}
    children = defaultdict(set)
    for category in categories:
        children[category.get("supercategory")].add(_key(category["id"]))
    for key, name in names.items():
        if key in used or not children[name] - {key}:
            if name not in labels.classes:
                labels.classes.append(name)
            if key.isdecimal():
                labels.category_ids.setdefault(name, int(key))
    labels.classes.sort(key=lambda name: labels.category_ids.get(name, -1))
    return names


def _box(item: Record, names: dict[str, str]) -> tuple[list[float], str, bool]:
    if not isinstance(item.get("bbox"), list) or len(item["bbox"]) != 4:
        raise FewlabelError("its bbox is not a list of x, y, width and height.")
    x, y, width, height = map(number, item["bbox"])
    crowd = _key(item.get("iscrowd")).lower() in ("1", "true")
    return [x, y, x + width, y + height], names[_known(item, "category_id", names)], crowd


def _annotation(image: Record, items: list[tuple[list[float], str, bool]]) -> Annotation:
    boxes, names, crowd = zip(*items, strict=True) if items else ((), (), ())
    size = declared_size(image.get("width"), image.get("height"))
    image_id = int(key) if (key := _key(image["id"])).isdecimal() else None
    return Annotation(np.array(boxes), names, crowd=np.array(crowd), size=size, image_id=image_id)


def write_coco(
    file: Path, images: Iterable[LabeledImage], classes: Sequence[str], ids: Mapping[str, int]
) -> None:
    images = list(images)
    category_ids = _filled([ids.get(name) for name in classes])
    entries: list[Record] = []
    annotations: list[Record] = []
    for image, image_id in zip(images, _filled([i.image_id for i in images]), strict=True):
        entry = {"id": image_id, "file_name": image.name, "path": image.path_from(file.parent)}
        entries.append(entry | {"width": int(image.size[0]), "height": int(image.size[1])})
        for class_id, confidence, (x1, y1, x2, y2) in image.boxes():
            bbox = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            annotations.append(
                {"id": len(annotations) + 1, "image_id": image_id}
                | {"category_id": category_ids[class_id], "bbox": bbox}
                | {"area": round(bbox[2] * bbox[3], 2), "segmentation": [], "iscrowd": 0}
                | {"score": round(confidence, 4)}
            )
    categories = [
        {"id": category_id, "name": name, "supercategory": ""}
        for category_id, name in zip(category_ids, classes, strict=True)
    ]
    lists = dict(zip(_KEYS, (entries, annotations, categories), strict=True))
    file.write_text(
        json.dumps({"info": {"description": PREDICTION_NOTICE}, "licenses": [], **lists}) + "\n"
    )


def _filled(ids: Sequence[int | None]) -> list[int]:
    """The ids, with new ones in place of the missing and the repeated."""
    unused = {i for i in ids if i is not None}
    new = count(max(unused, default=0) + 1)
    result = []
    for given in ids:
        result.append(int(given) if given is not None and given in unused else next(new))
        unused.discard(result[-1])
    return result
