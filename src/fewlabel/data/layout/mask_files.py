"""Setting aside segmentation masks, which are labels and never pictures."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from fewlabel.data.files import Folder, scan, spaced_sample
from fewlabel.data.layout.split_names import words
from fewlabel.progress import log

_WORDS = "masks?|seg|segmentations?|gt|ground_?truth|labels?|labelids|annotations?|anno|trimaps?"
_IN_NAME = re.compile(rf"^(?:{_WORDS})[-_. ]|[-_. ](?:{_WORDS})(?:[-_ ]?\d+)?$", re.IGNORECASE)
_IN_FOLDER = re.compile(_WORDS, re.IGNORECASE)
_LOSSLESS = (".png", ".bmp", ".gif", ".tif", ".tiff")
_OPENED = 3  # of the likely masks in a folder
_FLAT = 0.7  # the least share of a mask's pixels that equal their neighbour


def without_masks(root: Folder) -> Folder:
    """Return the folder without the images that are named after another and look like masks."""
    masks: set[Path] = set()
    for likely in _likely_masks(root).values():
        opened = spaced_sample(likely, _OPENED)
        if all(_is_flat(mask) and not (twin and _is_flat(twin)) for mask, twin in opened):
            masks.update(mask for mask, _ in likely)
    if not masks:
        return root
    log.warning(
        f"{len(masks):,} of the images, such as {min(masks)}, are segmentation masks and are left "
        "out. Masks are not read as labels: fewlabel learns classes and boxes."
    )
    return _without(root, masks)


def find_pictures(path: Path) -> Iterator[Path]:
    """Yield a file as given, or the images under a folder without their masks."""
    yield from without_masks(scan(path)).all_images() if path.is_dir() else [path]


def _likely_masks(root: Folder) -> dict[tuple[Path, str], list[tuple[Path, Path | None]]]:
    """Gather images by their folder and by the sign in their name.

    Where the only sign is a JPEG of the same stem, as `1.jpg` is for `1.png`, that comes too.
    """
    mask_folders = _mask_folders(root)
    pictures = {_stem(name) for f in root.walk() if f.path not in mask_folders for name in f.images}
    # In a folder of masks, mask_07.png may belong to image_07.jpg.
    numbered = {_digits(stem) for stem in pictures} - {""} if mask_folders else set()
    found: dict[tuple[Path, str], list[tuple[Path, Path | None]]] = defaultdict(list)
    for folder in root.walk():
        photos = {_stem(n): n for n in folder.images if n.lower().endswith((".jpg", ".jpeg"))}
        numbers = (_digits(_stem(name)) for name in folder.images)
        paired = folder.path in mask_folders and any(number in numbered for number in numbers)
        for name in folder.images:
            stem = _stem(name)
            bare = _IN_NAME.sub("", stem)
            if paired or (folder.path in mask_folders and bare in pictures):
                found[folder.path, "folder"].append((folder.path / name, None))
            elif bare != stem and bare in pictures:
                found[folder.path, "name"].append((folder.path / name, None))
            elif stem in photos and name.lower().endswith(_LOSSLESS):
                found[folder.path, "twin"].append((folder.path / name, folder.path / photos[stem]))
    return found


def _mask_folders(parent: Folder) -> set[Path]:
    """Find the folders named as masks' are, and those in them. Beside no_mask, mask is a class."""
    children = parent.image_folders
    named = [child for child in children if any(map(_IN_FOLDER.fullmatch, _spellings(child.name)))]
    if any(not {"no", "not", "non", "without"}.isdisjoint(words(child.name)) for child in named):
        named = []
    if len(named) == len(children) and not parent.images:  # such as seg_train and seg_test
        named = []
    found = {inner.path for child in named for inner in child.walk()}
    return found.union(*(_mask_folders(child) for child in children if child.path not in found))


def _spellings(name: str) -> list[str]:
    return [*words(name), "".join(words(name))]


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _digits(stem: str) -> str:
    return re.sub(r"\D", "", stem)


def _is_flat(path: Path) -> bool:
    """Tell whether an image is made of flat regions. The survey reports one that is unreadable."""
    try:
        with Image.open(path) as image:
            step = max(1, image.height // 64)
            rows = np.atleast_3d(np.asarray(image))[::step]
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
    return rows.shape[1] > 1 and (rows[:, 1:] == rows[:, :-1]).all(axis=2).mean() > _FLAT


def _without(folder: Folder, masks: set[Path]) -> Folder:
    images = [name for name in folder.images if folder.path / name not in masks]
    children = [_without(child, masks) for child in folder.children]
    count = len(images) + sum(child.image_count for child in children)
    return replace(folder, images=images, children=children, image_count=count)
