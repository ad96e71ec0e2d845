"""Classes and groups that a regular expression finds in file names."""

import re
from collections.abc import Callable
from pathlib import Path

from fewlabel.data.dataset import SPLITS, Dataset, Sample, Split
from fewlabel.data.files import Folder, relative_name
from fewlabel.data.layout.split_names import split_of_path
from fewlabel.errors import FewlabelError


def name_pattern(rule: str, purpose: str) -> Callable[[Path], str | None]:
    """Return a search of a file's name for the first parentheses, or else the whole match."""
    try:
        pattern = re.compile(rule)
    except re.error as error:
        raise FewlabelError(f"{purpose} '{rule}' is not a regular expression: {error}.") from None

    def search(path: Path) -> str | None:
        match = pattern.search(path.name)
        return (match[min(1, pattern.groups)] or None) if match else None

    return search


def read_by_pattern(root: Folder, rule: str) -> Dataset:
    """Take classes from file names, and only splits from folders. No match means unlabeled."""
    label_of = name_pattern(rule, "--label-pattern")
    found: dict[Split, list[Sample]] = {split: [] for split in SPLITS}
    for path in root.all_images():
        name, label = relative_name(path, root.path), label_of(path)
        split = (split_of_path(name) or "train") if label else "unlabeled"
        found[split].append(Sample(path, name, None if split == "unlabeled" else label))
    if 0 < root.image_count == len(found["unlabeled"]):
        raise FewlabelError(
            f"--label-pattern '{rule}' matches no file name in {root.path}, such as "
            f"{next(root.all_images()).name}. For cat.12.jpg, the pattern is '^([a-z]+)'."
        )
    dataset = Dataset()
    for split, samples in found.items():
        dataset.add(f"{root.path} (file names)", split, samples)
    return dataset
