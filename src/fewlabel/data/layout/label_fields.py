"""Telling labels from other data about images, by a field's name and by its values."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fewlabel.data.layout.split_names import words

# A field is metadata if any word of its name is one of these.
_METADATA = """
    idx index unnamed uuid guid key hash md sha checksum url uri link path file filename folder
    width height w h channels depth dpi resolution bytes filesize format mode mime ext extension
    date time timestamp datetime year month day hour created updated modified frame fold kfold age
    license licence copyright author photographer credit owner creator artist attribution source
    origin site location lat latitude lon lng longitude altitude gps camera device lens make model
    iso exposure aperture focal flash gain orientation rotation version annotator reviewer user
    title caption text description prompt note notes comment comments remarks
    confidence score probability prob pred prediction predicted error reason
    area difficult truncated occluded pose crowd iscrowd track instance box bbox annotation
"""
_METADATA_WORDS = frozenset(_METADATA.split())
_LABEL_WORDS = frozenset(
    {"label", "labels", "class", "classes", "category", "species", "diagnosis", "choice", "choices"}
)
_LABEL_FILE_WORDS = frozenset({"label", "labels", "annotation", "annotations", "gt", "truth"})


def is_metadata(name: str) -> bool:
    """Tell whether a field's name says that it is about the file, not about what it shows."""
    parts = words(name)
    if parts in (["id"], ["image", "id"]) or any(word.startswith("pred") for word in parts):
        return True
    return _LABEL_WORDS.isdisjoint(parts) and not _METADATA_WORDS.isdisjoint(parts)


def is_label_field(name: str) -> bool:
    """Tell whether a field's name says that it holds classes, as `label` and `classTitle` do."""
    first, *others = words(name) or [""]
    return first in _LABEL_WORDS and set(others) <= {"name", "title", "id"}


def is_label_file(file: Path) -> bool:
    """Tell whether a file's name says that it holds labels."""
    return not _LABEL_FILE_WORDS.isdisjoint(words(file.stem))


def are_measurements(values: Sequence[str]) -> bool:
    """Tell whether any value is a number with a fraction."""
    return any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?", value) for value in values)


def are_classes(values: Sequence[str]) -> bool:
    """Tell whether values divide images as classes do: there are several, and they repeat."""
    distinct = list(set(values))
    repeat = len(distinct) <= max(2, 0.8 * len(values))
    return len(distinct) > 1 and repeat and not are_measurements(distinct)


def are_batches(folders: Iterable[str]) -> bool:
    """Tell whether names differ only in a number, as day1 and day2 or two dates do."""
    stems = {re.sub(r"\d", "", name) for name in folders}
    return len(stems) == 1 and stems != {""} and not re.search("class|label|grade", min(stems))
