"""Telling how a data folder holds its labels."""

from pathlib import Path

from fewlabel.data.dataset import SPLITS, Dataset, Sample, Split
from fewlabel.data.files import Folder, scan
from fewlabel.data.folders import read_folders, unwrap
from fewlabel.data.formats.box_columns import box_columns
from fewlabel.data.formats.box_labels import GUESSES
from fewlabel.data.formats.recognise import BoxFolder
from fewlabel.data.locator import Locator
from fewlabel.data.read_options import ReadOptions
from fewlabel.data.sheet import LABEL_COLUMNS, may_hold_labels, read_sheet
from fewlabel.data.split_names import split_mentioned, splits_among
from fewlabel.data.table import NotLabels, read_table
from fewlabel.errors import FewlabelError
from fewlabel.progress import log


def read_data_folder(path: Path, options: ReadOptions) -> Dataset:
    """Boxes come first, then class folders, then CSV files, then a few boxes among many images.

    With none of these, the images are unlabeled.
    """
    root = scan(path)
    boxes = BoxFolder(root, options)
    if boxes.certain:
        return boxes.dataset(options.missing_labels)
    try:
        by_folder = read_folders(root)
    except FewlabelError:
        if dataset := _read_without_classes(root, boxes, options):
            return dataset
        raise
    if len({sample.label for sample in by_folder.samples()} - {None}) > 1:
        _refuse_rival_tables(root, by_folder)
        if boxes.possible:
            log.warning(f"The folders in {path} are read as classes, since few images have boxes.")
        return by_folder
    if dataset := _read_without_classes(root, boxes, options):
        return dataset
    if boxes.guess_files:
        log.warning(f"Not read as labels: {boxes.guess_files[0]}: {GUESSES}")
    return by_folder


def _read_without_classes(root: Folder, boxes: BoxFolder, options: ReadOptions) -> Dataset | None:
    return _read_tables(root, options) or (
        boxes.dataset(options.missing_labels) if boxes.possible else None
    )


def _tables(root: Folder) -> list[tuple[Path, Folder, Split | None]]:
    """The CSV files near the top, each with its folder and the split that its place gives."""
    chain = unwrap(root)
    splits = splits_among(chain[-1].image_folders)
    places: list[tuple[Folder, Split | None]] = [(folder, None) for folder in chain]
    places += [(child, splits[child.name]) for child in chain[-1].children if child.name in splits]
    return [
        (folder.path / name, folder, split or split_mentioned(name))
        for folder, split in places
        for name in folder.other_files
        if may_hold_labels(name)
    ]


def _read_tables(root: Folder, options: ReadOptions) -> Dataset | None:
    dataset = Dataset()
    used: dict[Split, Path] = {}
    tables = [(read_sheet(path), folder, split) for path, folder, split in _tables(root)]
    tables = [table for table in tables if not box_columns(table[0])]
    headers = [sheet.header for sheet, _, split in tables if split != "test"]
    for sheet, folder, split in tables:
        path = sheet.path
        # A competition's test.csv has the other columns of train.csv, and none is the label.
        if headers and sheet.header not in headers and sheet.column(*LABEL_COLUMNS) is None:
            continue
        try:
            part = read_table(sheet, Locator(folder.path, folder), root.path, options, split)
        except NotLabels as reason:
            log.info("Not read as labels: %s", reason)
            continue
        if (rival := used.setdefault(split or "train", path)) != path:
            raise FewlabelError(f"both {rival} and {path} hold labels. Give the right one as DATA.")
        dataset.roles += part.roles
        dataset.label_files += part.label_files
        for name in SPLITS:
            dataset.split(name).extend(part.split(name))
    if not used:
        return None
    listed = {sample.name for sample in dataset.samples()}
    names = ((path, path.relative_to(root.path).as_posix()) for path in root.all_images())
    rest = [Sample(path, name, None) for path, name in names if name not in listed]
    dataset.add(f"{root.path} (in no row)", "unlabeled", rest)
    return dataset


def _refuse_rival_tables(root: Folder, by_folder: Dataset) -> None:
    """`day1/`, `day2/` and a CSV of other labels: the folders may not be classes at all."""
    for path, folder, split in _tables(root):
        try:
            sheet = read_sheet(path)
            table = read_table(sheet, Locator(folder.path, folder), root.path, ReadOptions(), split)
        except FewlabelError:
            continue
        if sheet.column(*LABEL_COLUMNS) is None and len(sheet.header) > 2:
            continue
        label_of = {sample.name: sample.label for sample in by_folder.samples()}
        pairs = {(label_of.get(sample.name), sample.label) for sample in table.samples()}
        pairs = {pair for pair in pairs if None not in pair}
        if any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)):
            raise FewlabelError(
                f"{path} and the folders in {root.path} label the images differently. "
                "Give the CSV file as DATA to use it, or move it away to use the folders."
            )
