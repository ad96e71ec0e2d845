"""Telling how a data folder holds its labels."""

import re
from pathlib import Path

from fewlabel.data.dataset import SPLITS, Dataset, Sample, Split
from fewlabel.data.files import Folder, scan
from fewlabel.data.folders import read_folders, unwrap
from fewlabel.data.locator import Locator
from fewlabel.data.sheet import LABEL_COLUMNS, read_sheet
from fewlabel.data.split_names import means_images, split_mentioned, splits_among
from fewlabel.data.table import NotLabels, read_table
from fewlabel.errors import FewlabelError
from fewlabel.progress import log

TABLE_SUFFIXES = (".csv", ".tsv")
_COCO_NAME = re.compile(r"(coco|instances|annotation).*\.json$", re.IGNORECASE)


def read_data_folder(path: Path, group: str | None) -> Dataset:
    """Class folders come first, then CSV files. With neither, the images are unlabeled."""
    root = scan(path)
    try:
        by_folder = read_folders(root)
    except FewlabelError:
        if by_table := _read_tables(root, group):
            return by_table
        _refuse_detection(root, has_classes=False)
        raise
    has_classes = len({sample.label for sample in by_folder.samples()} - {None}) > 1
    if has_classes:
        _refuse_detection(root, has_classes)
        _refuse_rival_tables(root, by_folder)
    elif by_table := _read_tables(root, group):
        return by_table
    else:
        _refuse_detection(root, has_classes)
    return by_folder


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
        # Kaggle's sample_submission.csv gives every test image a made-up label.
        if name.lower().endswith(TABLE_SUFFIXES) and "submission" not in name.lower()
    ]


def _read_tables(root: Folder, group: str | None) -> Dataset | None:
    dataset = Dataset()
    used: dict[Split, Path] = {}
    tables = [(read_sheet(path), folder, split) for path, folder, split in _tables(root)]
    headers = [sheet.header for sheet, _, split in tables if split != "test"]
    for sheet, folder, split in tables:
        path = sheet.path
        # A competition's test.csv has the other columns of train.csv, and none is the label.
        if headers and sheet.header not in headers and sheet.column(*LABEL_COLUMNS) is None:
            continue
        try:
            part = read_table(sheet, Locator(folder.path, folder), root.path, group, split)
        except NotLabels as reason:
            log.info("Not read as labels: %s", reason)
            continue
        if (rival := used.setdefault(split or "train", path)) != path:
            raise FewlabelError(f"both {rival} and {path} hold labels. Give the right one as DATA.")
        dataset.roles += part.roles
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
            table = read_table(sheet, Locator(folder.path, folder), root.path, None, split)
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


def _refuse_detection(root: Folder, has_classes: bool) -> None:
    """Class folders may hold a caption beside each image, so they need stronger signs."""
    folders = [folder for folder in root.walk() if folder.other_files]
    if has_classes:
        suspects = {
            child.path
            for parent in root.walk()
            if any(means_images(child.name) for child in parent.image_folders)
            for child in parent.children
            if not child.image_count
        }
        folders = [folder for folder in folders if folder.path in suspects]
    if not folders:
        return
    stems = {name.rpartition(".")[0] for folder in root.walk() for name in folder.images}
    for folder in folders:
        for name in folder.other_files:
            stem, _, suffix = name.rpartition(".")
            if (suffix in ("xml", "txt") and stem in stems) or _COCO_NAME.search(name):
                raise FewlabelError(
                    f"{root.path} looks like a detection dataset ({folder.path / name}), which is "
                    "not supported yet. Give a folder per class, or a CSV of files and labels."
                )
