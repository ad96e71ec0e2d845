"""Telling whether, and in which format, a folder or file holds boxes."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from fewlabel.data.dataset import Dataset
from fewlabel.data.files import Folder
from fewlabel.data.formats.box_columns import box_columns
from fewlabel.data.formats.box_labels import BoxLabels
from fewlabel.data.formats.box_table import read_box_table, read_box_tables
from fewlabel.data.formats.cvat import is_cvat, read_cvat_file, read_cvat_folder
from fewlabel.data.formats.json_files import read_json_file, read_json_folder
from fewlabel.data.formats.places import files_in, locator_for, photos, plain
from fewlabel.data.formats.voc import read_voc
from fewlabel.data.formats.yolo import read_yolo_file, read_yolo_folder
from fewlabel.data.formats.yolo_config import CONFIG_SUFFIXES, is_names_file
from fewlabel.data.read_options import MissingLabels, ReadOptions
from fewlabel.data.sheet import TABLE_SUFFIXES, read_sheet
from fewlabel.data.split_names import split_named


class BoxFolder:
    """The boxes in a folder, in the format that labels the most images."""

    def __init__(self, folder: Folder, options: ReadOptions) -> None:
        self._root = root = _moved(folder, plain(folder.path))
        self._images = images = photos(root)
        self._known = set(images)
        named = images or _absent_images(root)
        readings = [read_voc(root, named), *read_json_folder(root, images)]
        readings += [read_yolo_folder(root, named), read_cvat_folder(root, images)]
        readings.append(read_box_tables(root, options))
        self.guess_files = [file for reading in readings for file in reading.guess_files]
        readings.sort(
            key=lambda r: (len(self._labeled(r)), bool(r.origins or r.errors)), reverse=True
        )
        self._labels = best = readings[0]
        best.notes += [
            f"{root.path} also holds {other.format} labels, such as {other.origins[found[0]]}. "
            f"Only those in {best.format} are read."
            for other in readings[1:]
            if (found := self._labeled(other))
        ]

    @property
    def possible(self) -> bool:
        """Whether there is any sign of boxes."""
        return bool(self._labels.origins or self._labels.errors)

    @property
    def certain(self) -> bool:
        """Whether most images of some folder have boxes, which no stray file explains."""
        labeled = Counter(image.parent for image in self._labeled(self._labels))
        sizes = Counter(image.parent for image in self._images) if labeled else Counter()
        return any(2 * count > sizes[folder] for folder, count in labeled.items())

    def dataset(self, missing: MissingLabels) -> Dataset:
        return self._labels.dataset(self._root.path, self._images, missing)

    def _labeled(self, labels: BoxLabels) -> list[Path]:
        return [image for image in labels.origins if image in self._known]


def read_box_file(path: Path, options: ReadOptions) -> Dataset | None:
    """None if the file is of no format for boxes."""
    path, suffix = plain(path), path.suffix.lower()
    if suffix in CONFIG_SUFFIXES:
        return read_yolo_file(path).dataset(path.parent, (), options.missing_labels)
    if suffix == ".json":
        labels = read_json_file(path)
    elif suffix == ".xml" and is_cvat(path):
        read_cvat_file(path, None, labels := BoxLabels("CVAT"))
    elif suffix in (*TABLE_SUFFIXES, ".txt") and box_columns(read_sheet(path, peek=True)):
        read_box_table(read_sheet(path), None, options, labels := BoxLabels("CSV"))
    else:
        return None
    labels.format += f", {path.name}"
    return labels.dataset(locator_for(path, None).base, (), options.missing_labels)


def _absent_images(root: Folder) -> list[Path]:
    """An export without images has a label file for each. They are sought later, by name."""
    files = (file for file in files_in(root, ".xml", ".txt") if not is_names_file(file))
    return [file.with_suffix(".jpg") for file in files if not split_named(file.stem)]


def _moved(folder: Folder, path: Path) -> Folder:
    children = [_moved(child, path / child.path.name) for child in folder.children]
    return replace(folder, path=path, children=children)
