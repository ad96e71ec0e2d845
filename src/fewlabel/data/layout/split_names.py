"""Telling the name of a split from the name of a class."""

import re
from collections.abc import Callable

from fewlabel.data.dataset import Split
from fewlabel.data.files import Folder

_WORDS: dict[Split, str] = {
    "train": "train training trainval trainset",
    "val": "val valid validation validate dev valset",
    "test": "test testing testset holdout heldout",
    "unlabeled": "unlabeled unlabelled pred predict prediction",
}
_SPLIT_OF = {word: split for split, words in _WORDS.items() for word in words.split()}
_IMAGE_WORDS = {"images", "image", "imgs", "img", "jpegimages"}
_FILLERS = _IMAGE_WORDS | {"set", "data", "dataset", "split", "files", "seg", "single", "labels"}


def words(name: str) -> list[str]:
    """Split a name into lower-case words: `trainLabels_2` gives `train` and `labels`."""
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def split_mentioned(name: str) -> Split | None:
    """Return the one split that a name mentions, as `seg_train` does, but `bullet_train` too."""
    splits = {_SPLIT_OF[word] for word in words(name) if word in _SPLIT_OF}
    return splits.pop() if len(splits) == 1 else None


def split_named(name: str) -> Split | None:
    """Return the split of a name that says nothing else."""
    return None if _other_words(name) else split_mentioned(name)


def split_of_path(name: str, split_of: Callable[[str], Split | None] = split_named) -> Split | None:
    """Return the split of the innermost folder of a relative path that has one."""
    return next(filter(None, map(split_of, reversed(name.split("/")[:-1]))), None)


def splits_among(folders: list[Folder]) -> dict[str, Split]:
    """Find the splits among sibling folders. `xray_train` is one only beside an `xray_test`."""
    mentions = [(folder, split) for folder in folders if (split := split_mentioned(folder.name))]

    def alike(a: Folder, b: Folder) -> bool:
        shared = {c.name for c in a.image_folders} & {c.name for c in b.image_folders}
        return bool(shared) or _other_words(a.name) == _other_words(b.name)

    return {
        folder.name: split
        for folder, split in mentions
        if split_named(folder.name)
        or any(theirs != split and alike(folder, other) for other, theirs in mentions)
    }


def means_images(name: str) -> bool:
    """Tell whether a folder's name says only that it holds images."""
    return name.casefold() in _IMAGE_WORDS


def _other_words(name: str) -> list[str]:
    return [word for word in words(name) if word not in _SPLIT_OF and word not in _FILLERS]


def folder_splits(folders: set[str]) -> dict[str, Split | None]:
    """Return each folder's split. `obj_test_data` is one only beside an `obj_train_data`."""
    mentions = {split_mentioned(part) for folder in folders for part in folder.split("/")}
    split_of = split_mentioned if len(mentions - {None}) > 1 else split_named
    inside = (folder for folder in folders if not folder.startswith(".."))
    return {folder: split_of_path(f"{folder}/", split_of) for folder in inside}
