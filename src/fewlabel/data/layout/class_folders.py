"""A folder per class, with or without folders for the splits."""

from pathlib import Path

from fewlabel.data.dataset import SPLITS, Dataset, Sample, Split
from fewlabel.data.files import Folder
from fewlabel.data.layout.split_names import (
    means_images,
    split_mentioned,
    split_named,
    splits_among,
)
from fewlabel.errors import FewlabelError


def read_folders(root: Folder) -> Dataset:
    """Images in no class folder are unlabeled."""
    dataset = Dataset()
    top = unwrap(root)[-1]
    splits = _split_folders(top)
    if not splits:
        _add_classes(dataset, top, "train", root.path)
        return dataset
    dataset.add(top.path, "unlabeled", _samples([top], None, root.path))
    for folder in top.image_folders:
        if splits[folder.name] == "unlabeled":
            dataset.add(folder.path, "unlabeled", _samples(list(folder.walk()), None, root.path))
            continue
        inner = unwrap(folder)[-1]
        if _split_folders(inner):
            raise FewlabelError(
                f"{inner.path} is a split that holds splits of its own. Give that folder as DATA."
            )
        _add_classes(dataset, inner, splits[folder.name], root.path)
    return dataset


def unwrap(folder: Folder) -> list[Folder]:
    """The folder, then those that merely wrap its content, as unpacked archives do."""
    children = folder.image_folders
    if folder.images or len(children) != 1:
        return [folder]
    child = children[0]
    if split_named(child.name):
        wraps = split_named(child.name) == split_mentioned(folder.name)
    else:
        # The lone class of a split may be divided further, by patient say.
        holds_classes = bool(child.image_folders) and not split_named(folder.name)
        wraps = holds_classes or means_images(child.name) or child.name == folder.name
    return [folder, *unwrap(child)] if wraps else [folder]


def _split_folders(parent: Folder) -> dict[str, Split]:
    """The split of every child, or nothing if the children are classes."""
    children = parent.image_folders
    splits = splits_among(children)
    others = [child.name for child in children if child.name not in splits]
    if not others:
        return splits
    for child in children:
        split = splits.get(child.name)
        # Among classes, a plain folder of images named `train` is the vehicle.
        if split in ("val", "test") or (split == "train" and child.image_folders):
            raise FewlabelError(
                f"in {parent.path}, '{child.name}' looks like a split but '{others[0]}' like a "
                "class. Move or rename one of them, or list the labels in a CSV file."
            )
    return {}


def _add_classes(dataset: Dataset, parent: Folder, split: Split, root: Path) -> None:
    found: dict[Split, list[Sample]] = {name: [] for name in SPLITS}
    found["unlabeled"] += _samples([parent], None, root)
    _refuse_nested_classes(parent.image_folders)
    for folder in parent.image_folders:
        if split_named(folder.name) == "unlabeled":
            dataset.add(folder.path, "unlabeled", _samples(list(folder.walk()), None, root))
            continue
        if means_images(folder.name) and len(parent.image_folders) > 1:
            raise FewlabelError(
                f"{folder.path} does not look like a class, yet lies among class folders. "
                "Move or rename it, or give it alone as DATA."
            )
        inner = splits_among(folder.image_folders)  # cat/train and cat/test
        if split != "train" or len(inner) < len(folder.image_folders):
            inner = {}
        found[split] += _samples([folder], folder.name, root)
        for child in folder.image_folders:
            role = inner.get(child.name, split)
            label = None if role == "unlabeled" else folder.name
            found[role] += _samples(list(child.walk()), label, root)
    for role, samples in found.items():
        dataset.add(parent.path, role, samples)


def _refuse_nested_classes(folders: list[Folder]) -> None:
    """Refuse a folder that holds the other classes again, as a copy of the whole set does."""
    classes = {folder.name: folder for folder in folders}
    for folder in folders:
        again = [
            inner.name
            for inner in unwrap(folder)[-1].image_folders
            if (other := classes.get(inner.name, folder)) is not folder
            # Numbered classes may be divided into folders that are numbered too.
            and (not inner.name.isdecimal() or (inner.images and inner.images == other.images))
        ]
        if len(again) > 1 and split_named(folder.name) != "unlabeled":
            raise FewlabelError(
                f"{folder.path} lies among the classes, yet holds folders named after them, such "
                f"as '{again[0]}' and '{again[1]}'. If it is a copy, move it away. If it holds "
                "more images, move it beside the data folder and give both as DATA."
            )


def _samples(folders: list[Folder], label: str | None, root: Path) -> list[Sample]:
    samples = []
    for folder in folders:
        prefix = "".join(f"{part}/" for part in folder.path.relative_to(root).parts)
        samples += [Sample(folder.path / name, prefix + name, label) for name in folder.images]
    return samples
