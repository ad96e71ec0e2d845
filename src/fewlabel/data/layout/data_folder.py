"""Telling how a data folder holds its labels."""

from pathlib import Path

from fewlabel.data.dataset import Dataset
from fewlabel.data.files import Folder, scan
from fewlabel.data.formats.choose_format import AnnotatedFolder
from fewlabel.data.formats.parsed_labels import ONLY_PREDICTIONS
from fewlabel.data.layout.class_folders import read_folders
from fewlabel.data.layout.label_fields import are_batches
from fewlabel.data.layout.label_patterns import read_by_pattern
from fewlabel.data.layout.mask_files import without_masks
from fewlabel.data.layout.tables_in_folder import FolderTables
from fewlabel.data.layout.unread_files import LabelOrigin, check_unread
from fewlabel.data.read_options import FOLDER_LABELS, ReadOptions
from fewlabel.errors import FewlabelError
from fewlabel.progress import log


def read_data_folder(path: Path, options: ReadOptions, given: set[Path]) -> Dataset:
    """Read a folder, and account for every file in it that looks like labels.

    `given` holds the real paths of all DATA. Label files among them are read on their own.
    """
    root = without_masks(scan(path))
    origin: LabelOrigin = "option"
    if options.label_pattern or options.label_column == FOLDER_LABELS:
        pattern, tables = options.label_pattern, FolderTables(root, options, given)
        dataset = tables.added_to(read_by_pattern(root, pattern) if pattern else read_folders(root))
        dataset.passed_over += tables.passed_over
    else:
        dataset, origin = _read_labels(root, options, given)
    check_unread(root, dataset, given, origin)
    return dataset


def _read_labels(
    root: Folder, options: ReadOptions, given: set[Path]
) -> tuple[Dataset, LabelOrigin]:
    """Return the dataset, and where its labels come from.

    Label files that cover a folder come first, then class folders, then tables, then a few boxes
    among many images. With none of these, the images are unlabeled.
    """
    boxes = AnnotatedFolder(root, options)
    if boxes.certain:
        return boxes.dataset(options.missing_labels), "files"
    tables = FolderTables(root, options, given)

    def from_files() -> Dataset | None:
        if dataset := tables.dataset():
            return dataset
        return boxes.dataset(options.missing_labels) if boxes.possible else None

    try:
        folders = read_folders(root)
    except FewlabelError:
        if (dataset := from_files()) is None:
            raise
    else:
        several = len({sample.label for sample in folders.labeled}) > 1
        sorted_boxes = boxes.possible and are_batches(folders.classes)
        overruled = tables.overrule(folders) if several or options.label_column else False
        dataset = from_files() if overruled or sorted_boxes or not several else None
    origin: LabelOrigin = "files"
    if dataset is None:
        dataset, origin = tables.added_to(folders), "folders"
        if boxes.prediction_files:
            log.warning(f"Not read as labels: {boxes.prediction_files[0]}: {ONLY_PREDICTIONS}")
        elif boxes.possible:
            log.warning(f"The folders in {root.path} are read as classes: few images have boxes.")
    dataset.passed_over += [*tables.passed_over, *boxes.prediction_files]
    return dataset, origin
