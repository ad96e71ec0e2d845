"""Pascal VOC: an XML file for each image, and optional lists of the splits."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from fewlabel.data.annotation import Annotation
from fewlabel.data.files import Folder, spaced_sample
from fewlabel.data.formats.file_pairing import orphan_notes, pair_files
from fewlabel.data.formats.labeled_image import (
    PREDICTION_NOTICE,
    LabeledImage,
    copy_images,
    write_lines,
)
from fewlabel.data.formats.parsed_labels import ParsedLabels
from fewlabel.data.formats.shapes import annotation_of
from fewlabel.data.formats.xml_files import holds_tag, parse_xml, write_xml
from fewlabel.data.layout.image_locator import name_key, only_image
from fewlabel.data.layout.label_fields import only_class, values_of
from fewlabel.data.layout.split_names import split_named
from fewlabel.data.text_files import declared_size, located, number, read_lines, read_text

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(root: Folder, images: Sequence[Path]) -> ParsedLabels:
    labels = ParsedLabels("Pascal VOC")
    files = root.files(".xml")
    pairs = pair_files(images, ".xml", ("Annotations", "annotations"), files)
    if not any(holds_tag(file, "annotation") for file in spaced_sample([*pairs])):
        return labels
    for file, candidates in pairs.items():
        labels.origins.setdefault(candidates[0], file)
        with labels.reading(file):
            text = read_text(file).strip()
            tree = parse_xml(text, "annotation") if text else Element("annotation")
            named = [image for image in candidates if image.name == tree.findtext("filename")]
            labels.add(only_image(named or candidates), _annotation(tree), file)
    labels.notes += orphan_notes(pairs, files)
    _read_image_sets(root, images, labels)
    return labels


def _annotation(tree: Element) -> Annotation:
    objects, difficult = [], []
    for index, item in enumerate(tree.findall(".//object"), 1):
        with located(f"object {index}"):
            box = [number(item.findtext(f"bndbox/{corner}")) for corner in _CORNERS]
            objects.append((only_class(values_of(item.findtext("name")), "it"), box))
            difficult.append(item.findtext("difficult", "").strip().lower() in ("1", "true", "yes"))
    size = declared_size(tree.findtext("size/width"), tree.findtext("size/height"))
    return annotation_of(objects, ignored=difficult, size=size)


def _read_image_sets(root: Folder, images: Sequence[Path], labels: ParsedLabels) -> None:
    """Read the lists of splits. Each ImageSets folder covers the images of its own year."""
    for file in root.files(".txt"):
        sets = file.parent.parent if file.parent.name.lower() == "main" else file.parent
        if sets.name.lower() == "imagesets" and (split := split_named(file.stem)):
            labels.files.append(file)
            lines = (line.strip('"').replace("\\", "/") for line in read_lines(file))
            names = {name_key(line) for line in lines}
            own = (image for image in images if image.is_relative_to(sets.parent))
            labels.assign(split, (image for image in own if names & _spellings(image, sets.parent)))


def _spellings(image: Path, top: Path) -> set[str]:
    """Return the ways in which a list may name an image."""
    parts = image.relative_to(top).parts
    paths = {"/".join(parts), "/".join(parts[1:]), image.name}
    return {name_key(p) for path in paths for p in (path, path.removesuffix(image.suffix))}


def write_voc(folder: Path, images: Iterable[LabeledImage], classes: Sequence[str]) -> None:
    stems = []
    for copy, image in copy_images(images, folder / "JPEGImages"):
        tree = _element("annotation", folder="JPEGImages", filename=copy.name)
        tree.append(_element("source", database="Unknown", annotation=PREDICTION_NOTICE))
        tree.append(_element("size", width=image.size[0], height=image.size[1], depth=3))
        for class_id, confidence, box in image.boxes():
            flags = {"pose": "Unspecified", "truncated": 0, "difficult": 0}
            item = _element("object", name=classes[class_id], **flags, score=f"{confidence:.4f}")
            item.append(_element("bndbox", **dict(zip(_CORNERS, _whole(box), strict=True))))
            tree.append(item)
        write_xml(folder / "Annotations" / f"{copy.stem}.xml", tree)
        stems.append(f'"{copy.stem}"' if " " in copy.stem else copy.stem)
    # CVAT wants the list of images, and the names of classes other than VOC's own.
    write_lines(folder / "ImageSets/Main/default.txt", stems)
    write_lines(folder / "labelmap.txt", [f"{name}:::" for name in classes])


def _whole(box: list[float]) -> list[int]:
    """Round a box to whole pixels, as many readers need. One that would vanish grows."""
    x1, y1, x2, y2 = map(round, box)
    if x1 < x2 and y1 < y2:
        return [x1, y1, x2, y2]
    return [*map(math.floor, box[:2]), *map(math.ceil, box[2:])]


def _element(tag: str, **children: object) -> Element:
    element = Element(tag)
    for name, value in children.items():
        SubElement(element, name).text = str(value)
    return element
