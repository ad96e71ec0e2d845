"""YOLO: a text file for each image, with a row `class cx cy w h` in fractions for each box."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from fewlabel.data.annotation import Annotation
from fewlabel.data.files import Folder, is_image_name
from fewlabel.data.formats.box_labels import LARGEST_FRACTION, BoxLabels, at, enclosing
from fewlabel.data.formats.labeled_image import CREDIT, LabeledImage, copy_images, write_lines
from fewlabel.data.formats.places import files_in, only_image, orphan_notes, pair_files
from fewlabel.data.formats.yolo_config import (
    CONFIG_SUFFIXES,
    Config,
    config_among,
    is_names_file,
    listed_images,
    nearest_config,
    read_config,
)
from fewlabel.data.split_names import split_named
from fewlabel.data.text import number, read_lines, read_text
from fewlabel.errors import FewlabelError

_ROW = re.compile(r"^\W*\w[^\s,;]*([ \t,;]+[-+]?[\d.][-+\d.eE]*){4,}[ \t,;]*\r?$", re.MULTILINE)
_SNIFFED = 20  # files


def read_yolo_folder(root: Folder, images: Sequence[Path]) -> BoxLabels:
    labels = BoxLabels("YOLO")
    texts = [file for file in files_in(root, ".txt") if not is_names_file(file)]
    pairs = _pairs(images, texts)
    if not _hold_boxes(list(pairs)):
        return labels
    labels.origins = {image: file for file, found in pairs.items() for image in found}
    try:
        config = config_among(files_in(root, *CONFIG_SUFFIXES))
        # Lists and names may lie anywhere in Darknet's layouts.
        lists = [file for file in texts if file not in pairs and split_named(file.stem)]
        if config and config.entries:
            _assign(config, labels, local=True)
        else:
            for file in lists:
                if all(map(is_image_name, read_lines(file))):
                    labels.assign(split_named(file.stem), listed_images(file, local=True))
        known = set(images)
        outside = [i for listed in labels.listed.values() for i in listed if i not in known]
        config_of = cache(lambda folder: config or nearest_config(folder, root))
        _read_pairs(pairs | _pairs(outside, []), config_of, labels)
        labels.notes += orphan_notes(pairs, set(texts).difference(lists))
    except FewlabelError as error:
        labels.errors.append(error)
    return labels


def read_yolo_file(path: Path) -> BoxLabels:
    """The images that a .yaml or .data file lists, and no others."""
    labels, config = BoxLabels("YOLO"), read_config(path)
    if config is None:
        raise FewlabelError(f"{path} does not describe a YOLO dataset: it has no 'names'.")
    _assign(config, labels, local=False)
    images = list({image: None for listed in labels.listed.values() for image in listed})
    if not images:
        raise FewlabelError(f"{path} leads to no images. Mend its 'train', or give the folder.")
    _read_pairs(_pairs(images, []), lambda _: config, labels)
    return labels


def _pairs(images: Sequence[Path], loose: Sequence[Path]) -> dict[Path, list[Path]]:
    pairs = pair_files(images, ".txt", ("labels", "Labels"), loose)
    return {file: found for file, found in pairs.items() if not is_names_file(file)}


def _hold_boxes(files: list[Path]) -> bool:
    """Captions also lie beside images. Empty files count only in a folder for labels."""
    filled = [file for file in files if file.is_file() and file.stat().st_size][:_SNIFFED]
    texts = [text for file in filled if (text := read_text(file, quiet=True).strip())]
    if not texts:
        return any("labels" in file.parts[-3:] for file in files)
    return 2 * sum(bool(_ROW.search(text.replace("\r", "\n"))) for text in texts) >= len(texts)


def _assign(config: Config, labels: BoxLabels, local: bool) -> None:
    for split, entry in config.entries:
        if (images := config.images(entry, local)) is None:
            labels.notes.append(f"{config.path}: '{entry}', its {split} split, was not found.")
        labels.assign(split, images or ())


def _read_pairs(
    pairs: dict[Path, list[Path]], config_of: Callable[[Path], Config | None], labels: BoxLabels
) -> None:
    for file, images in pairs.items():
        text, config = read_text(file), config_of(file.parent)
        with labels.reading(file):
            labels.add(only_image(images), _annotation(text, config), file)
    configs = [config_of(folder) for folder in sorted({file.parent for file in pairs})]
    labels.classes = list({name: None for config in configs if config for name in config.names})
    if None in configs:
        labels.notes.append("No data.yaml or classes.txt was found, so classes go by number.")
        used = {name for found in labels.annotations.values() for name in found.labels}
        labels.classes += sorted(used.difference(labels.classes), key=lambda n: (len(n), n))


def _annotation(text: str, config: Config | None) -> Annotation:
    boxes, names = [], []
    for index, line in enumerate(text.splitlines(), 1):
        if not (row := line.strip(" \t,;\ufeff\x1a\xa0")) or row.startswith("#"):
            continue
        cells = [cell.strip(",") for cell in re.split(r"[\s;]+", row) if cell.strip(",")]
        if len(cells) < 5:  # the commas are not decimal
            cells = re.split(r"[\s;,]+", row)
        with at(f"line {index}"):
            boxes.append(_box(cells[1:], bool(config and config.keypoints)))
            names.append(_class(cells[0], config))
    return Annotation(np.array(boxes), tuple(names), fractions=True)


def _box(cells: list[str], keypoints: bool) -> list[float]:
    if len(cells) < 4:
        raise FewlabelError("too few values. A row is: class, centre x, centre y, width, height.")
    # An odd value at the end is a confidence or a track.
    values = [number(cell) for cell in cells[: 4 if keypoints else len(cells) // 2 * 2]]
    if abs(largest := max(values, key=abs)) > LARGEST_FRACTION:
        raise FewlabelError(
            f"{largest:g} looks like pixels, which could be corners or a centre and size. "
            "Write centre x, centre y, width and height as fractions of the image."
        )
    if len(values) > 4:  # a polygon
        return enclosing(list(zip(values[::2], values[1::2], strict=True)))
    x, y, width, height = values
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _class(cell: str, config: Config | None) -> str:
    whole = re.fullmatch(r"(\d+)([.,]0*)?(e\+00)?", cell)
    if config is None:
        return str(int(whole[1])) if whole else cell
    if whole and int(whole[1]) < len(config.names):
        return config.names[int(whole[1])]
    if not whole and cell in config.names:
        return cell
    raise FewlabelError(
        f"the class {cell} is not in {config.path}, which has 0 to {len(config.names) - 1}."
    )


def write_yolo(folder: Path, images: Iterable[LabeledImage], classes: Sequence[str]) -> None:
    """Without confidences: trainers and LabelImg refuse a sixth value."""
    for copy, image in copy_images(images, folder / "images"):
        width, height = image.size
        rows = [
            f"{class_id} {(x1 + x2) / 2 / width:.6f} {(y1 + y2) / 2 / height:.6f} "
            f"{(x2 - x1) / width:.6f} {(y2 - y1) / height:.6f}"
            for class_id, _, (x1, y1, x2, y2) in image.boxes()
        ]
        write_lines(folder / "labels" / f"{copy.stem}.txt", rows)
    for place in (folder, folder / "labels"):  # where Label Studio looks, and where LabelImg does
        write_lines(place / "classes.txt", classes)
    names = [f"  {i}: {json.dumps(name, ensure_ascii=False)}" for i, name in enumerate(classes)]
    head = [f"# {CREDIT}", "train: images", "val: images", "names:"]
    write_lines(folder / "data.yaml", head + names)
